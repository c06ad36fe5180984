// Topics that node-rdkafka fills with its own partitioners, read by apps on a real broker.
'use strict';
const { promisify } = require('node:util');
const { Producer } = require('node-rdkafka');
const { KafkaStreams, Serdes, StreamsBuilder } = require('streambed');
const { collect, failure, settled } = require('../unit/queries/support');
const {
  crc32,
  fnv1a,
  keysOf,
  latest,
  murmur2,
  text,
  topicsOf,
} = require('../unit/runtime/keys/support');
const { brokers, temporaryDirectory, uniqueName } = require('../support');

const TIMEOUT_MS = 60_000;
const keys = keysOf(20);
const pair = (left, right) => `${left}+${right}`;
const value = { value: Serdes.string };
const everyPair = Object.fromEntries(keys.map((key) => [key, pair(key, key)]));

const apps = [];
afterEach(() => Promise.all(apps.splice(0).map((app) => app.close())));

/** Makes the topics `a`, `b` and `out`, and gives a way to start apps on them. */
async function setUp() {
  const id = uniqueName('hashes');
  const [a, b, out] = ['a', 'b', 'out'].map((name) => `${id}-${name}`);
  const start = async (define, options) => {
    const builder = new StreamsBuilder();
    define(builder);
    const app = new KafkaStreams(builder.build(), {
      applicationId: id,
      brokers: brokers(),
      stateDir: temporaryDirectory(),
      topics: topicsOf(a, b, out),
      consumer: { 'heartbeat.interval.ms': 200 },
      logger: { info: () => undefined, warn: () => undefined },
      ...options,
    });
    app.on('error', () => undefined);
    apps.push(app);
    await app.start();
    return app;
  };
  const observer = await start((builder) => builder.stream(out, text).foreach(() => undefined), {
    applicationId: `${id}-observer`,
  });
  return { a, b, out, start, observer };
}

/** Takes `[key, value, partition, timestamp]`, or just keys. With no partitioner it has the default. */
async function produce(topic, records, partitioner) {
  const producer = new Producer(
    { 'bootstrap.servers': brokers().join(), 'enable.idempotence': true },
    partitioner ? { partitioner } : {},
  );
  const call = (method, ...args) => promisify(producer[method]).call(producer, ...args);
  await call('connect', { topic, timeout: TIMEOUT_MS });
  for (const record of records) {
    const [key, item, partition = null, time] = Array.isArray(record) ? record : [record, record];
    producer.produce(topic, partition, item === null ? null : Buffer.from(item), key, time);
  }
  await call('flush', TIMEOUT_MS);
  await call('disconnect');
}

const drained = async (starting) => (await starting).drain();

test("the three hashes are librdkafka's, and a query finds the rows of its default on two instances", async () => {
  const { a, b, out, start, observer } = await setUp();
  const odd = ['é', 'x'.repeat(100), ...keys];
  for (const [topic, partitioner, hash] of [
    [a, 'murmur2_random', murmur2],
    [out, 'fnv1a_random', fnv1a],
    [b, undefined, crc32],
  ]) {
    await produce(topic, odd, partitioner);
    const records = await collect(observer.output(topic, text, { follow: false }));
    expect(records.map(({ key, partition }) => [key, partition]).sort()).toEqual(
      odd.map((key) => [key, hash(key)]).sort(),
    );
  }
  const define = (builder) => builder.table(b, { ...text, store: 'rows' });
  const both = [];
  for (let count = 0; count < 2; count++) both.push(await start(define, { queries: { port: 0 } }));
  await settled(both);
  for (const app of both) await app.drain();
  for (const app of both) {
    const query = app.query('rows', { timeoutMs: TIMEOUT_MS });
    expect(await Promise.all([...odd, 'absent'].map((key) => query.get(key)))).toEqual([
      ...odd,
      undefined,
    ]);
  }
});

test('a join to a re-keyed stream stops, and with the remedy finds all on two instances', async () => {
  const { a, b, out, start, observer } = await setUp();
  const joinTo = (tableOf) => (builder) =>
    builder
      .stream(a, text)
      .selectKey((_key, item) => item, { key: Serdes.string })
      .join(tableOf(builder), pair, value)
      .to(out);
  await produce(b, keys);
  await expect(drained(start(joinTo((builder) => builder.table(b, text))))).rejects.toEqual(
    failure('PARTITION_MISMATCH', b, 'repartition\\(\\).toTable\\(\\)', 'new applicationId'),
  );

  const mended = joinTo((builder) => builder.stream(b, text).repartition().toTable());
  const options = { applicationId: uniqueName('mended') };
  const both = [await start(mended, options), await start(mended, options)];
  for (const app of both) await app.drain();
  await produce(
    a,
    keys.map((key) => ['any', key]),
  );
  for (const app of both) await app.drain();
  expect(await latest(observer, out)).toEqual(everyPair);
});

test('a backlog of two topics is joined if one hash placed both, and stops the app if not', async () => {
  for (const partitioner of [undefined, 'murmur2_random']) {
    const { a, b, out, start, observer } = await setUp();
    await produce(b, keys);
    await produce(a, keys, partitioner);
    const done = drained(
      start((builder) => builder.stream(a, text).join(builder.table(b, text), pair, value).to(out)),
    );
    if (partitioner) {
      await expect(done).rejects.toEqual(failure('PARTITION_MISMATCH', 'repartition\\(\\)'));
    } else {
      await done;
      expect(await latest(observer, out)).toEqual(everyPair);
    }
  }
});

test("a global table's row is deleted and replaced from another partition", async () => {
  const { a, b, out, start } = await setUp();
  const define = (builder) =>
    builder
      .stream(a, text)
      .leftJoin(builder.globalTable(b, { ...text, store: 'rows' }), pair, value)
      .to(out);
  const stateDir = temporaryDirectory();
  const now = Date.now();
  await produce(b, [
    ['gone', 'old', 0, now],
    ['replaced', 'old', 0, now],
  ]);
  for (const [run, options] of [{ stateDir }, { stateDir }, {}].entries()) {
    const app = await start(define, options);
    if (run === 0) {
      expect(app.store('rows').get('gone')).toBe('old');
      await produce(b, [
        ['gone', null, 1, now + 1],
        ['replaced', 'new', 1, now + 1],
      ]);
      await app.drain();
    }
    expect([...app.store('rows').all()]).toEqual([['replaced', 'new']]);
    await produce(a, [
      ['gone', `${run}`],
      ['replaced', `${run}`],
    ]);
    await app.drain();
    expect(await latest(app, out)).toEqual({ gone: `${run}+null`, replaced: `${run}+new` });
    await app.close();
  }
});
