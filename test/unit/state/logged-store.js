// A store that trims its changelog, and that changelog, with no task.
const { LocalStore } = require('../../../dist/state/local-store');
const { pack, unpack } = require('../../support/records');
const { at, flush, settingsOf } = require('./support');

const RECORDS_PER_WRITE = 997;

class LoggedStore {
  records = [];

  static async open(kind, options) {
    const logged = new LoggedStore();
    logged.settings = { ...settingsOf({ kind, caching: false, ...options }), extraRetentionMs: 0 };
    logged.store = await logged.restored([]);
    return logged;
  }

  get checkpoint() {
    return this.checkpointAt(this.records.length);
  }

  checkpointAt(offset) {
    return { timestamped: true, changelog: { topic: 't', topicId: 'id', offset, currentAtMs: 0 } };
  }

  put(key, value, timestamp, window) {
    const bytes = Buffer.from(key);
    return this.store.rows.putNow(
      window ? { key: bytes, window } : bytes,
      value && Buffer.from(value),
      at(timestamp),
    );
  }

  async commit() {
    flush(this.store);
    this.store.freeze();
    for (const batch of this.store.frozenBatches())
      for (const record of unpack(batch)) this.records.push(record);
    await this.store.write(this.checkpoint);
  }

  /** A new store, from the records that end the changelog. */
  async restored(records, timeLimit = Infinity) {
    const store = await LocalStore.open(this.settings);
    for (let from = 0; from === 0 || from < records.length; from += RECORDS_PER_WRITE) {
      const some = records.slice(from, from + RECORDS_PER_WRITE);
      const offset = Math.max(0, this.records.length - records.length) + from + some.length;
      await store.restore([pack(some)], this.checkpointAt(offset), 0, timeLimit);
    }
    return store;
  }
}

module.exports = { LoggedStore };
