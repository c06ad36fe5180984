const { StreambedError } = require('../../../dist/support/errors');

/** One partition. A record's `transaction`, if any, has a `state`: open, committed or aborted. */
class Partition {
  records = [];
  start = 0;
  end = 0;
  /** Called on every change. */
  watchers = new Set();
  /** No record before this offset is in an open transaction. */
  #stable = 0;

  constructor(topic, partition, config) {
    Object.assign(this, { topic, partition, config });
  }

  /** Why a broker would not take the record, if it would not. */
  objection({ key, value }) {
    if (key === null && this.config['cleanup.policy'].includes('compact')) return 'it has no key';
    const size = (key?.length ?? 0) + (value?.length ?? 0);
    return size > Number(this.config['max.message.bytes']) ? 'it is too large' : undefined;
  }

  append(record, transaction) {
    this.records.push({ ...record, origin: -1, offset: this.end++, transaction });
    this.changed();
  }

  appendMarker() {
    this.end++;
    this.changed();
  }

  get lastStableOffset() {
    const { records } = this;
    let index = this.#indexOf(this.#stable);
    while (index < records.length && records[index].transaction?.state !== 'open') index++;
    return (this.#stable = records[index]?.offset ?? this.end);
  }

  /** What a read-committed consumer sees from `offset` on. */
  visible(offset = this.start, mostRecords = Infinity) {
    if (offset < this.start || offset > this.end) {
      throw new StreambedError('OFFSET_OUT_OF_RANGE', `${this.topic} has no offset ${offset}`);
    }
    const found = [];
    const end = this.#indexOf(this.lastStableOffset);
    for (let index = this.#indexOf(offset); index < end && found.length < mostRecords; index++) {
      if (this.records[index].transaction?.state !== 'aborted') found.push(this.records[index]);
    }
    return found;
  }

  deleteBefore(offset) {
    this.start = Math.max(this.start, offset);
    this.records = this.records.filter((record) => record.offset >= offset);
    this.changed();
  }

  compact(dropTombstones) {
    const stable = this.lastStableOffset;
    const latest = new Map(this.visible().map((record) => [record.key.toString('hex'), record]));
    this.records = this.records.filter(
      (record) =>
        record.offset >= stable ||
        (latest.get(record.key.toString('hex')) === record &&
          !(dropTombstones && record.value === null)),
    );
  }

  changed() {
    for (const watcher of this.watchers) watcher();
  }

  /** The place of the first record at or after the offset. */
  #indexOf(offset) {
    let [low, high] = [0, this.records.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (this.records[middle].offset < offset) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}

module.exports = { Partition };
