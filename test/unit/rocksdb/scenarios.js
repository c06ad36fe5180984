// Usage: node --expose-gc scenarios.js NAME DIRECTORY. What could crash, hang or end a process.
'use strict';
const assert = require('node:assert/strict');
const { execFileSync } = require('node:child_process');
const { pbkdf2 } = require('node:crypto');
const { once } = require('node:events');
const fs = require('node:fs');
const path = require('node:path');
const { setImmediate: turn } = require('node:timers/promises');
const { Worker, isMainThread, parentPort, workerData } = require('node:worker_threads');
const { RocksDB, WriteBatch, WriteBufferManager } = require('streambed/rocksdb');
const { lockFile } = require('../../../dist/rocksdb/lock');
const { openStoreDatabase } = require('../../../dist/rocksdb/store-database');
const { eventually } = require('../../support');
const { MIB, fill, keyOf } = require('./helpers');

function inWorker(name, argument) {
  return new Worker(__filename, { workerData: [name, argument] });
}

/** A database with 2,000 keys that are not yet on disk, and one of everything open. */
async function busyDatabase(directory) {
  const db = await RocksDB.open(directory, { wal: false });
  fill(db, 1000);
  await db.flush();
  fill(db, 1000, { from: 1000 });
  globalThis.kept = [db, db.snapshot(), db.range(), RocksDB.attach(db.share()).range()];
  globalThis.kept[2].next();
  return db;
}

function startWork(db) {
  return [db.compactRange(), db.getManyAsync(['k']), db.range()[Symbol.asyncIterator]().next()];
}

/** Each batch replaces the one key of `last`, and adds one to `default`. */
function writeStep(db, step) {
  db.write(new WriteBatch().put(keyOf(step), '').put('step', String(step), 'last'));
}

function checkSteps(reader) {
  const last = Number(reader.columnFamily('last').get('step'));
  assert.equal([...reader.range()].length, last + 1);
  return last;
}

const scenarios = {
  endWithHandlesOpen: busyDatabase,

  async exitWithWorkInFlight(directory) {
    startWork(await busyDatabase(directory));
    process.exit(0);
  },

  async exitWhileCloseWaits(directory) {
    const db = await busyDatabase(directory);
    // With libuv's pool busy, the read is still in flight when the close looks.
    for (let thread = 0; thread < 4; thread++) pbkdf2('', '', 100_000, 8, 'sha256', () => {});
    db.getManyAsync(['k']);
    db.close();
    process.exit(0);
  },

  async exitDuringCompactions(directory) {
    const db = await RocksDB.open(directory, { wal: false, writeBufferSize: 64 * 1024 });
    for (let round = 0; round < 20; round++) fill(db, 2000);
    process.exit(0);
  },

  async endWorkerWithHandlesOpen(directory) {
    await once(inWorker('endWithHandlesOpen', directory), 'exit');
    await (await RocksDB.open(directory)).close();
  },

  async workForEver(directory) {
    const db = await busyDatabase(directory);
    for (;;) {
      const work = startWork(db);
      parentPort.postMessage('working');
      await Promise.all(work);
    }
  },

  async terminateWorkers(directory) {
    for (let round = 0; round < 3; round++) {
      const worker = inWorker('workForEver', directory);
      await once(worker, 'message');
      await worker.terminate();
    }
  },

  async exitBesideWorker(directory) {
    await once(inWorker('workForEver', directory), 'message');
    process.exit(0);
  },

  async collectEverything(directory) {
    const db = await busyDatabase(directory);
    for (let count = 0; count < 100; count++) db.snapshot().range().next();
    await eventually(() => {
      globalThis.gc();
      return db.statistics().openIterators === 2 && db.property('rocksdb.num-snapshots') === 1;
    });
    await db.close();
    RocksDB.openSync(directory).range().next();
    await eventually(() => {
      globalThis.gc();
      return RocksDB.openSync(directory).close();
    });
  },

  async endDuringLongScans(directory) {
    const startScan = (db) => {
      const iterator = db.range();
      for (let count = 0; count < 400; count++) iterator.next();
    };
    await (await busyDatabase(directory)).close();
    for (let round = 0; ; round++) {
      const db = await RocksDB.open(directory);
      startScan(db);
      if (round === 20) process.exit(0);
      await db.close();
    }
  },

  /** The lowest free file descriptors would climb if any were left open. */
  async reopenOften(directory) {
    const freeDescriptors = () => {
      const descriptors = Array.from({ length: 32 }, () => fs.openSync(__filename));
      for (const descriptor of descriptors) fs.closeSync(descriptor);
      return descriptors;
    };
    await (await busyDatabase(directory)).close();
    const before = freeDescriptors();
    for (let round = 0; round < 20; round++) {
      const db = await busyDatabase(directory);
      await assert.rejects(RocksDB.open(directory), { code: 'STATE_LOCKED' });
      await db.close();
    }
    assert.deepEqual(freeDescriptors(), before);
  },

  async closeUnderReaders(directory) {
    await (await busyDatabase(directory)).close();
    for (let round = 0; round < 25; round++) {
      const db = await RocksDB.open(directory);
      const iterators = Array.from({ length: 40 }, (_, index) =>
        db.range({ gte: Buffer.from(keyOf(index)), lt: Buffer.from(keyOf(index + 100)) }),
      );
      globalThis.gc();
      const reads = iterators.map(async (iterator, index) => {
        try {
          for await (const [key] of iterator) assert.equal(String(key), keyOf(index++));
        } catch (error) {
          assert.equal(error.code, 'CLOSED');
        }
      });
      for (let turns = round % 4; turns > 0; turns--) await turn();
      await Promise.all([db.close(), ...reads]);
    }
  },

  readUntilClosed(token) {
    const db = RocksDB.attach(token);
    try {
      for (;;) {
        const snapshot = db.snapshot();
        parentPort.postMessage(checkSteps(snapshot));
        db.range();
      }
    } catch (error) {
      assert.equal(error.code, 'CLOSED');
    }
  },

  async shareWithWorkers(directory) {
    const db = await RocksDB.open(directory, { wal: false, columnFamilies: ['last'] });
    let step = 0;
    writeStep(db, step);
    const workers = [0, 1].map(() => inWorker('readUntilClosed', db.share()));
    const exits = workers.map((worker) => once(worker, 'exit'));
    const seen = workers.map(() => new Set());
    workers.forEach((worker, at) => worker.on('message', (last) => seen[at].add(last)));
    while (seen.some(({ size }) => size < 20)) {
      writeStep(db, ++step);
      await (step % 10 === 0 ? db.flush() : once(workers[0], 'message'));
    }
    await workers[1].terminate();
    await db.close();
    assert.deepEqual(await exits[0], [0]);
  },

  /** Replaces a few files at each request, so that a reader races it and still has to win. */
  async writeOnRequest(directory) {
    const db = await RocksDB.open(directory, { columnFamilies: ['last'] });
    let step = 0;
    writeStep(db, step);
    console.log('ready');
    const requests = process.stdin[Symbol.asyncIterator]();
    while (!(await requests.next()).done) {
      for (let left = 12; left > 0; left--) {
        writeStep(db, ++step);
        if (left % 3 === 0) await db.flush();
      }
    }
  },

  async killStore(directory) {
    const { db } = await openStoreDatabase({ directory, storeName: 's', config: {} });
    const change = (key) => new WriteBatch().put(key, '').put('last', key, 'streambed');
    db.write(change('flushed'));
    await db.flush();
    db.write(change('synced'), { sync: true });
    db.write(change('unlogged'));
    process.kill(process.pid, 'SIGKILL');
  },

  holdLock(directory) {
    lockFile(path.join(directory, 'lock'));
    globalThis.gc();
    setTimeout(() => console.log('ready'), 10);
    process.stdin.resume();
  },

  async crowdedManager(directory) {
    const limit = 8 * MIB;
    const writeBufferManager = new WriteBufferManager(limit);
    const options = { wal: false, writeBufferManager, disableAutoCompactions: true };
    const stores = [];
    for (let index = 0; index < 64; index++) {
      stores.push(await RocksDB.open(path.join(directory, String(index)), options));
      fill(stores[index], 100, { valueBytes: 1000 });
    }
    let peak = 0;
    const batches = 800;
    for (let batch = 0; batch < batches; batch++) {
      fill(stores[0], 64, { from: batch * 64, valueBytes: 1024 });
      peak = Math.max(peak, writeBufferManager.usageBytes);
    }
    await stores[0].flush();
    const flushes = stores[0].statistics().histograms['rocksdb.db.flush.micros'].count;
    console.log(JSON.stringify({ limit, peak, written: batches * 64 * 1024, flushes }));
  },

  /** A limit on the size of files is a failure that RocksDB cannot resume from. */
  async outgrowFileLimit(directory) {
    const limitFiles = (size) =>
      execFileSync('prlimit', [`--pid=${process.pid}`, `--fsize=${size}:`]);
    const db = await RocksDB.open(directory, { wal: 'sync' });
    limitFiles(100_000);
    let acknowledged = 0;
    assert.throws(
      () => {
        for (; ; acknowledged++) db.put(keyOf(acknowledged), Buffer.alloc(3000));
      },
      { code: 'IO_ERROR', message: /too large/ },
    );
    limitFiles('unlimited');
    await assert.rejects(db.close(), { code: 'IO_ERROR' });
    fs.writeSync(1, String(acknowledged));
  },
};

if (require.main === module) {
  const [name, argument] = isMainThread ? process.argv.slice(2) : workerData;
  scenarios[name](argument);
}

module.exports = { checkSteps };
