// A timestamp from the future stays with its own record: no later result inherits it.
'use strict';
const { Serdes, Windows } = require('streambed');
const { TopologyTestDriver } = require('streambed/testing');
const { text, topologyOf } = require('../dsl/support');
const { cluster, readAll } = require('./instances');

const MINUTE_MS = 60_000;
const T0 = 1_680_000_000_000;
const FUTURE = T0 * 1000;
const value = { value: Serdes.string };
const topics = { in: { partitions: 2 }, other: { partitions: 2 }, out: { partitions: 1 } };
const concat = (left, right) => `${left}${right}`;
const toOut = (table) => table.toStream().mapValues(String, value).to('out');

/** Sends each `[topic, key, value, timestamp]` in a commit of its own, and returns the output. */
async function run(define, records, options) {
  const app = await cluster().start(topologyOf(define), {
    topics,
    partitionIdleMs: 20,
    ...options,
  });
  for (const [topic, key, item, timestamp] of records) {
    await app.input(topic, text).send(key, item, { timestamp });
    await app.drain();
  }
  return (await readAll(app, 'out')).map((record) => [record.value, record.timestamp]);
}

const count = (store) => (stream) => toOut(stream.groupByKey().count({ store }));
const AGGREGATIONS = {
  'a cached count': count({ name: 'rows' }),
  'a count with no cache': count({ name: 'rows', caching: false }),
  'a versioned count': count({ name: 'rows', historyRetentionMs: MINUTE_MS }),
  'a cogroup': (stream) =>
    toOut(
      stream
        .groupByKey()
        .cogroup((_key, _item, total) => total + 1)
        .aggregate(() => 0, { value: Serdes.long }),
    ),
  'a regrouped table': (stream) =>
    toOut(
      stream
        .selectKey((_key, item) => item, { key: text.key })
        .toTable()
        .groupBy((_key, item) => ['all', item], text)
        .count(),
    ),
};
const records = [T0, FUTURE, T0 + 2, T0 + 3].map((time, at) => ['in', 'k', `v${at}`, time]);
const counted = (...times) => times.map((time, at) => [String(at + 1), time]);

describe.each(Object.entries(AGGREGATIONS))('%s', (_name, define) => {
  test('gives later results their own time', async () => {
    expect(await run(define, records)).toEqual(counted(T0, FUTURE, T0 + 2, T0 + 3));
  });

  test('keeps the later time with trustFutureTimestamps, and in the test driver', async () => {
    const expected = counted(T0, FUTURE, FUTURE, FUTURE);
    expect(await run(define, records, { trustFutureTimestamps: true })).toEqual(expected);
    const driver = new TopologyTestDriver(topologyOf(define));
    for (const [topic, key, item, timestamp] of records)
      driver.input(topic, text).pipe(key, item, timestamp);
    const output = driver.output('out', text).read();
    expect(output.map((record) => [record.value, record.timestamp])).toEqual(expected);
    await driver.close();
  });
});

test.each(['a cached count', 'a count with no cache'])(
  '%s inherits a time that is less than a minute ahead',
  async (name) => {
    const soon = Date.now() + MINUTE_MS - 1;
    const input = [soon, T0].map((time) => ['in', 'k', 'v', time]);
    expect(await run(AGGREGATIONS[name], input)).toEqual(counted(soon, soon));
  },
);

test('a window that reaches into the future gives later results their own time', async () => {
  const windows = Windows.tumbling({ sizeMs: 100 * T0 });
  const times = [T0, 10 * T0, T0 + 2, T0 + 3];
  const define = (stream) =>
    stream
      .groupByKey()
      .windowedBy(windows)
      .count()
      .toStream()
      .map(({ key }, total) => [key, String(total)], text)
      .to('out');
  const input = times.map((time) => ['in', 'k', 'v', time]);
  expect(await run(define, input)).toEqual(counted(...times));
});

const versioned = { ...text, store: { name: 'rows', historyRetentionMs: MINUTE_MS } };
test.each([
  ['by key', (left, right) => left.join(right, concat, value)],
  [
    'by foreign key',
    (left, right) => left.join(right, concat, { ...value, foreignKey: () => 'k' }),
  ],
  [
    'with a versioned result',
    (left, right) =>
      left
        .join(right, concat, versioned)
        .groupBy((key, item) => [key, item], text)
        .reduce(
          (_total, item) => item,
          (total) => total,
        ),
  ],
])('a join of tables %s gives a change its own time', async (_name, join) => {
  const define = (stream, builder) => toOut(join(stream.toTable(), builder.table('other', text)));
  const output = await run(define, [
    ['in', 'k', 'a', T0],
    ['other', 'k', 'x', FUTURE],
    ['in', 'k', 'b', T0 + 1],
  ]);
  expect(output).toEqual([
    ['ax', FUTURE],
    ['bx', T0 + 1],
  ]);
});

describe('a time-limit suppress', () => {
  const define = (stream) =>
    toOut(stream.groupByKey().count().suppress({ until: 'time-limit', timeLimitMs: 1000 }));

  test("sends a change from the future at once, and holds its key's later ones", async () => {
    const input = [FUTURE, T0, T0 + 1, T0 + 1000].map((time) => ['in', 'k', 'v', time]);
    expect(await run(define, input)).toEqual([
      ['1', FUTURE],
      ['4', T0 + 1000],
    ]);
  });

  test('holds a change whose time will come', async () => {
    expect(await run(define, [['in', 'k', 'v', Date.now() + 30 * MINUTE_MS]])).toEqual([]);
  });
});

test('a stream-table join with a grace joins a record from the future at once', async () => {
  const define = (stream, builder) =>
    stream.join(builder.table('other', versioned), concat, { ...value, graceMs: 1000 }).to('out');
  const output = await run(define, [
    ['other', 'k', 'x', T0],
    ['in', 'k', 'a', T0 + 1],
    ['in', 'k', 'b', FUTURE],
  ]);
  expect(output).toEqual([['bx', FUTURE]]);
});
