// Runs seeded random topologies through our test driver and Java's, and compares all they write.
//
//   DIFFERENTIAL_SCENARIOS  how many; by default enough to use every operator twice
//   DIFFERENTIAL_SEED       the seed of the first
//   DIFFERENTIAL_FOCUS      a pattern for ids such as `core:stream.merge`: each scenario uses a match
//   DIFFERENTIAL_CACHE      a directory that keeps Java's results for the next run
'use strict';
const { isRefusedByJavaAlone } = require('./differential/differences');
const { OPERATORS } = require('./differential/operators');
const { runOurs, runTheirs } = require('./differential/run');
const { drawScenario } = require('./differential/scenarios');

const { env } = process;
const count = Number(env.DIFFERENTIAL_SCENARIOS ?? OPERATORS.length * 2);
const scenarios = Array.from({ length: count }, (_, index) =>
  drawScenario(Number(env.DIFFERENTIAL_SEED ?? 1) + index, env.DIFFERENTIAL_FOCUS),
);

let javaResultOf;

beforeAll(
  async () => {
    javaResultOf = await runTheirs(scenarios, env.DIFFERENTIAL_CACHE);
  },
  300_000 + count * 500,
);

test.each(scenarios)("the scenario of seed $seed has Java's results", async (scenario) => {
  const [ours, theirs] = [await runOurs(scenario), javaResultOf(scenario)];
  if (!isRefusedByJavaAlone(scenario, theirs)) expect(ours).toEqual(theirs);
});

test('no two areas define the same operator', () => {
  expect(new Set(OPERATORS.map(({ on, op }) => `${on}.${op}`)).size).toBe(OPERATORS.length);
});
