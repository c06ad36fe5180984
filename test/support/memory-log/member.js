const { StreambedError } = require('../../../dist/support/errors');
const { deferred } = require('../../../dist/support/waiting');
const { Producer } = require('./producer');
const { Transaction } = require('./transaction');

const refused = (reason) => new StreambedError('COMMIT_REFUSED', `Commit refused: ${reason}`);

class MemoryMember {
  /** Its place in the group, as far as it has heard. */
  membership;
  /** The membership in which commits may go out. It is undefined after a loss. */
  permitted;
  transaction;
  #losses = 0;
  /** Records were sent before a loss, or the producer was fenced, so only an abort can follow. */
  #mustAbort = false;
  #hasSent = false;
  #changed = deferred();
  #callbacks = Promise.resolve();
  #closed = false;
  #fenced;

  constructor(log, { transactionalId }, listener) {
    Object.assign(this, { log, transactionalId, listener, group: log.group });
    this.producer = new Producer(log, () => this.#openTransaction());
    if (transactionalId !== undefined) {
      log.cluster.producers.get(transactionalId)?.replace();
      log.cluster.producers.set(transactionalId, this);
    }
    this.group.add(this);
  }

  get pendingBytes() {
    return this.producer.pendingBytes;
  }

  send(topic, batch) {
    if (this.#closed) throw new StreambedError('CLOSED', 'The member is closed');
    this.#hasSent = true;
    this.producer.send(topic, batch);
  }

  permit(membership) {
    if (membership.memberId !== this.membership?.memberId) return;
    if (membership.generation < this.permitted?.generation) return;
    this.permitted = membership;
    this.#notify();
  }

  forfeit() {
    this.permitted = undefined;
    this.#losses++;
    this.#mustAbort ||= this.#hasSent;
    this.#notify();
  }

  listMembers() {
    return this.log.call('listMembers', [], () => [...this.group.members.values()]);
  }

  fence(transactionalId) {
    return this.log.call('fence', [transactionalId], () => {
      const other = this.log.cluster.producers.get(transactionalId);
      if (!other) return;
      other.transaction?.end('aborted');
      other.#mustAbort = true;
    });
  }

  flush() {
    return this.log.call('flush', [], async () => {
      if (this.transactionalId === undefined) await this.producer.idle();
      this.#checkProducer();
    });
  }

  commit(offsets) {
    const losses = this.#losses;
    return this.log.call('commit', [offsets], async () => {
      await this.producer.idle();
      this.#checkProducer();
      if (offsets.length > 0 || this.transaction) {
        const membership = await this.#awaitPermit(losses);
        const commitOffsets = () => this.#commitOffsets(offsets, membership);
        if (offsets.length > 0) await this.log.call('commitOffsets', [offsets], commitOffsets);
      }
      if (this.transaction) {
        await this.log.call('commitTransaction', [], () =>
          this.#openTransaction().end('committed'),
        );
        this.transaction = undefined;
      }
      this.#hasSent = false;
      return this.producer.takeEnds();
    });
  }

  abort() {
    return this.log.call('abort', [], async () => {
      await this.producer.reset();
      if (this.#fenced) throw this.#fenced;
      if (!this.log.crashed) this.transaction?.end('aborted');
      this.transaction = undefined;
      this.#mustAbort = this.#hasSent = false;
    });
  }

  async close() {
    this.#closed = true;
    this.#notify();
    await this.producer.reset();
    if (this.log.crashed) return;
    this.transaction?.end('aborted');
    this.group.remove(this);
  }

  /** From the group: a generation has begun. */
  rebalance(membership) {
    this.#tell('rebalance', () => {
      this.membership = membership;
      this.listener.joined(membership);
    });
  }

  /** From the group: the session is over. A member that lives finds out later, and joins again. */
  expire() {
    if (!this.group.members.has(this)) return;
    this.group.remove(this);
    this.#tell('lost', () => {
      this.membership = undefined;
      this.forfeit();
      this.listener.lost();
      if (this.#listening) this.group.add(this);
    });
  }

  /** From the cluster: a newer member has the same transactional id. */
  replace() {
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
    if (this.#mustAbort) throw refused('the member was lost or fenced');
    if (this.producer.failure) throw this.producer.failure;
  }

  #notify() {
    this.#changed.resolve();
    this.#changed = deferred();
  }

  async #awaitPermit(losses) {
    for (;;) {
      this.#checkProducer();
      const { permitted } = this;
      if (!permitted || losses !== this.#losses) throw refused('the member has no permit');
      if (permitted.generation === this.membership.generation) return permitted;
      await this.#changed.promise;
    }
  }

  #commitOffsets(offsets, membership) {
    const transaction = this.#openTransaction();
    if (!this.group.accepts(this, membership)) throw refused('the group has moved on');
    if (transaction) transaction.addOffsets(offsets);
    else this.group.store(offsets);
  }

  /** Begins one if need be. Undefined under at-least-once. */
  #openTransaction() {
    if (this.transactionalId === undefined) return undefined;
    if (this.#fenced) throw this.#fenced;
    if (this.#mustAbort) throw refused('the member was lost or fenced');
    this.transaction ??= new Transaction(this.group, this.log.cluster.transactionTimeoutMs);
    if (this.transaction.state !== 'open') throw refused('the transaction has ended');
    return this.transaction;
  }
}

module.exports = { MemoryMember };
