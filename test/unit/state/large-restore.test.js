// A restore's large writes go into RocksDB as table files, past the memtable.
const assert = require('node:assert/strict');
const fs = require('node:fs');
const path = require('node:path');
const { Serdes } = require('streambed');
const { BatchWriter } = require('../../../dist/log/batch');
const { codecFor } = require('../../../dist/serdes/codec');
const { LocalStore } = require('../../../dist/state/local-store');
const { ReadMode } = require('../../../dist/state/native/addon');
const { eventually, seededRandom, temporaryDirectory } = require('../../support');
const { at, commit, select, settingsOf } = require('./support');

const RAW = codecFor(Serdes.bytes, 't', false);
const positionAt = (offset) => ({
  timestamped: true,
  changelog: { topic: 't', topicId: 'id', offset, currentAtMs: 1 },
});

/** Random puts and deletes, applied to `model` too. Keys share prefixes of many lengths. */
function changes(random, model, count) {
  const writer = new BatchWriter();
  for (let index = 0; index < count; index++) {
    const prefix = random.pick(['', 'k', 'customer-', `${'\0'.repeat(random.int(50))}`]);
    const key = prefix + random.pick(['', '\xff', `${random.int(5000)}`, `${random.int(5000)}`]);
    const value = random() < 0.1 ? null : `${random()}`.padEnd(300, '.');
    writer.append(RAW, Buffer.from(key, 'latin1'), RAW, value && Buffer.from(value), at(1));
    if (value) model.set(key, value);
    else model.delete(key);
  }
  return [writer.written()];
}

const rowsOf = (store, selection = {}) =>
  select(store, { mode: ReadMode.committed, ...selection }, (scan) => [
    scan.key().toString('latin1'),
    scan.value().toString(),
  ]);
const sorted = (model) => [...model].sort(([a], [b]) => (a < b ? -1 : 1));
const property = (store, name) => Number(store.db.property(`rocksdb.${name}`));
const setter = (change) => ({ setConfig: (_name, options) => change(options) });

test.each([
  ['in memory', undefined, () => undefined],
  ['by default', temporaryDirectory, () => undefined],
  ['with universal compaction', temporaryDirectory, (to) => (to.compactionStyle = 'universal')],
  ['with compression', temporaryDirectory, (to) => (to.compression = 'zstd')],
])('large and small writes in turn equal a map, %s', async (_name, directory, change) => {
  const [random, model] = [seededRandom(1), new Map()];
  const settings = { ...settingsOf({ directory: directory?.() }), setter: setter(change) };
  let store = await LocalStore.open(settings);
  for (const [offset, count] of [12_000, 50, 12_000, 12_000, 300, 12_000].entries()) {
    await store.restore(changes(random, model, count), positionAt(offset));
    expect(property(store, 'num-entries-active-mem-table') > 0).toBe(count < 1000);
    assert.deepEqual(rowsOf(store), sorted(model));
  }
  if (directory) {
    await store.close();
    store = await LocalStore.open(settings);
    expect(store.checkpoint).toMatchObject(positionAt(5));
  }
  for (const [key, value] of model)
    assert.equal(store.rows.get(Buffer.from(key, 'latin1'), at(0)).toString(), value);
  await store.close();
});

test('after a crash the rows are those of the checkpoint, and leftovers do no harm', async () => {
  const [random, model] = [seededRandom(2), new Map()];
  const [directory, crashed] = [temporaryDirectory(), temporaryDirectory()];
  const store = await LocalStore.open(settingsOf({ directory }));
  await store.restore(changes(random, model, 100), positionAt(1));
  await store.restore(changes(random, model, 12_000), positionAt(2));
  await store.restore(changes(random, new Map(), 100), positionAt(3));
  const names = fs.readdirSync(directory).filter((name) => name !== 'LOCK');
  for (const name of names) fs.copyFileSync(path.join(directory, name), path.join(crashed, name));
  await store.close();
  // As if the crash had come between RocksDB's link and our unlink.
  const sizeOf = (name) => fs.statSync(path.join(crashed, name)).size;
  const [largest] = names.sort((a, b) => sizeOf(b) - sizeOf(a));
  // On Windows it makes a copy.
  const leave = process.platform === 'win32' ? fs.copyFileSync : fs.linkSync;
  leave(path.join(crashed, largest), path.join(crashed, 'incoming-0'));

  const reopened = await LocalStore.open(settingsOf({ directory: crashed }));
  expect(reopened.checkpoint).toMatchObject(positionAt(2));
  await reopened.restore(changes(random, model, 12_000), positionAt(3));
  assert.deepEqual(rowsOf(reopened), sorted(model));
  await reopened.close();
  expect(fs.readdirSync(crashed).filter((name) => name.startsWith('incoming'))).toEqual([]);
});

test('compaction waits for the last write, and files stay few until then', async () => {
  const [random, model] = [seededRandom(3), new Map()];
  const store = await LocalStore.open(settingsOf({ directory: temporaryDirectory() }));
  const counts = [];
  for (let offset = 0; offset < 24; offset++) {
    await store.restore(changes(random, model, 12_000), positionAt(offset), 0, Infinity, true);
    counts.push(property(store, 'num-files-at-level0'));
  }
  expect(Math.max(...counts)).toBe(19);
  await store.restore([], positionAt(24));
  await eventually(() => property(store, 'num-files-at-level0') < 4);
  assert.deepEqual(rowsOf(store), sorted(model));
  await store.close();
});

test('where no table file can be made, ordinary writes take over', async () => {
  const [random, model, directory] = [seededRandom(5), new Map(), temporaryDirectory()];
  const store = await LocalStore.open(settingsOf({ directory }));
  fs.mkdirSync(path.join(directory, 'incoming-0'));
  await store.restore(changes(random, model, 12_000), positionAt(1));
  expect(property(store, 'num-entries-active-mem-table')).toBeGreaterThan(0);
  assert.deepEqual(rowsOf(store), sorted(model));
  await store.close();
});

const window = { type: 'window', sizeMs: 5, retentionMs: 200_000, duplicates: false };

test.each([
  ['key-value by timestamp', { type: 'key-value', timeIndex: 'timestamp' }],
  ['window', window],
  ['window by time', { ...window, timeIndex: true }],
  ['window with duplicates', { ...window, duplicates: true }],
  ['session', { type: 'session', retentionMs: 200_000 }],
  ['versioned', { type: 'versioned', historyRetentionMs: 200_000 }],
])('a store of kind %s is restored as it was written', async (_name, kind) => {
  const random = seededRandom(4);
  const settings = () => settingsOf({ kind, caching: false, directory: temporaryDirectory() });
  const [live, restored] = [await LocalStore.open(settings()), await LocalStore.open(settings())];
  const isWindowed = kind.type === 'window' || kind.type === 'session';
  const skippedMemtable = [];
  for (const start of [0, 1000, 400_000, 401_000]) {
    for (let time = start; time < start + 1000; time++) {
      const key = Buffer.from(`key ${random.int(5000)}`);
      const value = Buffer.alloc(2000, `${time}`);
      live.rows.put(
        isWindowed ? { key, window: { start: time, end: time } } : key,
        value,
        at(time),
      );
    }
    await restored.restore(await commit(live), positionAt(start));
    skippedMemtable.push(property(restored, 'num-entries-active-mem-table') === 0);
    assert.deepEqual(rowsOf(restored), rowsOf(live));
    expect(restored.rows.storeTime(ReadMode.task)).toBe(live.rows.storeTime(ReadMode.task));
  }
  // The third drops segments, unless a time index keeps them, and that takes an ordinary write.
  expect(skippedMemtable).toEqual([true, true, Boolean(kind.timeIndex), true]);
  await Promise.all([live.close(), restored.close()]);
});
