const fs = require('node:fs');
const { Serdes, StreamsBuilder } = require('streambed');
const { testUndeliveredOutput } = require('../unit/runtime/bad-records');
const { testOnKafka } = require('../support/rig');
const { counting, text } = require('../unit/runtime/topologies');

testUndeliveredOutput(testOnKafka);

testOnKafka('Bytes change between JavaScript and C++', async (rig) => {
  const every = Buffer.from(Array.from({ length: 256 }, (_, byte) => byte));
  const empty = Buffer.alloc(0);
  const headers = [
    { key: 'every', value: every },
    { key: '', value: empty },
    { key: 'every', value: null },
  ];
  const records = [
    { key: empty, value: every, timestamp: 1, headers },
    { key: every, value: empty, timestamp: 2 ** 40, headers },
  ];
  const forever = { config: { 'retention.ms': '-1' } };
  await rig.createTopics({ in: forever, out: forever });
  await rig.append('in', records);
  const builder = new StreamsBuilder();
  builder
    .stream(rig.topic('in'), { key: Serdes.bytes, value: Serdes.bytes })
    .repartition()
    .toTable({ store: 'rows' })
    .toStream()
    .to(rig.topic('out'));
  const topology = builder.build();

  for (const restored of [false, true]) {
    const logged = restored ? (await rig.range('rows-changelog')).end : 0;
    const app = await rig.start(topology);
    await app.drain();
    expect(app.restores.at(-1)).toMatchObject({ startOffset: 0, endOffset: logged });
    expect([...app.store('rows').all()]).toEqual(records.map(({ key, value }) => [key, value]));
    for (const { key, value, timestamp } of records) {
      expect(app.store('rows').getTimestamped(key)).toEqual({ value, timestamp });
    }
    await app.close();
    fs.rmSync(rig.path(), { recursive: true });
  }
  expect(await rig.read('out')).toMatchObject(records);
  expect(await rig.read('rows-changelog')).toMatchObject(
    records.map((record) => ({ ...record, headers: [] })),
  );
});

testOnKafka(
  "internal topics get Java's settings, then the app's, then the store's",
  async (rig) => {
    const builder = new StreamsBuilder();
    const grouped = builder
      .stream(rig.topic('in'), text)
      .repartition({ name: 'moved' })
      .groupByKey();
    grouped.count({ store: 'usual' });
    grouped.count({ store: { name: 'own', logging: { 'segment.ms': 222_000 } } });
    await rig.run(builder.build(), {
      topics: { [rig.topic('in')]: { partitions: 3, config: { 'retention.ms': 333_000 } } },
      internalTopics: { config: { 'segment.ms': 111_000 } },
    });
    const names = ['in', 'moved-repartition', 'usual-changelog', 'own-changelog'];
    const topics = await (await rig.log()).describeTopics(names.map((name) => rig.topic(name)));
    expect(names.map((name) => topics.get(rig.topic(name)))).toMatchObject(
      [
        { 'retention.ms': '333000' },
        { 'cleanup.policy': 'delete', 'retention.ms': '-1', 'segment.ms': '111000' },
        { 'cleanup.policy': 'compact', 'segment.ms': '111000' },
        { 'cleanup.policy': 'compact', 'segment.ms': '222000' },
      ].map((config) => ({ partitions: 3, config })),
    );
  },
);

testOnKafka('repartition topics are purged once consumed, and inputs are not', async (rig) => {
  await rig.createTopics({ in: {} });
  await rig.append('in', Array(20).fill({ key: 'a', value: 'b' }));
  const builder = new StreamsBuilder();
  builder.stream(rig.topic('in'), text).repartition({ name: 'moved' }).groupByKey().count();
  await rig.run(builder.build());
  // Each transaction's marker takes an offset too.
  const { start, end } = await rig.range('moved-repartition');
  expect(end).toBeGreaterThan(20);
  expect(start).toBe(end);
  expect(await rig.range('in')).toEqual({ start: 0, end: 20 });
});

testOnKafka('a table gets a changelog only if its topic is not compacted', async (rig) => {
  await rig.createTopics({ loose: {}, compacted: { config: { 'cleanup.policy': 'compact' } } });
  const builder = new StreamsBuilder();
  for (const store of ['loose', 'compacted']) builder.table(rig.topic(store), { ...text, store });
  const { warnings } = await rig.run(builder.build());
  expect(warnings).toEqual([]);
  const changelogs = [rig.changelog('loose'), rig.changelog('compacted')];
  expect([...(await (await rig.log()).describeTopics(changelogs)).keys()]).toEqual([changelogs[0]]);
});

testOnKafka(
  'input that retention overtook stops the app, unless it is told to skip',
  async (rig) => {
    await rig.createTopics({ in: {}, out: {} });
    const feed = () => rig.append('in', Array(10).fill({ key: 'a', value: '' }));
    await feed();
    await rig.run(counting(rig.id));
    await feed();
    await rig.deleteRecordsBefore('in', 15);
    await expect(
      rig.start(counting(rig.id), { consumer: { 'auto.offset.reset': 'error' } }),
    ).rejects.toMatchObject({ code: 'OFFSET_OUT_OF_RANGE' });
    await expect(rig.start(counting(rig.id))).rejects.toMatchObject({
      code: 'OFFSET_OUT_OF_RANGE',
      message: expect.stringMatching(
        /offset 10 .* 15 to .*deleted.*'auto.offset.reset': 'earliest'/,
      ),
    });
    const { rows, warnings } = await rig.run(counting(rig.id), {
      stores: ['counts'],
      consumer: { 'auto.offset.reset': 'earliest' },
    });
    expect(rows.counts).toEqual({ a: 15 });
    expect(warnings).toEqual([expect.stringContaining('Going on from 15')]);
  },
);
