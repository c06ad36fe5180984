// Every kind of store against a plain list, across commits, discards, reopenings and restores.
const assert = require('node:assert/strict');
const { LocalStore } = require('../../../dist/state/local-store');
const { ReadMode, storeAddon } = require('../../../dist/state/native/addon');
const { seededRandom, temporaryDirectory } = require('../../support');
const { EMPTY, modelOf } = require('./kind-models');
const { MapBytes, at, flush, select, settingsOf } = require('./support');

// Other files' attached stores hold a little until they are collected.
const BYTES_BEFORE = storeAddon().bufferBytes();

const ROUNDS = Number(process.env.STORE_MODEL_ROUNDS ?? 1);
const KEYS = ['', '00', '0000', '00ff', '7337', '733700', '733730', '7337ff', '73370000', 'ff'];
const TICK_MS = 10_000;
const window = { type: 'window', sizeMs: 5, retentionMs: 130_000, duplicates: false };
const KINDS = {
  'key-value': { type: 'key-value' },
  'key-value by timestamp': { type: 'key-value', timeIndex: 'timestamp' },
  'key-value by value': { type: 'key-value', timeIndex: 'value-end' },
  window,
  'window by time': { ...window, timeIndex: true },
  'window with duplicates': { ...window, duplicates: true },
  session: { type: 'session', retentionMs: 90_000 },
  'session by time': { type: 'session', retentionMs: 200_000, timeIndex: true },
  versioned: { type: 'versioned', historyRetentionMs: 150_000 },
};
const cases = Object.keys(KINDS).flatMap((name) =>
  Array.from({ length: 5 * ROUNDS }, (_, seed) => [name, seed]),
);

const bytesOf = (text) => (text === undefined ? text : Buffer.from(text, 'hex'));

class Trial {
  latest = EMPTY;
  committed = EMPTY;
  frozen = undefined;
  changelog = [];
  clock = 0;
  keepFrom = 0;

  constructor(kind, seed) {
    this.kind = kind;
    this.model = modelOf(kind);
    this.random = seededRandom(seed + 1);
    this.isWindowed = kind.type === 'window' || kind.type === 'session';
    const isVersioned = kind.type === 'versioned';
    this.options = {
      kind,
      caching: !isVersioned && !kind.duplicates && seed % 2 === 0,
      timestamped: isVersioned || kind.timeIndex === 'timestamp' || seed % 4 < 2,
    };
    const bytes = new MapBytes();
    const place = [{ directory: temporaryDirectory() }, {}, { byteStore: () => bytes }][seed % 3];
    this.survives = seed % 3 !== 1;
    this.settings = settingsOf({ ...this.options, ...place });
  }

  someTime() {
    const { random, clock } = this;
    const ticks = Math.floor(random() ** 2 * 24) - 1;
    return Math.max(0, clock - ticks * TICK_MS + random.pick([0, 0, 0, 1, -1]));
  }

  someRow(order) {
    const time = this.someTime();
    const start = Math.max(0, time - this.random.pick([0, TICK_MS, 9 * TICK_MS]));
    const [timestamp, valueTime] = [this.someTime(), this.someTime() - TICK_MS];
    const value = Buffer.alloc(12);
    value.writeBigInt64BE(BigInt(valueTime), value.writeInt32BE(order));
    return { key: this.random.pick(KEYS), value, timestamp, valueTime, time, start, order };
  }

  keyOf({ key, time, start }) {
    if (!this.isWindowed) return bytesOf(key);
    return {
      key: bytesOf(key),
      window: { start: this.kind.type === 'window' ? time : start, end: time },
    };
  }

  show({ value, timestamp }) {
    return `${value?.toString('hex')} at ${this.options.timestamped ? timestamp : -1}`;
  }

  put(row) {
    if (this.random() < 0.25) row.value = null;
    this.latest = this.model.put(this.latest, { ...row, isCached: this.store.spec.caching });
    const put = [this.keyOf(row), row.value, at(row.timestamp)];
    if (this.kind.type !== 'versioned') this.store.rows.put(...put);
    else assert.equal(this.store.rows.putNow(...put), this.latest.result);
  }

  checkGet(row, model, mode) {
    if (this.kind.duplicates) return;
    const { rows } = this.store;
    const value = rows.get(this.keyOf(row), at(0), mode);
    assert.equal(
      this.show({ value, timestamp: rows.lastTimestamp }),
      this.show(this.model.get(model, row) ?? { timestamp: -1 }),
    );
  }

  someSelection() {
    const { random, kind } = this;
    const maybe = (value) => (random() < 0.6 ? value : undefined);
    const times = { from: maybe(this.someTime()), to: maybe(this.someTime()) };
    if (kind.type === 'session') times.latestStart = maybe(this.someTime());
    if (kind.type === 'versioned' && random() < 0.7)
      return { ...times, key: random.pick(KEYS), byTime: true };
    if (kind.timeIndex && random() < 0.5) {
      const floor = this.isWindowed ? this.keepFrom : -Infinity;
      return { ...times, from: Math.max(times.from ?? -Infinity, floor), byTime: true };
    }
    const keys =
      random() < 0.5
        ? { key: random.pick(KEYS) }
        : { lower: maybe(random.pick(KEYS)), upper: maybe(random.pick(KEYS)) };
    return { ...times, ...keys, reverse: random() < 0.4 };
  }

  checkSelect(store, selection, model, mode) {
    const hasTime = this.isWindowed || selection.byTime;
    const line = (key, time, row) => `${key} ${hasTime && time} ${this.show(row)}`;
    const [key, lower, upper] = [selection.key, selection.lower, selection.upper].map(bytesOf);
    const pageRows = this.random.pick([1, 2, 32]);
    const found = select(store, { ...selection, key, lower, upper, mode, pageRows }, (scan) =>
      line(scan.key().toString('hex'), scan.time, {
        value: scan.value(),
        timestamp: scan.timestamp,
      }),
    );
    const expected = this.model.select(model, selection).map((row) => line(row.key, row.time, row));
    assert.deepEqual({ selection, rows: found }, { selection, rows: expected });
    assert.equal(store.rows.storeTime(mode), model.now);
    return found.length;
  }

  async advanceCommit() {
    const { store, frozen } = this;
    if (frozen) {
      this.changelog.push(...store.frozenBatches());
      await store.write({ timestamped: this.options.timestamped });
      [this.committed, this.frozen] = [frozen, undefined];
      return;
    }
    if (this.random() < 0.3) this.keepFrom = Math.max(this.keepFrom, this.clock - 300_000);
    store.rows.keepFrom = this.keepFrom;
    flush(store);
    store.freeze();
    this.frozen = this.latest;
  }

  async abort() {
    this.store.rows.discard();
    [this.latest, this.frozen] = [this.committed, undefined];
    const choice = this.random();
    if (choice < 0.3) await this.store.flush();
    if (choice < 0.6) return;
    await this.store.close();
    this.store = await (this.survives ? LocalStore.open(this.settings) : this.restored());
  }

  async restored() {
    const store = await LocalStore.open(settingsOf(this.options));
    for (const batches = [...this.changelog]; batches.length > 0;) {
      const some = batches.splice(0, this.random.pick([1, 5, 100]));
      await store.restore(some, { timestamped: this.options.timestamped }, this.keepFrom);
    }
    return store;
  }
}

test.each(cases)('a store of kind %s equals its model, with seed %i', async (name, seed) => {
  const trial = new Trial(KINDS[name], seed);
  const { random } = trial;
  trial.store = await LocalStore.open(trial.settings);
  let rowsSeen = 0;
  for (let step = 1; step <= 900; step++) {
    if (random() < 0.1) trial.clock += random() < 0.03 ? 100 * TICK_MS : TICK_MS;
    const choice = random();
    const mode = random.pick([ReadMode.task, ReadMode.task, ReadMode.latest, ReadMode.committed]);
    const model = mode === ReadMode.committed ? trial.committed : trial.latest;
    if (choice < 0.5) trial.put(trial.someRow(step));
    else if (choice < 0.65)
      trial.checkGet(random.pick(model.rows.slice(-20)) ?? trial.someRow(0), model, mode);
    else if (choice < 0.9)
      rowsSeen += trial.checkSelect(trial.store, trial.someSelection(), model, mode);
    else if (choice < 0.99) await trial.advanceCommit();
    else await trial.abort();
  }
  expect(rowsSeen).toBeGreaterThan(150);

  const restored = await trial.restored();
  trial.checkSelect(restored, {}, trial.committed, ReadMode.task);
  for (let check = 0; check < 30; check++)
    trial.checkSelect(restored, trial.someSelection(), trial.committed, ReadMode.committed);
  await Promise.all([trial.store.close(), restored.close()]);
  expect(storeAddon().bufferBytes()).toBeLessThanOrEqual(BYTES_BEFORE);
});
