const { deferred } = require('../../../dist/support/waiting');
const { MemoryWriter } = require('./writer');

class MemoryMember extends MemoryWriter {
  /** Its place in the group, as far as it has heard. */
  membership;
  /** The membership in which commits may go out. It is undefined after a loss. */
  permitted;
  losses = 0;
  changed = deferred();
  isClosed = false;
  writers = [this];
  #callbacks = Promise.resolve();

  constructor(log, { transactionalId }, listener) {
    super(log, transactionalId);
    this.listener = listener;
    this.group.add(this);
  }

  openWriter(transactionalId) {
    return this.log.call('openWriter', [transactionalId], () => {
      this.writers.push(new MemoryWriter(this.log, transactionalId, this));
      return this.writers.at(-1);
    });
  }

  permit(membership) {
    if (membership.memberId !== this.membership?.memberId) return;
    if (membership.generation < this.permitted?.generation) return;
    this.permitted = membership;
    this.#notify();
  }

  forfeit() {
    this.permitted = undefined;
    this.losses++;
    for (const writer of this.writers) writer.noteLoss();
    this.#notify();
  }

  listMembers() {
    return this.log.call('listMembers', [], () => [...this.group.members.values()]);
  }

  fence(transactionalId) {
    return this.log.call('fence', [transactionalId], () => {
      this.log.cluster.producers.get(transactionalId)?.noteFencing();
    });
  }

  async close() {
    this.isClosed = true;
    this.#notify();
    await Promise.all(this.writers.map(({ producer }) => producer.reset()));
    if (this.log.crashed) return;
    for (const { transaction } of this.writers) transaction?.end('aborted');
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

  /** From one of its writers: a newer one has the same transactional id. */
  noteReplacement(error) {
    this.#tell('fenced', () => this.listener.failed(error));
  }

  get #listening() {
    return !this.isClosed && !this.log.crashed;
  }

  #tell(name, action) {
    this.#callbacks = this.#callbacks
      .then(() => this.#listening && this.log.call(name, [], () => this.#listening && action()))
      .catch((error) => this.#listening && this.listener.failed(error));
  }

  #notify() {
    this.changed.resolve();
    this.changed = deferred();
  }
}

module.exports = { MemoryMember };
