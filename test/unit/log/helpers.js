const { eventually } = require('../../support');
const { pack, readToEnd } = require('../../support/records');

/** Polls until `check` gives something truthy, and returns that. */
function until(check) {
  return eventually(async () => (await check()) || false, { intervalMs: 5 });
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

module.exports = { batchOf, joined, recordingListener, until, valuesOf };
