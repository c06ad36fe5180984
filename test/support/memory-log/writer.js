const { StreambedError } = require('../../../dist/support/errors');
const { Producer } = require('./producer');
const { Transaction } = require('./transaction');

const refused = (reason) => new StreambedError('COMMIT_REFUSED', `Commit refused: ${reason}`);

/** A producer that commits for `member`, which is the writer itself unless it is given. */
class MemoryWriter {
  transaction;
  /** Records were sent before a loss, or the producer was fenced, so only an abort can follow. */
  #mustAbort = false;
  #hasSent = false;
  #fenced;

  constructor(log, transactionalId, member) {
    Object.assign(this, { log, transactionalId, member: member ?? this, group: log.group });
    this.producer = new Producer(log, () => this.#openTransaction());
    if (transactionalId !== undefined) {
      log.cluster.producers.get(transactionalId)?.replace();
      log.cluster.producers.set(transactionalId, this);
    }
  }

  get pendingBytes() {
    return this.producer.pendingBytes;
  }

  send(topic, batch) {
    if (this.member.isClosed) throw new StreambedError('CLOSED', 'The member is closed');
    this.#hasSent = true;
    this.producer.send(topic, batch);
  }

  noteLoss() {
    this.#mustAbort ||= this.#hasSent;
  }

  /** From the cluster: another member has fenced its transactional id. */
  noteFencing() {
    this.transaction?.end('aborted');
    this.#mustAbort = true;
  }

  flush() {
    return this.log.call('flush', [], async () => {
      if (this.transactionalId === undefined) await this.producer.idle();
      this.#checkProducer();
    });
  }

  commit(offsets) {
    const losses = this.member.losses;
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

  /** From the cluster: a newer writer has the same transactional id. */
  replace() {
    this.transaction?.end('aborted');
    this.#fenced = new StreambedError('KAFKA_ERROR', 'Fenced by a newer producer');
    this.member.noteReplacement(this.#fenced);
  }

  #checkProducer() {
    if (this.member.isClosed) throw new StreambedError('CLOSED', 'The member is closed');
    if (this.#fenced) throw this.#fenced;
    if (this.#mustAbort) throw refused('the member was lost or fenced');
    if (this.producer.failure) throw this.producer.failure;
  }

  async #awaitPermit(losses) {
    for (;;) {
      this.#checkProducer();
      const { permitted } = this.member;
      if (!permitted || losses !== this.member.losses) throw refused('the member has no permit');
      if (permitted.generation === this.member.membership.generation) return permitted;
      await this.member.changed.promise;
    }
  }

  #commitOffsets(offsets, membership) {
    const transaction = this.#openTransaction();
    if (!this.group.accepts(this.member, membership)) throw refused('the group has moved on');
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

module.exports = { MemoryWriter };
