// Topics that gain partitions, on a real broker.
const { StreamsBuilder } = require('streambed');
const { growTopic } = require('../unit/runtime/outside-clients');
const { HastyClock, send, text, topologyOf } = require('../unit/runtime/release/support');
const { eventually } = require('../support');
const { GUARANTEES, testOnKafka } = require('../support/rig');

const keys = Array.from({ length: 40 }, (_, index) => `key-${index}`);

testOnKafka('a running count stops before it commits a key in the wrong task', async (rig) => {
  const counting = (above) =>
    topologyOf(rig, (stream) => above(stream).groupByKey().count({ store: 'counts' }));
  await rig.createTopics({ in: { partitions: 2 } });
  await send(rig, { keys });
  const app = await rig.start(counting((stream) => stream));
  await app.drain();
  await growTopic(rig, rig.topic('in'), 3);
  await send(rig, { keys });
  await eventually(() => app.errors.length > 0);
  expect(app.errors).toMatchObject([{ code: 'INCOMPATIBLE_STATE' }]);
  await app.close().catch(() => undefined);

  const fixed = counting((stream) => stream.repartition({ partitions: 2 }));
  const { rows } = await rig.run(fixed, { stores: ['counts'] });
  expect(rows.counts).toEqual(Object.fromEntries(keys.map((key) => [key, 2])));
});

testOnKafka('a new table is refused on a topic that has grown', async (rig) => {
  await rig.createTopics({ in: {} });
  await send(rig, { keys });
  await growTopic(rig, rig.topic('in'), 4);
  await send(rig, { keys });
  const builder = new StreamsBuilder();
  builder.table(rig.topic('in'), { ...text, store: 'rows' });
  expect(await rig.failureOf(builder.build())).toMatchObject({
    code: 'INCOMPATIBLE_STATE',
    message: expect.stringContaining('has one key in partitions 0 and'),
  });
});

for (const guarantee of GUARANTEES) {
  testOnKafka(
    `a stateless app uses the new partitions of both topics, ${guarantee}`,
    async (rig) => {
      await rig.createTopics({ in: {}, out: {} });
      await send(rig, { keys });
      const copying = topologyOf(rig, (stream) => stream.to(rig.topic('out')));
      const app = await rig.start(copying, { guarantee, clock: new HastyClock(500) });
      await app.drain();
      for (const name of ['out', 'in']) await growTopic(rig, rig.topic(name), 2);
      await eventually(() => app.metrics().tasks.length === 2 || app.errors.length > 0);
      await send(rig, { keys });
      await app.drain();
      const [first, second] = await Promise.all([0, 1].map((at) => rig.read('out', at)));
      expect([app.errors, first.length + second.length]).toEqual([[], 2 * keys.length]);
      expect(second.length).toBeGreaterThan(0);
    },
  );
}
