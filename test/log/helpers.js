const { setTimeout: sleep } = require('node:timers/promises');
const { pack, readToEnd } = require('../support/records');

/** Polls until `check` gives something truthy, and returns that. */
async function until(check, timeoutMs = 30_000) {
  const deadline = Date.now() + timeoutMs;
  for (;;) {
    const result = await check();
    if (result) return result;
    if (Date.now() > deadline) throw new Error(`Never came true: ${check}`);
    await sleep(5);
  }
}

/** A group listener that remembers what it was told. `owned` holds "topic/partition". */
function recordingListener() {
  const names = (anchors) => anchors.map(({ topic, partition }) => `${topic}/${partition}`);
  return {
    owned: new Set(),
    events: [],
    assigned(anchors) {
      this.events.push(['assigned', ...names(anchors)]);
      for (const name of names(anchors)) this.owned.add(name);
    },
    async revoked(anchors, lost) {
      this.events.push([lost ? 'lost' : 'revoked', ...names(anchors)]);
      for (const name of names(anchors)) this.owned.delete(name);
    },
    failed(error) {
      this.events.push(['failed', error.code]);
    },
  };
}

/** Joins the group, and waits for a first partition. */
async function joined(log, options, listener = recordingListener()) {
  const member = await log.join(options, listener);
  await until(() => listener.owned.size > 0);
  return member;
}

/** A batch with one record per value, each its own key. */
function batchOf(values, partition = 0) {
  return pack(values.map((value) => ({ key: value, value, partition })));
}

async function valuesOf(log, topic, { partition = 0, offset = 0 } = {}) {
  const { records } = await readToEnd(log, { topic, partition, offset });
  return records.map(({ value }) => value && String(value));
}

/** Returns a function that gives whole numbers below its argument. */
function seeded(seed) {
  let state = Math.imul(seed, 0x9e3779b1) >>> 0;
  return (limit) => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return Math.floor((state / 2 ** 32) * limit);
  };
}

module.exports = { batchOf, joined, recordingListener, seeded, until, valuesOf };
