// The real runtime and stores over the in-memory cluster, under seeded faults. Even seeds run
// under exactly-once, and every third has worker threads. For more seeds, or for one again:
//
//   SIMULATION_SEED=100 SIMULATION_SEEDS=500 npx jest test/simulation
//
// SIMULATION_FAMILIES, a regular expression, chooses the operator families in place of the seed.
// With SIMULATION_REPLAY=1, every seed is checked for giving the same trace twice.
const { HANG_MS } = require('../support/rig');
const { tampered } = require('../support/tampering');
const { FAMILIES, familiesOf } = require('./families');
const { expectReplay, seedsOf, simulate } = require('./simulate');

jest.setTimeout(HANG_MS);

const SEEDS = seedsOf(6);
const REPLAYED = process.env.SIMULATION_REPLAY ? SEEDS : [2, 3];

const CHOICE = process.env.SIMULATION_FAMILIES;
const CHOSEN = CHOICE && Object.keys(FAMILIES).filter((name) => new RegExp(CHOICE).test(name));

test.each(SEEDS)('seed %i', async (seed) => {
  expect((await simulate(seed, CHOSEN ?? familiesOf(seed))).history).not.toEqual([]);
});

test.each(REPLAYED)('seed %i replays its faults, timers, disk work and commits', async (seed) => {
  await expectReplay(() => simulate(seed, CHOSEN ?? familiesOf(seed)));
});

test('another seed gives another trace', async () => {
  const traceOf = async (seed) => (await simulate(seed, [])).clock.trace.join();
  expect((await traceOf(0)) === (await traceOf(8))).toBe(false);
});

describe('the simulation catches a commit that', () => {
  async function expectCatch(firstSeed, distort) {
    const seeds = async () => {
      for (let seed = firstSeed; seed < 100; seed += 2) {
        // The app's own check for lost offsets can come first, which proves nothing of the ledger.
        await simulate(seed, [], { distort }).catch((error) => {
          if (!error.message.includes('has rows, but the group has no offset')) throw error;
        });
      }
    };
    await expect(seeds()).rejects.toThrow('toEqual');
  }

  test('writes the stores before the log has committed', () =>
    expectCatch(
      2,
      (commit) =>
        function* (tasks, outputs, member, ...rest) {
          let finish;
          const postpone = (proceed) => ((finish = proceed), []);
          yield* commit(tasks, outputs, tampered(member, { commit: postpone }), ...rest);
          yield finish();
        },
    ));

  test('commits the offsets before it sends its records', () =>
    expectCatch(3, (commit) => (tasks, outputs, member, ...rest) => {
      const sends = [];
      const hooks = {
        send: (_proceed, topic, batch) => sends.push([topic, Buffer.from(batch)]),
        async commit(proceed) {
          await proceed();
          for (const send of sends) member.send(...send);
          return proceed([]);
        },
      };
      return commit(tasks, outputs, tampered(member, hooks), ...rest);
    }));
});
