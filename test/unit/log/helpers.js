const { eventually } = require('../../support');
const { pack, readToEnd } = require('../../support/records');

/** Polls until `check` gives something truthy, and returns that. */
function until(check) {
  return eventually(async () => (await check()) || false, { intervalMs: 5 });
}

/** A group listener that remembers what it was told. `membership` is undefined after a loss. */
function recordingListener() {
  return {
    events: [],
    membership: undefined,
    /** If set, it gets the permit of each generation. */
    member: undefined,
    joined(membership) {
      this.events.push(['joined', membership]);
      this.membership = membership;
      this.member?.permit(membership);
    },
    lost() {
      this.events.push(['lost']);
      this.membership = undefined;
    },
    failed(error) {
      this.events.push(['failed', error.code, error.message]);
    },
  };
}

function kindsOf(listener) {
  return listener.events.map(([kind]) => kind);
}

/** Joins the group and waits for the first rebalance. The member may commit in every generation. */
async function joined(log, options, listener = recordingListener()) {
  const member = await log.join(options, listener);
  listener.member = member;
  member.permit(await until(() => listener.membership));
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

module.exports = { batchOf, joined, kindsOf, recordingListener, until, valuesOf };
