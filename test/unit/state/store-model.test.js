// The buffered store against a sorted map, with a budget so small that rows are evicted all the time.
const { acquireMemoryBudget } = require('../../../dist/rocksdb/memory');
const { LocalStore } = require('../../../dist/state/local-store');
const { ReadMode, storeAddon } = require('../../../dist/state/native/addon');
const { StoreReads } = require('../../../dist/state/reads/store-reads');
const { viewStore } = require('../../../dist/state/reads/store-view');
const { seededRandom, temporaryDirectory } = require('../../support');
const { at, flush, meter, settingsOf } = require('./support');

// Other files' attached stores hold a little until they are collected.
const BYTES_BEFORE = storeAddon().bufferBytes();

const hex = (bytes) => bytes.toString('hex');

const viewOf = (store, mode) =>
  viewStore(
    new StoreReads(store.spec, 't'),
    { current: () => new Map([[0, store.rows]]), partitionCount: () => 1, mode },
    {},
  );

let budget;
beforeAll(() => (budget = acquireMemoryBudget(16 << 20)));
afterAll(() => budget.release());

test.each([1, 2, 3, 4, 5, 6, 7, 8])('behaves as a sorted map, with seed %i', async (seed) => {
  const random = seededRandom(seed);
  const options = { caching: seed % 2 === 0, timestamped: seed % 4 < 2 };
  const settings = settingsOf({
    ...options,
    directory: seed > 4 ? undefined : temporaryDirectory(),
  });
  const { timestamped } = options;
  const keys = Array.from({ length: 300 }, () =>
    Buffer.from(
      Array.from({ length: random.pick([0, 1, 2, 3, 9, 20]) }, () => random.pick([0, 1, 127, 255])),
    ),
  );
  let [latest, flushed, frozen, committed] = [new Map(), new Map(), undefined, new Map()];
  const lastWritten = new Set();
  const changelog = [];
  let heard = [];
  let store;
  const open = async () => {
    store = await LocalStore.open(settings);
    store.rows.listen((key, value, old) => heard.push([hex(key), value, old]), true);
  };
  const rowsOf = (map) =>
    [...map].sort(([a], [b]) => (a < b ? -1 : 1)).map(([key, { value }]) => [key, value]);
  const scan = (view, range) => Array.from(view.range(range), ([key, value]) => [hex(key), value]);
  const same = (actual, expected) => {
    // Large buffers make a deep comparison slow, so they are compared as text.
    const show = (rows) =>
      rows.map((row) =>
        row.map((cell) =>
          Buffer.isBuffer(cell) ? `${cell.length}:${hex(cell.subarray(-4))}` : cell,
        ),
      );
    expect(show(actual)).toEqual(show(expected));
  };

  await open();
  for (let step = 1; step <= 2000; step++) {
    const key = random.pick(keys);
    const choice = random();
    if (choice < 0.5) {
      const value =
        choice < 0.12 ? null : Buffer.alloc(random.pick([0, 4, 40, 300, 150_000]), random.bytes(3));
      store.rows.put(key, value, at(step));
      if (value) latest.set(hex(key), { value, timestamp: timestamped ? step : -1 });
      else latest.delete(hex(key));
      lastWritten.delete(hex(key));
      lastWritten.add(hex(key));
    } else if (choice < 0.9) {
      const row = latest.get(hex(key));
      same(
        [[store.rows.get(key, at(0)), store.rows.lastTimestamp]],
        [[row?.value, row?.timestamp ?? -1]],
      );
    } else if (choice < 0.95) {
      const [map, mode] =
        random() < 0.7 ? [latest, ReadMode.latest] : [committed, ReadMode.committed];
      const lt = random() < 0.2 ? Buffer.concat([key, Buffer.of(0)]) : random.pick(keys);
      const reverse = random() < 0.5;
      const expected = rowsOf(map).filter(([other]) => other >= hex(key) && other < hex(lt));
      same(
        scan(viewOf(store, mode), { gte: key, lt, reverse }),
        reverse ? expected.reverse() : expected,
      );
    } else if (choice < 0.995 && frozen) {
      changelog.push(...store.frozenBatches());
      await store.write({ timestamped, inputs: { in: step } });
      [committed, frozen] = [frozen, undefined];
    } else if (choice < 0.995) {
      heard = [];
      flush(store);
      const changes = [...lastWritten]
        .map((changed) => [
          changed,
          latest.get(changed)?.value ?? null,
          flushed.get(changed)?.value ?? null,
        ])
        .filter(([, value, old]) => value !== null || old !== null);
      same(heard, options.caching ? changes : []);
      store.freeze();
      [frozen, flushed] = [new Map(latest), new Map(latest)];
      lastWritten.clear();
    } else {
      store.rows.discard();
      if (settings.directory && random() < 0.5) await store.close().then(open);
      [latest, flushed, frozen] = [new Map(committed), new Map(committed), undefined];
      lastWritten.clear();
    }
  }

  const restored = await LocalStore.open(settingsOf(options));
  await restored.restore(changelog, { timestamped });
  const view = viewOf(restored, ReadMode.committed);
  expect(committed.size).toBeGreaterThan(50);
  same(scan(view, {}), rowsOf(committed));
  for (const [key, { timestamp }] of committed) {
    expect(view.getTimestamped(Buffer.from(key, 'hex')).timestamp).toBe(timestamp);
  }
  await Promise.all([store.close(), restored.close()]);
  expect(storeAddon().bufferBytes()).toBeLessThanOrEqual(BYTES_BEFORE);
});

test('stays within its share of the budget, and takes back what an idle store caches', async () => {
  const stores = [await LocalStore.open(settingsOf({})), await LocalStore.open(settingsOf({}))];
  const value = Buffer.alloc(100, 7);
  let peak = 0;
  for (const store of stores) {
    for (let index = 0; index < 100_000; index++) {
      store.rows.put(Buffer.from(`key-${index}`), value, at(1));
      if (index % 100 > 0 || !meter.needsCommit()) continue;
      flush(store);
      store.freeze();
      peak = Math.max(peak, storeAddon().bufferBytes());
      await store.write({ timestamped: true });
    }
    for (let index = 0; index < 100_000; index += 2) {
      if (!store.rows.get(Buffer.from(`key-${index}`), at(0))) throw new Error(`Lost row ${index}`);
    }
    flush(store);
    store.freeze();
    await store.write({ timestamped: true });
  }
  expect(peak).toBeGreaterThan(budget.bufferBytes / 2);
  expect(peak).toBeLessThan(budget.bufferBytes * 1.2);
  expect(stores[0].counters().bytes).toBeLessThan(budget.bufferBytes * 0.6);
  await Promise.all(stores.map((store) => store.close()));
});

test('stays within its share when cached rows grow and no key is new', async () => {
  const store = await LocalStore.open(settingsOf({}));
  const keys = Array.from({ length: 300 }, (_, index) => Buffer.from(`key-${index}`));
  for (const key of keys) store.rows.put(key, Buffer.alloc(1), at(1));
  const large = Buffer.alloc(50_000, 7);
  let peak = 0;
  for (const [index, key] of keys.entries()) {
    store.rows.put(key, large, at(2));
    if (index % 10 < 9) continue;
    flush(store);
    store.freeze();
    await store.write({ timestamped: true });
    peak = Math.max(peak, storeAddon().bufferBytes());
  }
  const lost = keys.filter((key) => !store.rows.get(key, at(0))?.equals(large));
  await store.close();
  expect(lost).toEqual([]);
  expect(peak).toBeLessThan(budget.bufferBytes * 1.2);
});

test('stays within its share when large rows follow many small ones that are in use', async () => {
  const store = await LocalStore.open(settingsOf({}));
  for (let index = 0; index < 50_000; index++) {
    const key = Buffer.from(`absent-${index}`);
    store.rows.get(key, at(0));
    store.rows.get(key, at(0));
  }
  let peak = 0;
  for (let index = 0; index < 20; index++) {
    store.rows.put(Buffer.from(`large-${index}`), Buffer.alloc(500_000, 7), at(1));
    flush(store);
    store.freeze();
    await store.write({ timestamped: true });
    peak = Math.max(peak, storeAddon().bufferBytes());
  }
  await store.close();
  expect(peak).toBeLessThan(budget.bufferBytes * 1.2);
});

test('refuses an oversized key at once, and keeps the other writes', async () => {
  const store = await LocalStore.open(settingsOf({}));
  store.rows.put(Buffer.from('a'), Buffer.from('1'), at(1));
  expect(() => store.rows.put(Buffer.alloc(2 ** 20 + 1), Buffer.from('2'), at(1))).toThrow(
    expect.objectContaining({ code: 'TOO_LARGE' }),
  );
  expect([...viewOf(store, ReadMode.latest).all()]).toEqual([[Buffer.from('a'), Buffer.from('1')]]);
  await store.close();
});

test('finishes a write that is under way when the store closes', async () => {
  const settings = settingsOf({ caching: false, directory: temporaryDirectory() });
  const store = await LocalStore.open(settings);
  for (let index = 0; index < 5000; index++)
    store.rows.put(Buffer.from(`${index}`), Buffer.from('v'), at(1));
  store.freeze();
  await Promise.all([store.native.write(undefined, 0, '{"format":1}'), store.close()]);
  const reopened = await LocalStore.open(settings);
  expect([...viewOf(reopened, ReadMode.committed).all()]).toHaveLength(5000);
  await reopened.close();
});
