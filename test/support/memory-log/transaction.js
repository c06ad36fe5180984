/** A transaction as its coordinator sees it. */
class Transaction {
  state = 'open';
  partitions = new Set();
  #offsets = [];
  #resolve;
  ended = new Promise((resolve) => (this.#resolve = resolve));

  constructor(group, timeoutMs) {
    this.group = group;
    this.cancelTimeout = group.cluster.after(timeoutMs, () => this.end('aborted'));
  }

  addOffsets(offsets) {
    this.#offsets = offsets;
    this.group.pending.add(this);
  }

  holds(test) {
    return this.#offsets.some(test);
  }

  /** Does nothing if the transaction has ended already. */
  end(state) {
    if (this.state !== 'open') return;
    this.state = state;
    this.cancelTimeout();
    this.group.pending.delete(this);
    if (state === 'committed') this.group.store(this.#offsets);
    for (const partition of this.partitions) partition.appendMarker();
    this.#resolve();
  }
}

module.exports = { Transaction };
