// Checks that no task has two owners that can commit, against the cluster's own generation and offsets.
const { Owner, findRivals } = require('../support/deploys/owners');
const { nameOf } = require('../support/memory-log/group');

class Ownership {
  #owners = [];
  /** By each offset that is being committed: its owner, and the offset that it goes on from. */
  #origins = new WeakMap();

  constructor(group, fail) {
    Object.assign(this, { group, fail });
    const store = group.store.bind(group);
    group.store = (offsets) => {
      for (const offset of offsets) this.#checkChain(offset);
      store(offsets);
    };
  }

  /**
   * Returns the Owner of a new instance. Only a change of its tasks or of its permit can make it a
   * second owner, so a check at each of those holds for every step between them.
   */
  add(onAccepted) {
    const owner = new Owner({
      onChange: () => {
        const rivalry = findRivals(this.#owners, this.group.generation);
        if (rivalry) this.fail(rivalry);
      },
      onCommit: (ranges, offsets) => {
        for (const [at, [, from]] of ranges.entries())
          this.#origins.set(offsets[at], { owner, from });
        return onAccepted;
      },
    });
    owner.name = `instance ${this.#owners.push(owner)}`;
    return owner;
  }

  #checkChain(offset) {
    const { owner, from } = this.#origins.get(offset);
    const stored = this.group.offsets.get(nameOf(offset))?.offset;
    if (stored !== undefined && stored !== from)
      this.fail(
        `${owner.name} committed ${nameOf(offset)} from ${from} on, but it was at ${stored}`,
      );
  }
}

module.exports = { Ownership };
