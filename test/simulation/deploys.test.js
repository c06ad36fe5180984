// The simulation with rolling upgrades and rollbacks among its faults. It takes the variables that
// simulation.test.js does, apart from SIMULATION_FAMILIES.
const { BROKEN_HANDOVERS } = require('../support/deploys/broken-handovers');
const { CHANGES, MISTAKES } = require('../support/deploys/releases');
const { HANG_MS } = require('../support/rig');
const { familiesOf } = require('./families');
const { expectReplay, seedsOf, simulate } = require('./simulate');

jest.setTimeout(HANG_MS);

const SEEDS = seedsOf(4);
const REPLAYED = process.env.SIMULATION_REPLAY ? SEEDS : [2];

/** One operator family is carried through the releases, whose changes renumber its tasks. */
const deploy = (seed, plan = {}) => simulate(seed, familiesOf(seed).slice(0, 1), { deploys: plan });
const outcomesOf = ({ deploys }) => deploys.deployment.outcomes;

test.each(SEEDS)('seed %i', async (seed) => {
  expect(outcomesOf(await deploy(seed))).not.toEqual([]);
});

test.each(REPLAYED)('seed %i replays its deploys', async (seed) => {
  await expectReplay(() => deploy(seed));
});

describe('with no faults', () => {
  const quietly = async (changes) =>
    outcomesOf(await simulate(0, [], { deploys: { changes, undo: 'never', isQuiet: true } }));

  test('releases that make every compatible change at once are rolled out', async () => {
    const outcomes = await quietly([Object.keys(CHANGES)]);
    expect(outcomes).toEqual(Array(3).fill(expect.stringMatching(/^rollout finished/)));
    expect(outcomes).toContain('rollout finished with a drain');
  });

  test('a release with a mistake is refused, and the old one goes on', async () => {
    expect(await quietly(MISTAKES.map((mistake) => [mistake]))).toEqual(
      MISTAKES.flatMap(() => ['rollout refused for a mistake', 'rollback finished']),
    );
  });
});

test.each([
  ['ignored-claims', /has two owners in generation/],
  ['skipped-drain', /a store missed a payment|receipt \d+ is missing|a window should count/],
])('the simulation catches a broken handover: %s', async (name, finding) => {
  const plan = { traits: { hop: 'hop-a' }, changes: [['repartition']] };
  const seeds = async () => {
    for (let seed = 0; seed < 10; seed++) await simulate(seed, [], { deploys: plan });
  };
  const mend = BROKEN_HANDOVERS[name]();
  await expect(seeds().finally(mend)).rejects.toThrow(finding);
});
