const { StreambedError } = require('../../../dist/support/errors');
const { pack } = require('../records');
const { nameOf } = require('./group');

const BATCH_BYTES = 256 * 1024;

class MemoryReader {
  #open = new Map();

  constructor(log) {
    this.log = log;
  }

  open(from, wake) {
    const name = nameOf(from);
    if (this.#open.has(name)) throw new StreambedError('INVALID_STATE', `${name} is open already`);
    const reader = new MemoryPartitionReader(this.log, from, wake, () => this.#open.delete(name));
    this.#open.set(name, reader);
    return reader;
  }

  async close() {
    for (const reader of this.#open.values()) reader.close();
  }
}

/** Holds one fetch at a time, so what it gives may be out of date, as a client's would be. */
class MemoryPartitionReader {
  #fetched;
  #failure;
  #fetching = false;
  #changed = true;
  #closed = false;
  #watcher = () => {
    this.#changed = true;
    void this.#prefetch();
  };

  constructor(log, from, wake, onClose) {
    Object.assign(this, { log, from, wake, onClose, position: from.offset });
    this.watchers = log.cluster.partition(from).watchers.add(this.#watcher);
    void this.#prefetch();
  }

  read() {
    if (this.#closed || this.log.crashed) return undefined;
    if (this.#failure) throw this.#failure;
    const fetched = this.#fetched;
    this.#fetched = undefined;
    void this.#prefetch();
    return fetched;
  }

  close() {
    if (this.#closed) return;
    this.#closed = true;
    this.watchers.delete(this.#watcher);
    this.onClose();
  }

  async #prefetch() {
    if (!this.#changed || this.#fetching || this.#fetched || this.#failure) return;
    this.#fetching = true;
    try {
      const from = { ...this.from, offset: this.position };
      this.#fetched = await this.log.call('fetch', [from], () => this.#fetch());
    } catch (error) {
      this.#failure = error;
    }
    this.#fetching = false;
    if (!this.#closed && !this.log.crashed) this.wake();
  }

  #fetch() {
    const { cluster } = this.log;
    const partition = cluster.partition(this.from);
    const visible = partition.visible(this.position, cluster.maxFetchRecords + 1);
    const limit = Math.min(visible.length, 1 + cluster.choose(cluster.maxFetchRecords));
    const batches = [];
    for (let bytes = 0; batches.length < limit && bytes < BATCH_BYTES;) {
      batches.push(pack([visible[batches.length]]));
      bytes += batches.at(-1).length;
    }
    const next = visible[batches.length];
    this.#changed = next !== undefined;
    this.position = next?.offset ?? Math.max(this.position, partition.lastStableOffset);
    return { batch: Buffer.concat(batches), nextOffset: this.position, atEnd: !next };
  }
}

module.exports = { MemoryReader };
