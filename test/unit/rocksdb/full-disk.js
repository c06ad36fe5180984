// Usage: node full-disk.js NAME DIRECTORY, with test/native/full_disk.c preloaded.
'use strict';
const assert = require('node:assert/strict');
const fs = require('node:fs');
const { RocksDB, WriteBatch } = require('streambed/rocksdb');
const { eventually } = require('../../support');

const [name, directory] = process.argv.slice(2);
const FULL = { code: 'DISK_FULL' };

const fillDisk = () => fs.mkdirSync(process.env.FULL_DISK_MARKER);
const makeRoom = () => fs.rmdirSync(process.env.FULL_DISK_MARKER);
const open = (options) => RocksDB.open(directory, { columnFamilies: ['meta'], ...options });
const change = (key) => new WriteBatch().put(key, Buffer.alloc(99)).put('last', key, 'meta');
const writeOnceResumed = (db, key) =>
  eventually(() => db.write(change(key)), { timeoutMs: 30_000 });

/** Has "1" on disk, and "2" in memory. */
async function stoppedByFlush() {
  const db = await open({ wal: false });
  db.write(change('1'));
  await db.flush();
  db.write(change('2'));
  fillDisk();
  await assert.rejects(db.flush(), FULL);
  assert.throws(() => db.write(change('refused')), FULL);
  assert.equal([...db.range()].length, 2);
  return db;
}

async function crashAfterLogFailure(prepare) {
  const db = await open({ wal: 'sync' });
  db.write(change('1'));
  await prepare(db);
  fillDisk();
  assert.throws(() => db.write(change('refused')), FULL);
  makeRoom();
  await writeOnceResumed(db, '2');
  process.kill(process.pid, 'SIGKILL');
}

const scenarios = {
  async resumeUnasked() {
    const db = await stoppedByFlush();
    await assert.rejects(db.flush(), FULL);
    makeRoom();
    await writeOnceResumed(db, '3');
    await db.close();
  },

  async closeWithRoom() {
    const db = await stoppedByFlush();
    makeRoom();
    await db.close();
  },

  async closeWithoutRoom() {
    await assert.rejects((await stoppedByFlush()).close(), FULL);
  },

  async exitWithoutRoom() {
    await stoppedByFlush();
    process.exit(0);
  },

  failLog: () => crashAfterLogFailure(() => undefined),
  failEmptyLog: () => crashAfterLogFailure((db) => db.flush()),

  async failCompaction() {
    const db = await open({ wal: false });
    db.write(change('1'));
    await db.flush();
    fillDisk();
    await assert.rejects(db.compactRange(), FULL);
    makeRoom();
    await writeOnceResumed(db, '2');
    await db.close();
  },

  async failOpen() {
    fillDisk();
    await assert.rejects(open(), FULL);
    makeRoom();
    const db = await open();
    db.write(change('1'));
    await db.close();
    fillDisk();
    await assert.rejects(open(), FULL);
  },
};

scenarios[name]();
