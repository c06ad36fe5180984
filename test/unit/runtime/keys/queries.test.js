'use strict';
const { Serdes, Stores, Windows } = require('streambed');
const { LocalStores } = require('../../../../dist/queries/local-stores');
const { Fleet, collect, failure, localPartitions } = require('../../queries/support');
const { crc32, keysOf, murmur2, place, text } = require('./support');

const fleet = new Fleet();
const keys = keysOf(20);
const last = (_total, value) => value;
const grouped = (builder, serdes) => builder.stream('in', serdes).groupByKey();
const AT = 5;

async function start(count, define, hash, records) {
  const apps = await fleet.start(...Array(count).fill({ define }));
  await place(apps[0], 'in', hash, records, { timestamp: AT });
  for (const app of apps) await app.drain();
  return apps;
}

const windowReads = (window) => async (store, key) => [
  await store.get({ key, window }),
  ...(await collect(store.fetch(key))).map(([, value]) => value),
];

/** How to make each kind of store, and two reads of one key. */
const KINDS = {
  'key-value': [
    (builder, serdes) => builder.table('in', { ...serdes, store: 'rows' }),
    async (store, key) => [await store.get(key), (await store.getTimestamped(key))?.value],
  ],
  versioned: [
    (builder, serdes) =>
      builder.table('in', { ...serdes, store: { name: 'rows', historyRetentionMs: 1000 } }),
    async (store, key) => [
      (await store.getAsOf(key, AT))?.value,
      ...(await collect(store.versions(key))).map(({ value }) => value),
    ],
  ],
  window: [
    (builder, serdes) =>
      grouped(builder, serdes)
        .windowedBy(Windows.tumbling({ sizeMs: 1000, graceMs: 0 }))
        .reduce(last, { store: 'rows' }),
    windowReads({ start: 0, end: 1000 }),
  ],
  session: [
    (builder, serdes) =>
      grouped(builder, serdes)
        .windowedBy(Windows.session({ gapMs: 1000, graceMs: 0 }))
        .reduce(last, { store: 'rows' }),
    windowReads({ start: AT, end: AT }),
  ],
};

describe.each(Object.entries(KINDS))('a %s store', (_kind, [define, read]) => {
  test('gives every key that CRC32 placed, on either of two instances', async () => {
    const apps = await start(2, (builder) => define(builder, text), crc32, keys);
    for (const app of apps) {
      const local = localPartitions(app);
      for (const key of keys) {
        expect(await read(app.query('rows'), key)).toEqual([key, key]);
        if (local.includes(crc32(key)))
          expect(await read(app.store('rows'), key)).toEqual([key, key]);
      }
      expect((await read(app.query('rows'), 'absent')).filter(Boolean)).toEqual([]);
    }
  });

  test('finds JSON keys that were written with spaces and in another order', async () => {
    const json = { key: Serdes.json(), value: Serdes.string };
    const records = keys.map((id) => [`{ "shop": { "b": 2, "a": 1 }, "id": "${id}" }`, id]);
    const [app] = await start(1, (builder) => define(builder, json), murmur2, records);
    for (const store of [app.query('rows'), app.store('rows')]) {
      for (const id of keys)
        expect(await read(store, { id, shop: { a: 1, b: 2 } })).toEqual([id, id]);
      expect((await read(store, { id: 'absent', shop: { a: 1, b: 2 } })).filter(Boolean)).toEqual(
        [],
      );
    }
  });
});

test("a processor's store is searched for keys that are not those of its input", async () => {
  const rows = Stores.keyValue('rows', text);
  const define = (builder) =>
    builder
      .stream('in', text)
      .repartition()
      .process(
        (context) => ({ process: (key, value) => context.store(rows).put(`of ${key}`, value) }),
        { stores: [rows] },
      );
  const [app] = await start(1, define, murmur2, keys);
  expect(await Promise.all(keys.map((key) => app.query('rows').get(`of ${key}`)))).toEqual(keys);
});

test('other partitions are asked only if the key can be there', async () => {
  const define = (builder) =>
    builder
      .table('in', { ...text, store: 'rows' })
      .toStream()
      .repartition()
      .toTable({ store: 'moved' });
  const [app] = await start(1, define, murmur2, keys);
  const asked = async (store, key) => {
    const read = jest.spyOn(LocalStores.prototype, 'read');
    await app.query(store).get(key);
    const partitions = read.mock.calls.map(([{ partition }]) => partition);
    read.mockRestore();
    return partitions.sort();
  };
  expect(await asked('rows', keys[0])).toEqual([murmur2(keys[0])]);
  expect(await asked('moved', 'absent')).toEqual([murmur2('absent')]);
  expect(await asked('rows', 'absent')).toEqual([0, 1, 2, 3]);
});

test('metadataForKey() names the right partition, or throws', async () => {
  const define = (builder) =>
    builder
      .table('in', { ...text, store: 'rows' })
      .toStream()
      .repartition()
      .toTable({ store: 'moved' });
  const [app] = await start(1, define, crc32, keys);
  expect(() => app.metadataForKey('rows', keys[0])).toThrow(
    failure('PARTITION_MISMATCH', 'store "rows"', 'app.query'),
  );
  expect(keys.map((key) => app.metadataForKey('moved', key).partition)).toEqual(keys.map(murmur2));
});
