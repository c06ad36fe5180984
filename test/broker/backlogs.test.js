// A backlog gives the results that live input would, on a real broker.
const { MINUTE_MS, PAST_MS, countsOf, windowedCount } = require('../unit/runtime/event-time');
const { testOnKafka } = require('../support/rig');
const { eventually, temporaryDirectory } = require('../support');

const PARTITIONS = 4;
const STEP_MS = 48;

/** Appends records in time order, and returns the right count of each minute. */
async function preload(rig, count) {
  await rig.createTopics({ in: { partitions: PARTITIONS, config: { 'retention.ms': '-1' } } });
  await rig.createTopics({ out: { config: { 'retention.ms': '-1' } } });
  const expected = {};
  const records = Array.from({ length: count }, (_, index) => {
    const timestamp = PAST_MS + index * STEP_MS;
    const value = `page${index % 7}`;
    const window = `${value}@${timestamp - (timestamp % MINUTE_MS)}`;
    expected[window] = (expected[window] ?? 0) + 1;
    return { key: `user${index}`, value, timestamp, partition: index % PARTITIONS };
  });
  for (let at = 0; at < count; at += 20_000) await rig.append('in', records.slice(at, at + 20_000));
  return expected;
}

testOnKafka('400,000 preloaded records are all counted below a repartition', async (rig) => {
  const expected = await preload(rig, 400_000);
  const topology = windowedCount(rig, { sizeMs: MINUTE_MS, graceMs: 10_000, regroup: true });
  const app = await rig.run(topology, { commitIntervalMs: undefined });
  expect(await countsOf(rig)).toEqual(expected);
  expect(app.warnings).toEqual([]);
});

testOnKafka(
  'two instances send each final result of a backlog once, with no grace',
  async (rig) => {
    const expected = await preload(rig, 40_000);
    const topology = windowedCount(rig, { sizeMs: MINUTE_MS, regroup: true, emit: 'final' });
    const options = { errorHandlers: { late: 'fail' } };
    const apps = await Promise.all([
      rig.start(topology, options),
      rig.start(topology, { ...options, stateDir: temporaryDirectory() }),
    ]);
    // The other partitions are quiet from here on, which must not keep the windows open.
    await rig.append('in', [{ key: 'user', value: 'last', timestamp: PAST_MS + 100 * MINUTE_MS }]);
    await eventually(async () => expect(await countsOf(rig)).toEqual(expected));
    expect(await rig.read('out')).toHaveLength(Object.keys(expected).length);
    expect(apps.flatMap(({ errors }) => errors)).toEqual([]);
  },
);
