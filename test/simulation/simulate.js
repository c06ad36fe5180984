// How the test files run a simulation.
const { shared: jsonShortcuts } = require('../../dist/serdes/json/shortcuts');
const { replaceCommit, visitingSteps } = require('../support/tampering');
const { Simulation } = require('./simulation');

/** The seeds that the environment asks for, or else that many from 0 on. */
function seedsOf(usualCount) {
  const { SIMULATION_SEED: first, SIMULATION_SEEDS: count = first ? 1 : usualCount } = process.env;
  return Array.from({ length: Number(count) }, (_, index) => Number(first ?? 0) + index);
}

/** `distort` turns the real commit into the one to use. `deploys` is a plan for deploys.js. */
async function simulate(seed, families, { distort = (commit) => commit, deploys } = {}) {
  // The shapes that an earlier run has learned decide from which record on totals stay decoded.
  jsonShortcuts.clear();
  const restore = replaceCommit(
    (commit) =>
      (tasks, outputs, member, ...rest) =>
        visitingSteps(
          distort(commit)(tasks, outputs, member, ...rest),
          tasks[0].environment.log.atCommitPoint,
        ),
  );
  const simulation = new Simulation(seed, families, deploys);
  try {
    await simulation.run();
  } catch (cause) {
    const { options, stores, history } = simulation;
    const report = [
      `Replay with SIMULATION_SEED=${seed}`,
      JSON.stringify({ options, stores: { ...stores, ...simulation.families.stores } }),
      `Faults: ${history.join('; ')}`,
      cause.stack,
    ];
    throw new Error(report.join('\n'), { cause });
  } finally {
    restore();
  }
  return simulation;
}

/** `run` must give the same trace twice. */
async function expectReplay(run) {
  const { trace } = (await run()).clock;
  const kinds = new Set(trace.map((line) => line.split(' ')[1]));
  expect(kinds).toEqual(new Set(['fault', 'timer', 'disk', 'commit']));
  const again = (await run()).clock.trace;
  // A comparison of whole traces would take minutes to print its differences.
  const first = trace.findIndex((line, index) => line !== again[index]);
  const around = (lines) => (first < 0 ? [] : lines.slice(Math.max(0, first - 10), first + 5));
  expect(around(again)).toEqual(around(trace));
  expect(again.length).toBe(trace.length);
}

module.exports = { expectReplay, seedsOf, simulate };
