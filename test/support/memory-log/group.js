/** A consumer group's coordinator. Its oldest member leads. It names partitions "topic/partition". */
class Group {
  generation = 0;
  /** Each member, with its id. */
  members = new Map();
  offsets = new Map();
  /** Open transactions that hold offsets for this group. */
  pending = new Set();
  #joins = 0;

  constructor(cluster) {
    this.cluster = cluster;
  }

  add(member) {
    this.members.set(member, `member-${++this.#joins}`);
    this.rebalance();
  }

  remove(member) {
    if (this.members.delete(member)) this.rebalance();
  }

  accepts(member, { memberId, generation }) {
    return this.members.get(member) === memberId && generation === this.generation;
  }

  store(offsets) {
    for (const offset of offsets) this.offsets.set(nameOf(offset), { ...offset });
  }

  rebalance() {
    const generation = ++this.generation;
    for (const [index, [member, memberId]] of [...this.members].entries())
      member.rebalance({ memberId, generation, leads: index === 0 });
  }
}

function nameOf({ topic, partition }) {
  return `${topic}/${partition}`;
}

module.exports = { Group, nameOf };
