'use strict';
const { RocksDB, WriteBatch } = require('streambed/rocksdb');
const { native } = require('../../../dist/rocksdb/native');
const { seededRandom, temporaryDirectory } = require('../../support');
const { coded, databases, fill, keyOf, keysOf } = require('./helpers');

const open = databases();

function detached() {
  const bytes = new Uint8Array(8);
  new MessageChannel().port1.postMessage(null, [bytes.buffer]);
  return bytes;
}

const READS = {
  get: (from, key) => from.get(key),
  getMany: (from, key) => from.getMany([key]),
  getManyAsync: (from, key) => from.getManyAsync([key]),
  range: (from, key) => from.range({ gte: key }),
};
const WRITES = {
  put: (db, key) => db.put(key, key),
  merge: (db, key) => db.merge(key, key),
  delete: (db, key) => db.delete(key),
  singleDelete: (db, key) => db.singleDelete(key),
  deleteRange: (db, key) => db.deleteRange(key, key),
  write: (db, key) => db.write(new WriteBatch().put('k', key)),
  writeAsync: (db, key) => db.writeAsync(new WriteBatch().delete(key)),
  compactRange: (db, key) => db.compactRange({ lt: key }),
};
const OTHERS = {
  flush: (db) => db.flush(),
  checkpoint: (db) => db.checkpoint(`${temporaryDirectory()}/copy`),
  verifyChecksums: (db) => db.verifyChecksums(),
  snapshot: (db) => db.snapshot(),
  property: (db) => db.property('rocksdb.stats'),
  statistics: (db) => db.statistics(),
  share: (db) => db.share(),
  columnFamily: (db) => db.columnFamily('default'),
  columnFamilies: (db) => db.columnFamilies(),
};

async function expectEach(calls, target, key, code) {
  for (const call of Object.values(calls)) {
    await expect(async () => call(target, key)).rejects.toEqual(coded(code));
  }
}

test('everything that came from a database is closed with it', async () => {
  const db = await open();
  fill(db, 100);
  const [family, snapshot, token] = [db.columnFamily('default'), db.snapshot(), db.share()];
  const attached = RocksDB.attach(token);
  const iterators = [db.range(), db.range(), attached.range()];
  iterators[0].next();
  const closing = db.close();
  for (const settled of [false, true]) {
    if (settled) await closing;
    await expectEach({ ...READS, ...WRITES, ...OTHERS }, db, 'k', 'CLOSED');
    await expectEach({ ...READS, ...WRITES }, family, 'k', 'CLOSED');
    await expectEach(READS, snapshot, 'k', 'CLOSED');
    await expectEach(READS, attached, 'k', 'CLOSED');
    expect(() => RocksDB.attach(token)).toThrow(coded('CLOSED'));
  }
  for (const iterator of iterators) expect(() => iterator.next()).toThrow(coded('CLOSED'));
  snapshot.close();
  await attached.close();
  await db.close();
});

test('an attached view cannot write, and closes only what is its own', async () => {
  const db = await open();
  fill(db, 100);
  const view = RocksDB.attach(db.share());
  await expectEach(WRITES, view, 'k', 'INVALID_STATE');
  const [own, theirs] = [db.range(), view.range(), view.snapshot()];
  await view.close();
  expect([db.statistics().openIterators, db.property('rocksdb.num-snapshots')]).toEqual([1, 0]);
  expect(() => theirs.next()).toThrow(coded('CLOSED'));
  expect([...own]).toHaveLength(100);
  for (const token of [undefined, {}, { ...db.share(), pid: 0 }, { pid: process.pid }]) {
    expect(() => RocksDB.attach(token)).toThrow(coded('INVALID_ARGUMENT'));
  }
});

test('close waits for the work in flight', async () => {
  const db = await open({ wal: false });
  fill(db, 1000);
  const work = Array.from({ length: 20 }, (_, index) => [
    db.writeAsync(new WriteBatch().put(`late ${index}`, '')),
    db.getManyAsync([keyOf(index)]),
  ]);
  await Promise.all([...work.flat(), db.flush(), db.compactRange(), db.close()]);
  expect(keysOf((await open({}, db.directory)).range({ prefix: 'late' }))).toHaveLength(20);
});

test('an iterator can be ended, but not advanced, while it fetches', async () => {
  const db = await open();
  fill(db, 100);
  const iterator = db.range();
  const pending = iterator[Symbol.asyncIterator]().next();
  expect(() => iterator.next()).toThrow(coded('INVALID_STATE'));
  expect(await pending).toEqual({ done: true, value: undefined });
  expect(db.statistics().openIterators).toBe(0);
});

test.each([
  ['null', null],
  ['a number', 1],
  ['an array', [1]],
  ['an ArrayBuffer', new ArrayBuffer(1)],
  ['a Uint16Array', new Uint16Array(1)],
  ['an imitation', Object.create(Buffer.prototype)],
  ['a detached array', detached()],
])('%s is no key or value', async (_name, key) => {
  const db = await open();
  await expectEach({ ...READS, ...WRITES }, db, key, 'INVALID_ARGUMENT');
  expect([...db.range()]).toEqual([]);
});

test.each([undefined, '', 7, 'a\0b'])('%j is no directory', async (directory) => {
  await expect(RocksDB.open(directory)).rejects.toEqual(coded('INVALID_ARGUMENT'));
});

test('a value whose memory is transferred away leaves other values whole', async () => {
  const db = await open();
  db.put('k', 'value');
  const [kept, sent] = [db.get('k'), db.get('k')];
  try {
    new MessageChannel().port1.postMessage(sent, [sent.buffer]);
  } catch (error) {
    expect(error.name).toBe('DataCloneError'); // Later versions of Node refuse, and do not copy.
  }
  expect([kept, db.get('k')].map(String)).toEqual(['value', 'value']);
});

test('the addon itself answers wrong arguments with coded errors', async () => {
  const db = await open({ wal: false });
  fill(db, 10);
  const closed = await open();
  await closed.close();
  const binding = native();
  const random = seededRandom(1);
  const views = [db.handle, db.handle, db.snapshot().handle, closed.handle];
  const values = [
    ...[undefined, null, true, false, 0, 1, 5, -1, NaN, 2 ** 53, {}, [], Symbol('s'), 1n],
    ...[Buffer.alloc(0), Buffer.alloc(9), random.bytes(30), detached(), new Float64Array(1)],
    ...[binding.openCursor(db.handle, Buffer.alloc(0), undefined, false, 5), ...views],
    binding.createCache(1, 0),
  ];
  // These would close the database under test, or change the budget of the process.
  const spared = ['tryClose', 'claimBudget', 'setDefaultBudget'];
  for (const name of Object.keys(binding).filter((key) => !spared.includes(key))) {
    for (let round = 0; round < 200; round++) {
      const rest = Array.from({ length: 4 }, () => random.pick(values));
      try {
        await binding[name](random.pick(round % 2 ? views : values), ...rest);
      } catch (error) {
        expect([name, error.name, error.code === 'INTERNAL']).toEqual([
          name,
          'StreambedError',
          false,
        ]);
      }
    }
  }
  expect(db.get(keyOf(1))).toHaveLength(100);
});
