// What the model cannot see: the room that expired rows take, and the bytes of the changelog.
const { BatchWriter, RecordCursor } = require('../../../dist/log/batch');
const { keyOf } = require('../../../dist/state/native/changelog-keys');
const { StorePartition } = require('../../../dist/state/partition/store-partition');
const { LocalStore } = require('../../../dist/state/local-store');
const { systemClock } = require('../../../dist/support/clock');
const { seededRandom, temporaryDirectory } = require('../../support');
const { at, commit, select, settingsOf } = require('./support');

const retentionMs = 120_000;
const WINDOW = { type: 'window', sizeMs: 1, retentionMs, duplicates: false };
const DUPLICATES = { kind: { ...WINDOW, duplicates: true }, caching: false };
const SESSION = { type: 'session', retentionMs };

const stores = [];
afterEach(() => Promise.all(stores.splice(0).map((store) => store.close())));

async function open(options) {
  stores.push(await LocalStore.open(settingsOf(options)));
  return stores.at(-1);
}

const valuesOf = (store, selection = {}) => select(store, selection, (row) => String(row.value()));
const windowed = (key, start, end = start) => ({
  key: Buffer.from(key, 'latin1'),
  window: { start, end },
});

function keysOf([batch]) {
  const keys = [];
  for (const row = new RecordCursor().load(batch); row.next();)
    keys.push(keyOf(row).toString('hex'));
  return keys;
}

test('a store whose time cannot be read gives its files back at once', async () => {
  const settings = settingsOf({ kind: WINDOW, directory: temporaryDirectory() });
  const store = await LocalStore.open(settings);
  store.db.put(Buffer.of(2), 'short');
  await store.close();
  // The collector would also release the files, at a time of its own choosing.
  const reading = jest.spyOn(StorePartition.prototype, 'readExpiryTime');
  try {
    const opening = systemClock.within(10_000, LocalStore.open(settings), 'It hangs');
    await expect(opening).rejects.toMatchObject({ code: 'CORRUPTION' });
  } finally {
    reading.mockRestore();
  }
});

test("logs Java's keys", async () => {
  const [windows, sessions] = [await open(DUPLICATES), await open({ kind: SESSION })];
  const [key, value] = [Buffer.from('ab'), Buffer.from('x')];
  for (const each of [value, null])
    windows.rows.put(windows.rows.windowKey(key, 61_000), each, at(0));
  sessions.rows.put(sessions.rows.windowKey(key, 61_000, 62_000), value, at(0));
  expect([...keysOf(await commit(windows)), ...keysOf(await commit(sessions))]).toEqual([
    '6162000000000000ee4800000001',
    '6162000000000000ee4800000002',
    '6162000000000000f230000000000000ee48',
  ]);
});

test.each([WINDOW, SESSION])('a key of a $type store leaves its neighbours alone', async (kind) => {
  const keys = ['', 's7', 's7\0', 's70', 's7\xff'];
  const store = await open({ kind, directory: temporaryDirectory() });
  const one = { key: Buffer.from('s7') };
  for (const settle of [() => undefined, () => commit(store).then(() => store.flush())]) {
    for (const [index, key] of keys.entries())
      store.rows.put(windowed(key, 0x3030), Buffer.from(`${index}`), at(0));
    await settle();
    expect(valuesOf(store, one)).toEqual(['1']);
    for (const key of select(store, one, (row) => row.row.readKey(store.rows.keyCodec)))
      store.rows.put(key, null, at(0));
    await settle();
    expect(valuesOf(store)).toEqual(['0', '2', '3', '4']);
  }
});

test('a duplicate overwrites nothing, even once the sequence numbers have come round', async () => {
  const store = await open(DUPLICATES);
  const raw = { write: (writer, bytes) => (writer.writeBytes(bytes), true) };
  const batch = new BatchWriter();
  for (const sequence of ['00000000', '00000001', '7fffffff'])
    batch.append(
      raw,
      Buffer.from(`610000000000000005${sequence}`, 'hex'),
      raw,
      Buffer.from('old'),
      at(0),
    );
  await store.restore([batch.written()], { timestamped: true });
  store.rows.put(windowed('a', 5), Buffer.from('new'), at(0));
  expect(keysOf(await commit(store))).toEqual(['61000000000000000500000002']);
  expect(valuesOf(store)).toEqual(['old', 'old', 'new', 'old']);
});

test.each([true, false])(
  'a row that came and went moves the time for good, with caching %s',
  async (caching) => {
    const [live, copy] = [await open({ kind: WINDOW, caching }), await open({ kind: WINDOW })];
    const copyCommit = async () => copy.restore(await commit(live), { timestamped: true });
    live.rows.put(windowed('a', 5), Buffer.from('deleted'), at(0));
    await copyCommit();
    for (const value of [Buffer.of(1), null]) live.rows.put(windowed('b', 10 ** 9), value, at(0));
    live.rows.put(windowed('a', 5), null, at(0));
    await copyCommit();
    for (const store of [live, copy])
      expect([store.rows.storeTime(), valuesOf(store)]).toEqual([10 ** 9, []]);
  },
);

test('a cached delete of a row that never was is not logged, and moves no time', async () => {
  const store = await open({ kind: WINDOW, caching: true });
  store.rows.put(windowed('a', 5), Buffer.from('kept'), at(0));
  await commit(store);
  store.rows.put(windowed('b', 10 ** 9), null, at(0));
  expect(await commit(store)).toEqual([]);
  expect([store.rows.storeTime(), valuesOf(store)]).toEqual([5, ['kept']]);
});

test('a time index keeps expired rows until keepFrom passes them', async () => {
  const store = await open({ kind: { ...WINDOW, timeIndex: true } });
  for (const time of [5, 10 ** 9])
    store.rows.put(windowed('a', time), Buffer.from(`${time}`), at(0));
  await commit(store);
  expect(valuesOf(store, { byTime: true })).toEqual(['5', '1000000000']);
  store.rows.keepFrom = 10 ** 9;
  await commit(store);
  expect(valuesOf(store, { byTime: true })).toEqual(['1000000000']);
  expect([...store.db.range()]).toHaveLength(['row', 'index entry', 'clock'].length);
});

test.each([
  ['window', { kind: WINDOW }, true],
  ['indexed window', { kind: { ...WINDOW, timeIndex: true } }, false],
  ['session', { kind: SESSION }, false],
  [
    'versioned',
    { kind: { type: 'versioned', historyRetentionMs: retentionMs }, caching: false },
    true,
  ],
])('a %s store frees the room of expired rows, live and as a copy', async (_, options, onDisk) => {
  const random = seededRandom(1);
  const place = () => ({ ...options, directory: onDisk ? temporaryDirectory() : undefined });
  const both = [await open(place()), await open(place())];
  const [live, copy] = both;
  const sizesAfter = async (from, count) => {
    for (let time = from; time < from + count; time++) {
      const key = options.kind.type === 'versioned' ? Buffer.from('k') : windowed('k', time);
      live.rows.put(key, random.bytes(1000), at(time));
    }
    live.rows.keepFrom = from;
    await copy.restore(await commit(live), { timestamped: true }, from);
    for (const store of both) await store.db.flush().then(() => store.flush());
    return both.map(({ db }) => db.property('rocksdb.live-sst-files-size'));
  };
  expect(Math.min(...(await sizesAfter(0, 500)))).toBeGreaterThan(400_000);
  expect(Math.max(...(await sizesAfter(10 ** 9, 1)))).toBeLessThan(20_000);
  expect(live.counters().bytes).toBeLessThan(50_000);
});

test.each([WINDOW, SESSION, { type: 'versioned', historyRetentionMs: retentionMs }])(
  'a read of a $type store whose expiry is held back skips the empty segments',
  async (kind) => {
    const store = await open({ kind, caching: false });
    const isVersioned = kind.type === 'versioned';
    const key = Buffer.from('k');
    const times = [5, 10 ** 12, 10 ** 12 + 60_000, 10 ** 15];
    store.rows.limitTime(-1);
    for (const time of times) {
      await commit(store);
      store.rows.put(isVersioned ? key : windowed('k', time), Buffer.from(`${time}`), at(time));
    }
    const expected = times.map(String);
    expect(valuesOf(store, { key, byTime: isVersioned })).toEqual(expected);
    if (isVersioned) return;
    expect(valuesOf(store, { pageRows: 1 })).toEqual(expected);
    expect(valuesOf(store, { key, reverse: true })).toEqual(expected.reverse());
  },
);
