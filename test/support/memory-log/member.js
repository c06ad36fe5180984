const { StreambedError } = require('../../../dist/support/errors');
const { partitionNamed } = require('./group');
const { Producer } = require('./producer');
const { Transaction } = require('./transaction');

const refused = (reason) => new StreambedError('COMMIT_REFUSED', `Commit refused: ${reason}`);

class MemoryMember {
  generation = -1;
  transaction;
  #owned = new Set();
  #callbacks = Promise.resolve();
  #closed = false;
  #fenced;

  constructor(log, { anchors, transactionalId }, listener) {
    Object.assign(this, { log, anchors, transactionalId, listener, group: log.group });
    this.producer = new Producer(log, () => this.#openTransaction());
    if (transactionalId !== undefined) {
      log.cluster.producers.get(transactionalId)?.fence();
      log.cluster.producers.set(transactionalId, this);
    }
    this.group.add(this);
  }

  get pendingBytes() {
    return this.producer.pendingBytes;
  }

  send(topic, batch) {
    if (this.#closed) throw new StreambedError('CLOSED', 'The member is closed');
    this.producer.send(topic, batch);
  }

  flush() {
    return this.log.call('flush', [], async () => {
      if (this.transactionalId === undefined) await this.producer.idle();
      this.#checkProducer();
    });
  }

  commit(offsets) {
    return this.log.call('commit', [offsets], async () => {
      await this.producer.idle();
      this.#checkProducer();
      if (offsets.length > 0) {
        await this.log.call('commitOffsets', [offsets], () => this.#commitOffsets(offsets));
      }
      if (this.transaction) {
        await this.log.call('commitTransaction', [], () =>
          this.#openTransaction().end('committed'),
        );
        this.transaction = undefined;
      }
      return this.producer.takeEnds();
    });
  }

  abort() {
    return this.log.call('abort', [], async () => {
      await this.producer.reset();
      if (this.#fenced) throw this.#fenced;
      if (!this.log.crashed) this.transaction?.end('aborted');
      this.transaction = undefined;
    });
  }

  async close() {
    this.#closed = true;
    await this.producer.reset();
    if (this.log.crashed) return;
    this.transaction?.end('aborted');
    this.group.remove(this);
  }

  /** From the group: a generation has begun. */
  rebalance(generation, revoked, added) {
    this.#tell('rebalance', async () => {
      this.generation = generation;
      if (revoked.length > 0) await this.listener.revoked(revoked.map(partitionNamed), false);
      if (!this.#listening) return;
      for (const name of revoked) this.#owned.delete(name);
      for (const name of added) this.#owned.add(name);
      this.listener.assigned(added.map(partitionNamed));
      this.group.caughtUp(this, generation, revoked);
    });
  }

  /** From the group: the session is over. A member that lives finds out later, and joins again. */
  expire() {
    if (!this.group.members.has(this)) return;
    this.group.remove(this);
    this.#tell('lost', async () => {
      const lost = [...this.#owned].map(partitionNamed);
      this.#owned.clear();
      if (lost.length > 0) await this.listener.revoked(lost, true);
      if (this.#listening) this.group.add(this);
    });
  }

  /** From the cluster: a newer member has the same transactional id. */
  fence() {
    this.transaction?.end('aborted');
    this.#fenced = new StreambedError('KAFKA_ERROR', 'Fenced by a newer producer');
    this.#tell('fenced', () => this.listener.failed(this.#fenced));
  }

  get #listening() {
    return !this.#closed && !this.log.crashed;
  }

  #tell(name, action) {
    this.#callbacks = this.#callbacks
      .then(() => this.#listening && this.log.call(name, [], () => this.#listening && action()))
      .catch((error) => this.#listening && this.listener.failed(error));
  }

  #checkProducer() {
    if (this.#closed) throw new StreambedError('CLOSED', 'The member is closed');
    if (this.#fenced) throw this.#fenced;
    if (this.producer.failure) throw this.producer.failure;
  }

  #commitOffsets(offsets) {
    const transaction = this.#openTransaction();
    if (!this.group.accepts(this)) throw refused('the group has moved on');
    if (transaction) transaction.addOffsets(offsets);
    else this.group.store(offsets);
  }

  /** Begins one if need be. Undefined under at-least-once. */
  #openTransaction() {
    if (this.transactionalId === undefined) return undefined;
    if (this.#fenced) throw this.#fenced;
    this.transaction ??= new Transaction(this.group, this.log.cluster.transactionTimeoutMs);
    if (this.transaction.state !== 'open') throw refused('the transaction has ended');
    return this.transaction;
  }
}

module.exports = { MemoryMember };
