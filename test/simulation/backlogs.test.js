// Results do not depend on how fast the input is read. Each seed draws a pipeline of repartitions,
// async calls, windows, suppress and joins with no grace, and a late record would stop the app. The
// runs are in simulated time. For more seeds, or for one again:
//
//   BACKLOG_SEED=100 BACKLOG_SEEDS=500 npx jest test/simulation/backlogs
const { HANG_MS } = require('../support/rig');
const { seededRandom } = require('../support');
const { Pipeline } = require('./backlogs/pipeline');
const { Run } = require('./backlogs/run');
const { STAGES } = require('./backlogs/stages');
const { hasThreads } = require('./workers');

jest.setTimeout(HANG_MS);

const USUAL_COUNT = 16;
const FIRST = Number(process.env.BACKLOG_SEED ?? 0);
const COUNT = Number(process.env.BACKLOG_SEEDS ?? (process.env.BACKLOG_SEED ? 1 : USUAL_COUNT));

const seedsFrom = (first, length) => Array.from({ length }, (_, index) => first + index);

test.each(seedsFrom(FIRST, COUNT))('seed %i', async (seed) => {
  const random = seededRandom(seed);
  const pipeline = new Pipeline(random);
  for (const mode of ['live', 'backlog']) {
    const run = new Run(pipeline, seededRandom(random.int(2 ** 32)), hasThreads(seed));
    try {
      expect(await run[mode]()).toEqual(pipeline.expected);
    } catch (cause) {
      const report = [`Replay with BACKLOG_SEED=${seed} (${mode})`, pipeline.describe()];
      throw new Error([...report, JSON.stringify(run.options), cause.stack].join('\n'), { cause });
    }
  }
});

test('the usual seeds draw every stage, and each has results', () => {
  const pipelines = seedsFrom(0, USUAL_COUNT).map((seed) => new Pipeline(seededRandom(seed)));
  const kinds = pipelines.flatMap(({ stages }) => stages.map(({ kind }) => kind));
  expect(new Set(kinds)).toEqual(new Set(Object.keys(STAGES)));
  expect(pipelines.filter(({ expected }) => expected.length === 0)).toEqual([]);
});
