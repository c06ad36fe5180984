const { PREFIX_SIZE } = require('../../../dist/log/batch');
const { DeliveryError } = require('../../../dist/log/log');
const { StreambedError } = require('../../../dist/support/errors');
const { unpack } = require('../records');
const { nameOf } = require('./group');

const sizeOf = ({ key, value }) => PREFIX_SIZE + (key?.length ?? 0) + (value?.length ?? 0);

/** Delivers records one by one, in order within a partition and in any order between them. */
class Producer {
  pendingBytes = 0;
  /** The first one. As on Kafka, it does not stop the records behind it. */
  failure;
  #queues = new Map();
  #ends = new Map();
  #running;

  constructor(log, currentTransaction = () => undefined) {
    Object.assign(this, { log, currentTransaction });
  }

  send(topic, batch) {
    for (const fields of unpack(batch)) {
      const record = { topic, ...fields };
      if (!this.#queues.has(nameOf(record))) this.#queues.set(nameOf(record), []);
      this.#queues.get(nameOf(record)).push(record);
      this.pendingBytes += sizeOf(record);
    }
    if (this.#queues.size > 0) this.#running ??= this.#run();
  }

  async idle() {
    await this.#running;
  }

  takeEnds() {
    const ends = [...this.#ends.values()];
    this.#ends.clear();
    return ends;
  }

  /** Drops the queued records. The one that is on its way still arrives. */
  async reset() {
    this.#queues.clear();
    await this.idle();
    this.#ends.clear();
    this.pendingBytes = 0;
    this.failure = undefined;
  }

  async #run() {
    while (this.#queues.size > 0) {
      const [name, queue] = [...this.#queues][this.log.cluster.choose(this.#queues.size)];
      const record = queue.shift();
      if (queue.length === 0) this.#queues.delete(name);
      try {
        await this.log.call('deliver', [record], () => this.#deliver(record));
      } catch (error) {
        this.failure ??=
          error instanceof StreambedError
            ? error
            : new DeliveryError(record, error.message, record.origin, record.offset);
      }
      this.pendingBytes -= sizeOf(record);
    }
    this.#running = undefined;
  }

  #deliver(record) {
    const { topic, partition } = record;
    const target = this.log.cluster.topics.get(topic)?.partitions[partition];
    const objection = target ? target.objection(record) : 'there is no such partition';
    if (objection) throw new Error(objection);
    const transaction = this.currentTransaction();
    transaction?.partitions.add(target);
    target.append(record, transaction);
    this.#ends.set(nameOf(record), { topic, partition, offset: target.end });
  }
}

module.exports = { Producer };
