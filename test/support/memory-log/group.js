/** A consumer group's coordinator. It names partitions "topic/partition". */
class Group {
  generation = 0;
  /** Each member, with the partitions that no other may be given yet. */
  members = new Map();
  offsets = new Map();
  /** Open transactions that hold offsets for this group. */
  pending = new Set();
  #awaited = new Set();
  #stale = false;

  constructor(cluster) {
    this.cluster = cluster;
  }

  add(member) {
    this.members.set(member, []);
    this.rebalance();
  }

  remove(member) {
    if (!this.members.delete(member)) return;
    this.#awaited.delete(member);
    this.rebalance();
  }

  accepts(member) {
    return this.members.has(member) && member.generation === this.generation;
  }

  store(offsets) {
    for (const offset of offsets) this.offsets.set(nameOf(offset), { ...offset });
  }

  /** Starts a generation as soon as every member has caught up with the present one. */
  rebalance() {
    this.#stale = this.#awaited.size > 0;
    if (this.#stale) return;
    this.generation++;
    const taken = new Set([...this.members.values()].flat());
    for (const [member, target] of this.#balance()) {
      const owned = this.members.get(member);
      const revoked = owned.filter((name) => !target.includes(name));
      const added = target.filter((name) => !taken.has(name));
      this.members.set(member, [...owned, ...added]);
      this.#awaited.add(member);
      member.rebalance(this.generation, revoked, added);
    }
  }

  /** The member has dealt with `generation`. What it gave up moves in the next one. */
  caughtUp(member, generation, revoked) {
    if (generation !== this.generation || !this.#awaited.delete(member)) return;
    const kept = this.members.get(member).filter((name) => !revoked.includes(name));
    this.members.set(member, kept);
    if (this.#stale || revoked.length > 0) this.rebalance();
  }

  /** Evens out the members' shares with the fewest moves. All members have the same anchors. */
  #balance() {
    const [first] = this.members.keys();
    const all = (first?.anchors ?? [])
      .flatMap((topic) => this.cluster.topics.get(topic)?.partitions ?? [])
      .map(nameOf);
    const targets = new Map(
      [...this.members].map(([member, owned]) => [member, owned.filter((n) => all.includes(n))]),
    );
    const shares = [...targets.values()];
    const free = all.filter((name) => !shares.some((share) => share.includes(name)));
    while (shares.length > 0) {
      shares.sort((left, right) => left.length - right.length);
      if (free.length > 0) shares[0].push(free.shift());
      else if (shares.at(-1).length > shares[0].length + 1) shares[0].push(shares.at(-1).pop());
      else break;
    }
    return targets;
  }
}

function nameOf({ topic, partition }) {
  return `${topic}/${partition}`;
}

function partitionNamed(name) {
  const [topic, partition] = name.split('/');
  return { topic, partition: Number(partition) };
}

module.exports = { Group, nameOf, partitionNamed };
