// The real runtime and stores over the in-memory cluster, under seeded faults. Even seeds run
// under exactly-once. For more seeds, or for one again:
//
//   SIMULATION_SEED=100 SIMULATION_SEEDS=500 npx jest test/simulation
//
// SIMULATION_FAMILIES, a regular expression, chooses the operator families in place of the seed.
// With SIMULATION_REPLAY=1, every seed is checked for giving the same trace twice.
const { HANG_MS } = require('../support/rig');
const { replaceCommit, tampered, visitingSteps } = require('../support/tampering');
const { FAMILIES, familiesOf } = require('./families');
const { Simulation } = require('./simulation');

jest.setTimeout(HANG_MS);

const FIRST = Number(process.env.SIMULATION_SEED ?? 0);
const COUNT = Number(process.env.SIMULATION_SEEDS ?? (process.env.SIMULATION_SEED ? 1 : 6));
const SEEDS = Array.from({ length: COUNT }, (_, index) => FIRST + index);
const REPLAYED = process.env.SIMULATION_REPLAY ? SEEDS : [2, 3];

const CHOICE = process.env.SIMULATION_FAMILIES;
const CHOSEN = CHOICE && Object.keys(FAMILIES).filter((name) => new RegExp(CHOICE).test(name));

/** `distort` turns the real commit into the one to use. */
async function simulate(seed, families, distort = (commit) => commit) {
  const restore = replaceCommit(
    (commit) =>
      (tasks, outputs, member, ...rest) =>
        visitingSteps(
          distort(commit)(tasks, outputs, member, ...rest),
          tasks[0].environment.log.atCommitPoint,
        ),
  );
  const simulation = new Simulation(seed, families);
  try {
    await simulation.run();
  } catch (cause) {
    const { options, stores, history } = simulation;
    const report = [
      `Replay with SIMULATION_SEED=${seed}`,
      JSON.stringify({ options, stores: { ...stores, ...simulation.families.stores } }),
      `Faults: ${history.join(', ')}`,
      cause.stack,
    ];
    throw new Error(report.join('\n'), { cause });
  } finally {
    restore();
  }
  return simulation;
}

test.each(SEEDS)('seed %i', async (seed) => {
  expect((await simulate(seed, CHOSEN ?? familiesOf(seed))).history).not.toEqual([]);
});

test.each(REPLAYED)('seed %i replays its faults, timers, disk work and commits', async (seed) => {
  const { trace } = (await simulate(seed, CHOSEN ?? familiesOf(seed))).clock;
  const kinds = new Set(trace.map((line) => line.split(' ')[1]));
  expect(kinds).toEqual(new Set(['fault', 'timer', 'disk', 'commit']));
  const again = (await simulate(seed, CHOSEN ?? familiesOf(seed))).clock.trace;
  // A comparison of whole traces would take minutes to print its differences.
  const first = trace.findIndex((line, index) => line !== again[index]);
  const around = (lines) => (first < 0 ? [] : lines.slice(Math.max(0, first - 10), first + 5));
  expect(around(again)).toEqual(around(trace));
  expect(again.length).toBe(trace.length);
});

test('another seed gives another trace', async () => {
  const traceOf = async (seed) => (await simulate(seed, [])).clock.trace.join();
  expect((await traceOf(0)) === (await traceOf(8))).toBe(false);
});

describe('the simulation catches a commit that', () => {
  async function expectCatch(firstSeed, distort) {
    const seeds = async () => {
      for (let seed = firstSeed; seed < 100; seed += 2) await simulate(seed, [], distort);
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
