// Joins in which one side gets its windowed keys through a repartition topic.
'use strict';
const { Serdes, StreamsBuilder, Windows } = require('streambed');
const { partitionForKey } = require('../../../../dist/log/partitioner');
const { failure } = require('../../queries/support');
const { cluster } = require('../instances');
const { keysOf, latest, murmur2, place, text, topicsOf } = require('./support');

const SIZE_MS = 60_000;
const STARTS = [0, 1, 2].map((index) => 1_680_000_000_000 + index * SIZE_MS);
const topics = topicsOf('a', 'b', 'windows', 'out');
const keys = keysOf(12);
const windows = Windows.tumbling({ sizeMs: SIZE_MS, graceMs: 10 * SIZE_MS });
const value = { value: Serdes.string };
const windowed = { key: Serdes.windowed(Serdes.string, windows), ...value };
const pair = (left, right) => `${left}+${right}`;
const everyPair = Object.fromEntries(
  STARTS.flatMap((start) => keys.map((key) => [`${key}@${start}`, pair(key, key)])),
);

const aggregate = (stream) =>
  stream
    .groupByKey()
    .windowedBy(windows)
    .reduce((_total, item) => item);
const rekeyed = (stream) =>
  stream.selectKey(
    (key, _item, { timestamp: start }) => ({ key, window: { start, end: start + SIZE_MS } }),
    { key: windowed.key },
  );

/** Two instances run the join. Topic a has all of its records before b gets any. */
async function run(join) {
  const builder = new StreamsBuilder();
  join(builder.stream('a', text), builder.stream('b', text), builder)
    .selectKey(({ key, window }) => `${key}@${window.start}`, { key: text.key })
    .to('out');
  const topology = builder.build();
  const { memory, start } = cluster();
  const options = { topics, partitionIdleMs: 20 };
  const apps = [await start(topology, options), await start(topology, options)];
  const failed = new Promise((_resolve, reject) => apps.forEach((app) => app.on('error', reject)));
  const feed = async () => {
    for (const topic of ['a', 'b']) {
      for (const timestamp of STARTS) await place(apps[0], topic, murmur2, keys, { timestamp });
      await Promise.all(apps.map((app) => app.drain()));
    }
  };
  await Promise.race([failed, feed()]);
  return { memory, results: await latest(apps[0], 'out') };
}

test.each([
  ['a windowed aggregate', (a, b) => rekeyed(b).join(aggregate(a), pair, value)],
  [
    'a windowed aggregate, with both sides repartitioned',
    (a, b) => rekeyed(b).repartition().join(aggregate(a.repartition()), pair, value),
  ],
  [
    'the table of a topic that to() fills with windows',
    (a, b, builder) => {
      aggregate(a).toStream().to('windows');
      return rekeyed(b).join(builder.table('windows', windowed), pair, value);
    },
  ],
])('a re-keyed stream finds every row of %s', async (_name, join) => {
  expect((await run(join)).results).toEqual(everyPair);
});

describe('a re-keyed side that has state', () => {
  const joining = (table, b) => rekeyed(b).toTable().join(table, pair, value).toStream();
  const written = (a, builder) => {
    aggregate(a).toStream().to('windows');
    return builder;
  };

  test.each([
    [
      'table.toStream\\(\\).repartition\\(\\).toTable\\(\\)',
      (a) => aggregate(a),
      (a) => aggregate(a).toStream().repartition().toTable(),
    ],
    [
      'builder.stream\\(topic, serdes\\).repartition\\(\\).toTable\\(\\)',
      (a, builder) => written(a, builder).table('windows', windowed),
      (a, builder) => written(a, builder).stream('windows', windowed).repartition().toTable(),
    ],
  ])('stops with a remedy that works: %s', async (remedy, broken, mended) => {
    await expect(run((a, b, builder) => joining(broken(a, builder), b))).rejects.toEqual(
      failure('PARTITION_MISMATCH', 'places a windowed key by all of its bytes', remedy),
    );
    const { results } = await run((a, b, builder) => joining(mended(a, builder), b));
    expect(results).toEqual(everyPair);
  });

  test("keeps Java's placement, and so does a stream that looks it up", async () => {
    const { memory, results } = await run((a, b) =>
      rekeyed(b)
        .repartition({ name: 'lookups' })
        .join(rekeyed(a).repartition({ name: 'rows' }).toTable(), pair, value),
    );
    expect(results).toEqual(everyPair);
    const records = ['lookups', 'rows'].flatMap((name) =>
      memory.records(`app-${name}-repartition`),
    );
    expect(records.length).toBeGreaterThan(0);
    expect(records.map(({ partition }) => partition)).toEqual(
      records.map(({ key }) => partitionForKey(key, 0, key.length, topics.a.partitions)),
    );
  });
});
