// A worker that reads a shared store without a pause until it closes, with a scan left open.
// It checks that the rows are always a whole prefix of what is sent, and never become fewer.
'use strict';
const assert = require('node:assert');
const { parentPort, workerData } = require('node:worker_threads');
const { attachStore } = require('streambed');
const { keyAt, rows, text, valueAt } = require('./apps');

const store = attachStore(workerData, text);
const abandoned = store.all();
abandoned.next();
try {
  for (let known = 0; ;) {
    const seen = [...store.all()];
    assert.deepStrictEqual(seen, rows(Math.max(seen.length, known)));
    assert.strictEqual(store.get(keyAt(seen.length - 1)), valueAt(seen.length - 1));
    if (seen.length > known) parentPort.postMessage((known = seen.length));
  }
} catch (error) {
  parentPort.postMessage({ code: error.code, message: error.message });
}
