// A page of committed rows shows one commit, though another thread writes the next meanwhile.
const { Serdes, attachStore } = require('streambed');
const { RocksDB } = require('../../../dist/rocksdb');
const { LocalStore } = require('../../../dist/state/local-store');
const { ReadMode } = require('../../../dist/state/native/addon');
const { AttachedStore, addressOf } = require('../../../dist/state/reads/attached-store');
const { shareStore } = require('../../../dist/state/reads/shared-store');
const { at, select, settingsOf } = require('./support');

const key = Buffer.from('k');
const POSITION = { timestamped: true };
const sessionUntil = (end) => ({ key, window: { start: 0, end } });

// After any commit from the one at `time` on, each read finds exactly one row.
const CASES = [
  {
    kind: { type: 'session', retentionMs: 10 ** 6 },
    write({ rows }, time) {
      rows.put(sessionUntil(time - 1), null, at(0));
      rows.put(sessionUntil(time), key, at(0));
    },
    selection: () => ({ key }),
    readAttached: (view) => [...view.fetch(key)],
  },
  {
    kind: { type: 'versioned', historyRetentionMs: 10 ** 6 },
    write: ({ rows }, time) => rows.put(key, key, at(time)),
    selection: (time) => ({ key, from: time, to: time, byTime: true }),
    readAttached: (view, time) => [...view.versions(key, { from: time, to: time })],
  },
];

describe.each(CASES)('a $kind.type store', ({ kind, write, selection, readAttached }) => {
  let store;
  const commitAt = (time) => {
    write(store, time);
    store.freeze();
    return store.write(POSITION);
  };
  const settings = () => settingsOf({ kind, caching: false });
  afterEach(() => store.close());

  test('in the thread of its task', async () => {
    store = await LocalStore.open(settings());
    await commitAt(1);
    const counts = new Set();
    for (let time = 1; time < 1000; time++) {
      const writing = commitAt(time + 1);
      const read = { ...selection(time), mode: ReadMode.committed };
      for (let turn = 0; turn < 20; turn++) counts.add(select(store, read, () => 0).length);
      await writing;
    }
    expect([...counts]).toEqual([1]);
  });

  test('attached, with a commit just after the read of its time', () => {
    store = LocalStore.openSync(settings());
    commitAt(1);
    const view = attachStore(shareStore([store], 1), { key: Serdes.bytes, value: Serdes.bytes });
    let reader = RocksDB.prototype;
    while (!Object.hasOwn(reader, 'get')) reader = Object.getPrototypeOf(reader);
    const { get } = reader;
    const spy = jest.spyOn(reader, 'get').mockImplementationOnce(function (clockKey) {
      const clock = get.call(this, clockKey);
      commitAt(2);
      return clock;
    });
    const rows = readAttached(view, 1);
    spy.mockRestore();
    expect([rows.length, store.rows.storeTime(ReadMode.committed)]).toEqual([1, 2]);
  });
});

describe('a cache of the rows that another thread writes', () => {
  let store, attached, reads;
  const read = () => attached.rows.get(key, at(0), ReadMode.committed);
  const commit = (value) => {
    store.rows.put(key, value, at(0));
    store.freeze();
    return store.write(POSITION);
  };
  beforeEach(async () => {
    store = await LocalStore.open(settingsOf({ value: Serdes.int, caching: false }));
    attached = new AttachedStore(store.spec, addressOf(store, false), () => undefined, true);
    reads = jest.spyOn(attached.attached, 'get');
  });
  afterEach(() => store.close());

  test('reads a row once, and shows each write as soon as it has ended', async () => {
    expect([read(), read()]).toEqual([undefined, undefined]);
    expect(reads).toHaveBeenCalledTimes(1);
    for (let value = 0; value < 300; value++) {
      const writing = commit(value);
      for (let turn = 0; turn < 100; turn++) read();
      await writing;
      expect(read()).toBe(value);
    }
    reads.mockClear();
    expect([read(), reads.mock.calls.length]).toEqual([299, 0]);
  });

  test('does not outlive the database', async () => {
    await commit(1);
    expect(read()).toBe(1);
    await store.close();
    expect(read).toThrow(expect.objectContaining({ code: 'STORE_NOT_READY' }));
  });
});
