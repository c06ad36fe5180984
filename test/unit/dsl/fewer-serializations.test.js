// Totals that stay decoded, and values that keep their bytes, must change no result. A user's serde
// that only calls Serdes.json() gets neither, so each topology runs with both and is compared.
'use strict';
const { Serdes, StreamsBuilder, Windows } = require('streambed');
const { JsonCodec } = require('../../../dist/serdes/json/codec');
const { storeAddon } = require('../../../dist/state/native/addon');
const { eventually, seededRandom } = require('../../support');
const { MemoryCluster } = require('../../support/memory-log');
const { Rig } = require('../../support/rig');

const json = Serdes.json();
const opaque = { serialize: json.serialize, deserialize: json.deserialize };
const key = Serdes.string;

afterEach(() => jest.restoreAllMocks());

function ordersOf(seed, { count = 3000, keys = 12, spacedShare = 0 } = {}) {
  const random = seededRandom(seed);
  return Array.from({ length: count }, (_, index) => {
    const order = { index, cents: random.int(500), dice: random(), tags: ['a'.repeat(index % 20)] };
    order.dice = Math.round(order.dice * 1000) / 1000;
    return {
      key: `k${random.int(keys)}`,
      value: JSON.stringify(order, null, random() < spacedShare ? 1 : 0),
      timestamp: 10_000 + index - random.int(50),
      headers: random() < 0.5 ? [] : [{ key: 'trace', value: Buffer.from(String(index)) }],
    };
  });
}

/** Runs the topology with one commit, and gives all that it wrote and how often JSON was used. */
async function runWith(value, define, records, { topics = [], others = [], ...options } = {}) {
  const rig = new Rig({ cluster: new MemoryCluster() });
  try {
    await rig.createTopics({ in: {}, other: {}, out: {} });
    await rig.append('in', records);
    await rig.append('other', others);
    const builder = new StreamsBuilder();
    const seen = [];
    const stream = builder.stream(rig.topic('in'), { key, value });
    const peek = (store, ...args) => seen.push(app.store(store).get(...args));
    const other = others.length > 0 && builder.stream(rig.topic('other'), { key, value });
    define(stream, { value, peek, other }).to(rig.topic('out'));
    const app = rig.app(builder.build(), {
      guarantee: 'at-least-once',
      commitIntervalMs: 600_000,
      errorHandlers: { processing: (error) => (seen.push(error.offset), 'skip') },
      ...options,
    });
    const [reads, writes] = ['read', 'write'].map((name) => jest.spyOn(JsonCodec.prototype, name));
    await app.start();
    await eventually(
      () => app.metrics().tasks[0].recordsProcessedTotal >= records.length + others.length,
    );
    await app.close();
    const counts = { reads: reads.mock.calls.length, writes: writes.mock.calls.length };
    jest.restoreAllMocks();
    const written = {};
    for (const topic of ['out', ...topics]) {
      written[topic] = (await rig.read(topic)).map(({ key, value, timestamp, headers }) =>
        JSON.stringify([key.toString('hex'), value?.toString(), timestamp, headers]),
      );
    }
    return { counts, results: { written, seen } };
  } finally {
    await rig.end();
  }
}

/** Returns how often Serdes.json() was used in each of the two runs. */
async function compare(define, records, options) {
  const slow = await runWith(opaque, define, records, options);
  const quick = await runWith(json, define, records, options);
  expect(quick.results).toEqual(slow.results);
  expect(quick.results.written.out.length).toBeGreaterThan(0);
  return { ...quick.counts, seen: quick.results.seen };
}

const SHARED_START = { orders: 0, cents: 0, last: [] };

/** Changes its total in place, keeps parts of its input, and now and then fails or deletes. */
function unruly(_key, order, total) {
  const next = total === SHARED_START ? { ...total } : total;
  next.orders++;
  next.cents += order.cents;
  next.last = [...next.last.slice(-2), order];
  next.gap = undefined;
  if (order.dice < 0.01) throw new Error('after changing the total');
  if (order.dice < 0.014) return { ...next, cents: NaN };
  return order.dice < 0.021 ? null : next;
}

const spoil = (_key, order) => order.tags.push('changed later');

describe.each([1, 2])('with seed %i', (seed) => {
  test('a total stays decoded', async () => {
    const { writes, seen } = await compare(
      (stream, { value }) => {
        const totals = stream
          .groupByKey()
          .aggregate(() => SHARED_START, unruly, { store: 't', value });
        stream.foreach(spoil);
        return totals.toStream();
      },
      ordersOf(seed),
      { topics: ['t-changelog'] },
    );
    expect(seen.length).toBeGreaterThan(30);
    expect(writes).toBeLessThan(1000);
  });

  test('queries, joins and a regrouping see every write', async () => {
    const { seen } = await compare(
      (stream, { value, peek }) => {
        const totals = stream
          .groupByKey()
          .aggregate(() => SHARED_START, unruly, { store: 't', value });
        stream.filter((_key, { dice }) => dice > 0.99).foreach((id) => peek('t', id));
        return totals
          .groupBy((_key, total) => [`g${total.orders % 3}`, total], { key, value })
          .count()
          .toStream()
          .mapValues(String, { value: key })
          .merge(
            stream
              .filter((_key, { dice }) => dice > 0.98)
              .join(totals, (_order, total) => String(total.cents), { value: key }),
          );
      },
      ordersOf(seed),
      { topics: ['t-changelog'] },
    );
    expect(seen.filter((each) => each?.orders > 0).length).toBeGreaterThan(10);
  });

  test.each(['updates', 'final'])('hopping windows that emit %s', async (emit) => {
    const windows = Windows.hopping({ sizeMs: 1000, advanceMs: 250, graceMs: 20 });
    const { writes } = await compare(
      (stream, { value }) =>
        stream
          .groupByKey()
          .windowedBy(windows, { emit })
          .aggregate(
            () => ({ cents: 0 }),
            (_key, { cents }, total) => ((total.cents += cents), total),
            { store: 'w', value },
          )
          .toStream(),
      ordersOf(seed),
      { topics: ['w-changelog'] },
    );
    expect(writes).toBeLessThan(1500);
  });
});

test('decoded totals stay within their part of the budget, and are given back', async () => {
  const before = storeAddon().bufferBytes();
  let most = 0;
  const grow = (_key, order, total) => {
    most = Math.max(most, storeAddon().bufferBytes() - before);
    return { cents: total.cents + order.cents, text: 'x'.repeat(2000) };
  };
  const records = ordersOf(3, { count: 6000, keys: 3000 });
  const { results } = await runWith(
    json,
    (stream, { value }) =>
      stream
        .groupByKey()
        .aggregate(() => ({ cents: 0 }), grow, { value })
        .toStream(),
    records,
    { memoryBudgetBytes: 16 << 20 },
  );
  const last = new Map(results.written.out.map((line) => JSON.parse(line).slice(0, 2)));
  const sum = (texts) => texts.reduce((total, text) => total + JSON.parse(text).cents, 0);
  expect(sum([...last.values()])).toBe(sum(records.map(({ value }) => value)));
  expect(most).toBeLessThan(0.4 * (16 << 20) * 1.25);
  // The collector may meanwhile have freed the stores of other tests.
  expect(storeAddon().bufferBytes()).toBeLessThanOrEqual(before);
});

test.each([
  ['a sink', (stream) => stream, []],
  ['a table and its cache', (stream) => stream.toTable({ store: 't' }).toStream(), ['t-changelog']],
])(
  'a value keeps its bytes through %s, unless they are not canonical',
  async (_name, define, topics) => {
    const { writes } = await compare(define, ordersOf(4, { spacedShare: 0.1 }), { topics });
    expect(writes).toBeGreaterThan(200);
    expect(writes).toBeLessThan(500);
  },
);

test("a value keeps its bytes in a join's store, unless the joiner has seen it", async () => {
  const records = ordersOf(7, { keys: 500 });
  const window = { beforeMs: 20, afterMs: 20, graceMs: 100 };
  const { writes } = await compare(
    (stream, { value, other }) =>
      stream.join(other, (left, right) => (left.cents += right.cents), {
        window,
        store: 'j',
        value,
      }),
    records.filter((_, index) => index % 2 === 0),
    {
      others: records.filter((_, index) => index % 2 === 1),
      topics: ['j-this-join-store-changelog', 'j-other-join-store-changelog'],
    },
  );
  expect(writes).toBeLessThan(500);
});

test('a value that a callback has seen is written again', async () => {
  const { writes } = await compare((stream) => stream.peek(spoil), ordersOf(5));
  expect(writes).toBe(3000);
});

test('a total of minus zero loses its sign only on its way to a topic', async () => {
  const { results } = await runWith(
    json,
    (stream) =>
      stream
        .groupByKey()
        .aggregate(
          () => ({ cents: 0 }),
          () => ({ cents: -0 }),
          { store: 't', value: json },
        )
        .toStream(),
    ordersOf(6, { count: 200, keys: 1 }),
    { topics: ['t-changelog'] },
  );
  const values = (topic) => results.written[topic].map((line) => JSON.parse(line)[1]);
  expect([values('t-changelog'), values('out')]).toEqual([['{"cents":-0}'], ['{"cents":0}']]);
});
