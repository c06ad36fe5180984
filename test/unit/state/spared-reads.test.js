// A store answers from memory when it knows that it can. Eviction must take that knowledge away.
const assert = require('node:assert/strict');
const { Serdes } = require('streambed');
const { BatchWriter, PREFIX_SIZE, RecordCursor } = require('../../../dist/log/batch');
const { acquireMemoryBudget } = require('../../../dist/rocksdb/memory');
const { codecFor } = require('../../../dist/serdes/codec');
const { LocalStore } = require('../../../dist/state/local-store');
const { ReadMode, storeAddon } = require('../../../dist/state/native/addon');
const { seededRandom, temporaryDirectory } = require('../../support');
const { at, commit, flush, meter, select, settingsOf } = require('./support');

const RAW = codecFor(Serdes.bytes, 't', false);
const WINDOW = { type: 'window', sizeMs: 5, retentionMs: 6000, duplicates: false };
const SEEDS = [1, 2];

let budget;
beforeAll(() => (budget = acquireMemoryBudget(16 << 20)));
afterAll(() => budget.release());

function freeze(store) {
  flush(store);
  store.freeze();
}

/** Takes a commit's two halves at random, so that steps also run beside a frozen generation. */
async function exercise(seed, options, steps, step) {
  const random = seededRandom(seed);
  const settings = settingsOf({ ...options, directory: temporaryDirectory() });
  let store = await LocalStore.open(settings);
  let isFrozen = false;
  let peak = 0;
  for (let index = 0; index < steps; index++) {
    step(store, random, index);
    peak = Math.max(peak, storeAddon().bufferBytes());
    if (random() > 0.02 && !meter.needsCommit()) continue;
    if (isFrozen) await store.write({ timestamped: true });
    else freeze(store);
    isFrozen = !isFrozen;
    if (isFrozen || random() > 0.02) continue;
    await commit(store);
    await store.close();
    store = await LocalStore.open(settings);
  }
  await store.close();
  expect(peak / budget.bufferBytes).toBeGreaterThan(0.9);
  expect(peak / budget.bufferBytes).toBeLessThan(1.3);
}

const valueOf = (random, index) =>
  Buffer.alloc(random() < 0.01 ? 40_000 : random.pick([8, 8, 3000, 9000]), `${index};`);
const shown = (value) => value && `${value.length} ${value.toString('latin1', 0, 8)}`;
const windowed = (key, start) => ({ key: Buffer.from(key), window: { start, end: start } });

test.each(SEEDS)("a join's store finds each key's rows, with seed %i", async (seed) => {
  const rows = [];
  let seen = 0;
  const options = { kind: { ...WINDOW, duplicates: true }, caching: false };
  await exercise(seed, options, 9000, (store, random, index) => {
    const someKey = () => random.pick(['hot', '', `${random.int(300)}`]);
    const row = { key: someKey(), time: Math.max(0, index - random.pick([0, 0, 1, 40, 900])) };
    const value = valueOf(random, index);
    store.rows.put(windowed(row.key, row.time), value, at(row.time));
    rows.push({ ...row, value: shown(value) });
    if (random() < 0.7) return;

    const key = someKey();
    const from = index - random.pick([0, 10, 10, 100, 100, 1200, 3000]);
    const to = from + random.pick([0, 50, 200]);
    const reverse = random() < 0.02;
    const expected = rows
      .filter((each) => each.key === key && each.time >= from && each.time <= to)
      .sort((a, b) => a.time - b.time)
      .map((each) => each.value);
    const mode = random.pick([ReadMode.task, ReadMode.latest]);
    const selection = { key: Buffer.from(key), from, to, reverse, mode, pageRows: 7 };
    const found = select(store, selection, (scan) => shown(scan.value()));
    assert.deepEqual(reverse ? found.reverse() : found, expected);
    seen += found.length;
  });
  expect(seen).toBeGreaterThan(10_000);
});

test.each(SEEDS)('a window store finds each window, with seed %i', async (seed) => {
  const model = new Map();
  await exercise(seed, { kind: WINDOW, caching: seed > 1 }, 9000, (store, random, index) => {
    const start = Math.max(0, Math.floor(index / 500) - random.pick([0, 0, 0, 1, 7])) * 500;
    const key = `${random.int(600)}`;
    const id = `${key} ${start}`;
    assert.equal(shown(store.rows.get(windowed(key, start), at(0))), model.get(id));
    const value = random() < 0.05 ? undefined : valueOf(random, index);
    store.rows.put(windowed(key, start), value ?? null, at(start));
    model.set(id, shown(value));
  });
});

test.each(SEEDS)("a session store finds each key's sessions, with seed %i", async (seed) => {
  const model = new Map();
  let seen = 0;
  const options = { kind: { type: 'session', retentionMs: 100_000 }, caching: seed > 1 };
  await exercise(seed, options, 9000, (store, random, index) => {
    const now = index * 40;
    const someTime = () => Math.max(0, now - random.pick([0, 0, 40, 2000, random.int(90_000)]));
    const someKey = () => random.pick(['hot', `${random.int(20)}`, `${random.int(2000)}`]);
    const put = (key, window, value) =>
      store.rows.put({ key: Buffer.from(key), window }, value, at(window.end));

    const key = someKey();
    const [from, end] = [someTime(), someTime()];
    const to = random.pick([Infinity, from + 3000]);
    const sessions = model.get(key) ?? [];
    const expected = sessions
      .filter((each) => each.end >= from && each.end <= to)
      .sort((a, b) => a.end - b.end || a.start - b.start);
    const found = select(store, { key: Buffer.from(key), from, to, pageRows: 3 }, (scan) => ({
      start: scan.start,
      end: scan.end,
      value: shown(scan.value()),
    }));
    assert.deepEqual(found, expected);
    seen += found.length;

    const merged = random() < 0.5 ? random.pick(expected) : undefined;
    if (merged) put(key, merged, null);
    const start = Math.max(0, end - random.int(3));
    const value = valueOf(random, index);
    put(key, { start, end }, value);
    const kept = sessions.filter(
      (each) => each !== merged && (each.start !== start || each.end !== end),
    );
    model.set(key, [...kept, { start, end, value: shown(value) }]);
  });
  expect(seen).toBeGreaterThan(10_000);
});

test.each(SEEDS)('a committed read shows the last write, with seed %i', async (seed) => {
  const random = seededRandom(seed);
  const store = await LocalStore.open(settingsOf({ caching: seed > 1 }));
  const model = new Map();
  const someKey = () => `${random.int(random.pick([20, 4000, 4000]))}`;
  const read = (key) => shown(store.rows.get(Buffer.from(key), at(0), ReadMode.committed));
  let peak = 0;
  for (let round = 0; round < 80; round++) {
    const isRestore = round % 2 === 1;
    const changelog = new BatchWriter();
    const changes = new Map();
    for (let count = random.pick([1, 30, 300]); count > 0; count--) {
      const key = someKey();
      const value = random() < 0.1 ? null : valueOf(random, round);
      if (isRestore) changelog.append(RAW, Buffer.from(key), RAW, value, at(1));
      else store.rows.put(Buffer.from(key), value, at(1));
      changes.set(key, shown(value) ?? undefined);
    }
    for (const key of changes.keys()) assert.equal(read(key), model.get(key));
    if (!isRestore) freeze(store);
    const position = { timestamped: true };
    const writing = isRestore
      ? store.restore([changelog.written()], position)
      : store.write(position);
    for (const [key, value] of changes) assert.ok([model.get(key), value].includes(read(key)));
    await writing;
    for (const [key, value] of changes) model.set(key, value);
    for (const key of [...changes.keys(), ...Array.from({ length: 200 }, someKey)])
      assert.equal(read(key), model.get(key));
    peak = Math.max(peak, storeAddon().bufferBytes());
  }
  await store.close();
  expect(peak / budget.bufferBytes).toBeGreaterThan(0.9);
  expect(peak / budget.bufferBytes).toBeLessThan(1.3);
});

test('a write of many rows leaves none of them stale among few committed ones', async () => {
  const store = await LocalStore.open(settingsOf({ key: Serdes.int, value: Serdes.int }));
  expect(store.rows.get(99, at(0), ReadMode.committed)).toBeUndefined();
  for (let key = 0; key < 100; key++) store.rows.put(key, key, at(1));
  await commit(store);
  expect(store.rows.get(99, at(0), ReadMode.committed)).toBe(99);
  await store.close();
});

test.each(SEEDS)(
  "reading ahead of a batch's keys changes no result, with seed %i",
  async (seed) => {
    const model = new Map();
    const record = new RecordCursor();
    await exercise(seed, { caching: seed > 1 }, 9000, (store, random, index) => {
      if (!record.next()) {
        const writer = new BatchWriter();
        for (let count = 1 + random.int(900); count > 0; count--) {
          const key = random() < 0.02 ? null : Buffer.from(`${random.int(4000)}`);
          writer.append(RAW, key, RAW, null, at(1));
        }
        record.load(writer.written()).next();
      }
      if (record.keyLength < 0) return;
      const key = record.bytes.subarray(record.valueStart - record.keyLength, record.valueStart);
      assert.equal(shown(store.rows.get(key, record)), model.get(`${key}`));
      const changed = random() < 0.7 ? key : Buffer.from(`${random.int(4000)}`);
      const value = random() < 0.1 ? undefined : valueOf(random, index);
      store.rows.put(changed, value ?? null, at(1));
      model.set(`${changed}`, shown(value));
    });
  },
);

test.each([1, 3])('a store reads ahead in the %i windows of each record', async (count) => {
  const model = new Map();
  const record = new RecordCursor();
  const tickers = new Map();
  const options = { kind: WINDOW, caching: count > 1 };
  await exercise(count, options, 9000 / count, (store, random, index) => {
    if (!record.next()) {
      const writer = new BatchWriter();
      for (let offset = index; offset < index + 900; offset++) {
        const cause = Object.assign(at(1), { offset });
        writer.append(RAW, Buffer.from(`${random.int(3000 / count)}`), RAW, null, cause);
      }
      record.load(writer.written()).next();
    }
    const key = record.bytes.toString('latin1', record.start + PREFIX_SIZE, record.valueStart);
    const first = Math.floor((index * count) / 4000) * 2500;
    for (let start = first; start < first + count; start++) {
      const id = `${key} ${start}`;
      assert.equal(shown(store.rows.get(windowed(key, start), record)), model.get(id));
      const value = random() < 0.1 ? undefined : valueOf(random, index);
      store.rows.put(windowed(key, start), value ?? null, at(start));
      model.set(id, shown(value));
    }
    if (index % 50 === 0) tickers.set(store, store.db.statistics().tickers);
  });
  const totalOf = (name) => [...tickers.values()].reduce((sum, each) => sum + each[name], 0);
  expect(totalOf('rocksdb.number.multiget.keys.read')).toBeGreaterThan(1000);
});
