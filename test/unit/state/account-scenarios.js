// The scenarios of buffer-accounts.test.js. It runs the one that its argument names.
'use strict';
const { once } = require('node:events');
const { Worker, parentPort } = require('node:worker_threads');
const { acquireMemoryBudget } = require('../../../dist/rocksdb/memory');
const { LocalStore } = require('../../../dist/state/local-store');
const { storeAddon } = require('../../../dist/state/native/addon');
const { WriteMeter } = require('../../../dist/state/native/write-meter');
const { at, settingsOf } = require('./support');

const scenarios = {
  async shares() {
    const first = await open();
    const alone = fill(first);
    first.rows.discard();
    const second = await open();
    const beside = [fill(first), fill(second)];
    second.rows.discard();
    await first.close();
    return [...beside, fill(second)].map((count) => count / alone);
  },

  async growth() {
    const [first, second] = [await open(), await open()];
    const before = fill(second);
    second.rows.discard();
    fill(first);
    first.settings.meter.noteFlush(Math.ceil(first.settings.meter.openBytes() / 32));
    first.rows.discard();
    return [fill(first) / before, fill(second) / before];
  },

  /** Each newcomer fills both generations, and never commits. */
  async newcomers() {
    const budget = acquireMemoryBudget(undefined);
    const stores = [];
    const counts = [];
    while (stores.length < 4) {
      const store = await open();
      stores.push(store);
      const { meter } = store.settings;
      // Teaches the meter that flushes add nothing, so that it uses all of its room.
      for (let flush = 0; flush < 2; flush++) {
        fill(store);
        meter.noteFlush(meter.openBytes());
      }
      counts.push(fill(store));
      store.freeze();
      fill(store);
    }
    return { counts, held: storeAddon().bufferBytes() / budget.bufferBytes };
  },

  async lifetimes() {
    const kept = await open();
    const alone = fill(kept);
    const worker = new Worker(__filename, { argv: ['worker'] });
    await once(worker, 'message');
    await worker.terminate();
    // This store outlives the handle of its account.
    const orphan = await open();
    orphan.settings.meter.account = undefined;
    await collect();
    orphan.rows.put(Buffer.of(1), Buffer.of(1), at(1));
    orphan.freeze();
    await orphan.close();
    kept.rows.discard();
    return fill(kept) / alone;
  },

  async worker() {
    fill((globalThis.abandoned = await open()));
    parentPort.postMessage('filled');
    await new Promise(() => setInterval(() => undefined, 1000));
  },
};

function open() {
  return LocalStore.open({ ...settingsOf({ caching: false }), meter: new WriteMeter() });
}

let nextKey = 0;

/** Writes until the store's meter asks for a commit, and returns how many rows that took. */
function fill({ rows, settings }) {
  let count = 0;
  for (; !settings.meter.needsCommit(); count++) {
    if (count > 100_000) throw new Error('The rows outgrew the budget, and no commit is due');
    rows.put(Buffer.from(`key-${nextKey++}`), Buffer.alloc(1000), at(1));
    rows.applyPending();
  }
  return count;
}

async function collect() {
  for (let round = 0; round < 3; round++) {
    globalThis.gc();
    await new Promise((resolve) => setImmediate(resolve));
  }
}

acquireMemoryBudget(64 << 20);
void scenarios[process.argv[2]]().then((result) => console.log(JSON.stringify(result)));
