const { Serdes, Stores, StreamsBuilder } = require('streambed');
const { TopologyTestDriver } = require('streambed/testing');
const { failure, text, topologyOf } = require('../dsl/support');
const { rowsOf, testInMemory, testOnEmbeddedLog } = require('../../support/rig');
const { seededRandom } = require('../../support');

const counted = { key: Serdes.string, value: Serdes.long };
const brief = ({ key, value, timestamp }) => `${key}=${value}@${timestamp}`;

let driver;
afterEach(() => driver?.close());

function drive(define, options) {
  driver = new TopologyTestDriver(topologyOf(define), options);
  return driver.input('in', text);
}

describe.each([true, false])('with caching %s', (caching) => {
  const store = { name: 's', ttlMs: 100, caching };

  test('a row is deleted, logged and forwarded once stream time is its TTL past it', () => {
    const input = drive((stream) => stream.toTable({ store }).toStream().to('out'));
    for (const [key, time] of [
      ['a', 10],
      ['b', 20],
      ['a', 30],
      ['c', 119],
      ['c', 120],
      ['d', 500],
    ])
      input.pipe(key, 'x', time);
    const expected =
      'a=x@10 b=x@20 a=x@30 c=x@119 b=null@120 c=x@120 a=null@130 c=null@220 d=x@500';
    for (const topic of ['out', 'test-s-changelog'])
      expect(driver.output(topic, text).read().map(brief).join(' ')).toBe(expected);
    expect([...driver.store('s').all()]).toEqual([['d', 'x']]);
  });

  test('the record that ends a row does not see it, and a row that is born old goes at once', () => {
    const input = drive((stream) => stream.groupByKey().count({ store }).toStream().to('out'));
    for (const [key, time] of [
      ['a', 1],
      ['a', 100],
      ['a', 200],
      ['late', 5],
    ])
      input.pipe(key, '', time);
    expect(driver.output('out', counted).read().map(brief).join(' ')).toBe(
      'a=1@1 a=2@100 a=null@200 a=1@200 late=1@5 late=null@105',
    );
  });

  test("a join's result that has expired is not subtracted again", () => {
    const input = drive((stream, builder) =>
      stream
        .toTable({ store: { caching } })
        .leftJoin(builder.table('other', text), (value) => value, { ...text, store })
        .groupBy((_key, value) => ['all', value], text)
        .count({ store: 'total' }),
    );
    for (const time of [1, 200]) input.pipe('a', 'x', time);
    expect(driver.store('total').get('all')).toBe(1);
  });

  test('the tables below it agree with a model, on disordered input', () => {
    const input = drive((stream, builder) => {
      const table = stream.toTable({ store });
      table.groupBy((_key, value) => [value, value], text).count({ store: 'by-value' });
      table.leftJoin(builder.table('other', text), (value) => value, { ...text, store: 'joined' });
    });
    const random = seededRandom(1);
    const model = new Map();
    for (let step = 0, now = 0; step < 200; step++) {
      const time = Math.max(0, step * 5 - Math.floor(random() ** 3 * 150));
      const [key, value] = [`k${Math.floor(random() * 40)}`, random.pick(['x', 'y', 'z', null])];
      input.pipe(key, value, time);
      now = Math.max(now, time);
      model.set(key, { value, time });
      const live = [...model].filter(([, row]) => row.value !== null && row.time + 100 > now);
      const rows = Object.fromEntries(live.map(([each, row]) => [each, row.value]));
      expect([rowsOf(driver, 's'), rowsOf(driver, 'joined')]).toEqual([rows, rows]);
      expect(driver.store('by-value').get('x') ?? 0).toBe(
        live.filter(([, row]) => row.value === 'x').length,
      );
    }
  });
});

test("a processor's store is swept too, even of a key that its serde cannot read", () => {
  const key = { serialize: (name) => Buffer.from(name), deserialize: () => JSON.parse('{') };
  const store = Stores.keyValue('s', { key, value: Serdes.string, ttlMs: 100 });
  const found = [];
  const processor = (context) => ({
    process(name, value) {
      found.push(context.store(store).get(name));
      context.store(store).put(name, value);
    },
  });
  const input = drive((stream) => stream.process(processor, { stores: [store] }));
  for (const time of [1, 100, 200]) input.pipe('a', `v${time}`, time);
  expect(found).toEqual([undefined, 'v1', undefined]);
});

test.each([
  [
    (b) => b.table('t', { ...text, store: { ttlMs: 1 }, reuseSourceTopic: true }),
    'tombstones need a changelog',
  ],
  [(b) => b.globalTable('t', { ...text, store: { ttlMs: 1 } }), 'have a ttlMs'],
  [(b) => b.table('t', { ...text, store: { ttlMs: 0 } }), 'at least 1'],
  [(b) => b.table('t', { ...text, store: { ttlMs: 1, timestamped: false } }), 'timestamps'],
  [(b) => b.table('t', { ...text, store: { ttlMs: 1, historyRetentionMs: 1 } }), 'Choose one'],
  [(b) => b.table('t', { ...text, store: { retentionMs: 1 } }), 'Use ttlMs'],
])('refuses options that do not go with it: %#', (define, message) => {
  expect(() => define(new StreamsBuilder())).toThrow(failure(expect.any(String), message));
});

function table(rig, store) {
  const builder = new StreamsBuilder();
  builder
    .table(rig.topic('in'), { ...text, store: { name: 's', ...store } })
    .toStream()
    .to(rig.topic('out'));
  return builder.build();
}

testOnEmbeddedLog('a great many rows expire, in order, and a restore agrees', async (rig) => {
  const topology = table(rig, { ttlMs: 1000, persistent: false, caching: false });
  const options = { stores: ['s'], guarantee: 'exactly-once', commitIntervalMs: 1 };
  const keys = Array.from({ length: 10_000 }, (_, index) => `key-${index}`);
  await rig.createTopics({
    in: { config: { 'cleanup.policy': 'compact' } },
    out: { config: { 'retention.ms': '-1' } },
  });
  await rig.append(
    'in',
    keys.map((key) => ({ key, value: 'x', timestamp: 5 })),
  );
  await rig.run(topology, options);
  await rig.append('in', [{ key: 'new', value: 'y', timestamp: 1005 }]);
  expect((await rig.run(topology, options)).rows.s).toEqual({ new: 'y' });
  expect((await rig.run(topology, options)).rows.s).toEqual({ new: 'y' });
  const deletes = (await rig.read('out')).filter(({ value }) => value === null);
  expect(deletes.map(({ key }) => String(key))).toEqual(keys.sort());
  expect((await rig.range('in')).end).toBe(keys.length + 1);
});

testInMemory(
  'a table that has so far lived on its source topic keeps its rows under a TTL',
  async (rig) => {
    await rig.createTopics({ in: { config: { 'cleanup.policy': 'compact' } }, out: {} });
    await rig.append('in', [{ key: 'a', value: 'x' }]);
    await rig.run(table(rig, { caching: false }));
    expect(rig.cluster.topics.has(rig.changelog('s'))).toBe(false);
    const app = await rig.run(table(rig, { ttlMs: 1000 }), { stores: ['s'] });
    expect(app.rows.s).toEqual({ a: 'x' });
  },
);
