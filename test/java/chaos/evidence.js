// What the instances say of their tasks and commits, and whether that leaves each task one owner.
// They append lines to one file before they act, which gives one order and outlasts a SIGKILL.
'use strict';
const fs = require('node:fs');
const { threadId } = require('node:worker_threads');
const { Owner, findRivals } = require('../../support/deploys/owners');

/** Returns the Owner of this thread. A worker's has tasks and commits, and the main one the permit. */
function giveEvidence(file, slot) {
  const descriptor = fs.openSync(file, 'a');
  const name = `${slot} (process ${process.pid})`;
  const write = (line) =>
    fs.writeSync(descriptor, `${JSON.stringify({ name, slot, threadId, ...line })}\n`);
  const owner = new Owner({
    onChange() {
      const { membership, generation, partitions } = owner;
      write({ holds: { membership, generation, partitions } });
    },
    onCommit(all) {
      const ranges = all.filter(([, from, to]) => from !== to);
      if (ranges.length === 0) return undefined;
      write({ attempted: ranges });
      return () => write({ accepted: true });
    },
  });
  return owner;
}

class Evidence {
  commits = 0;
  /** The slot whose instance leads the latest generation, once that one has said so. */
  leader;
  #generation = -1;
  #descriptor;
  #rest = '';
  #buffer = Buffer.alloc(1 << 20);
  /** By process. */
  #owners = new Map();
  /** By process and thread. */
  #attempts = new Map();
  /** By partition: `{ from, to, name, generation }` of each accepted commit, in order. */
  #chains = new Map();
  /** The ranges of commits that were not reported as accepted, and may have been. */
  #doubtful = new Set();

  constructor(file, { fail, onCommit }) {
    Object.assign(this, { file, fail, onCommit });
    this.#descriptor = fs.openSync(file, 'a+');
  }

  /** Judges the lines that are new. */
  read() {
    for (let size; (size = fs.readSync(this.#descriptor, this.#buffer)) > 0;) {
      const lines = (this.#rest + this.#buffer.toString('latin1', 0, size)).split('\n');
      this.#rest = lines.pop();
      for (const line of lines) this.#take(JSON.parse(line));
    }
  }

  /** Once all instances have ended: only commits of unknown outcome may lie between the others. */
  checkGaps() {
    this.read();
    const doubtful = [...this.#doubtful].sort((a, b) => a.from - b.from);
    for (const [partition, chain] of this.#chains) {
      const own = doubtful.filter((range) => range.partition === partition);
      for (const [index, { from }] of chain.entries()) {
        const reached = new Set([chain[index - 1]?.to ?? 0]);
        if (reached.has(from)) continue;
        for (const range of own) if (reached.has(range.from)) reached.add(range.to);
        if (!reached.has(from)) this.fail(`no commit of ${partition} leads to offset ${from}`);
      }
    }
  }

  close() {
    fs.closeSync(this.#descriptor);
  }

  #take({ name, slot, threadId, holds, attempted, accepted }) {
    const thread = `${name} ${threadId}`;
    if (holds) this.#judgeOwners(this.#ownerWith(name, threadId, holds), slot);
    if (attempted) {
      const { generation } = this.#owners.get(name);
      const ranges = attempted.map(([partition, from, to]) => ({
        partition,
        from,
        to,
        name,
        generation,
      }));
      this.#attempts.set(thread, ranges);
      for (const range of ranges) this.#doubtful.add(range);
    }
    if (accepted) {
      for (const range of this.#attempts.get(thread)) this.#link(range);
      this.commits++;
      this.onCommit(slot);
    }
  }

  /** A process has the place in the group that its main thread has, and all its threads' tasks. */
  #ownerWith(name, threadId, holds) {
    const threads = { ...this.#owners.get(name)?.threads, [threadId]: holds };
    const partitions = Object.values(threads).flatMap((each) => each.partitions);
    return { ...threads[0], name, threads, partitions };
  }

  #judgeOwners(owner, slot) {
    const { generation = -1, leads } = owner.membership ?? {};
    if (generation > this.#generation) [this.#generation, this.leader] = [generation, undefined];
    if (generation === this.#generation && leads) this.leader = slot;
    const rivalry = findRivals(this.#owners.set(owner.name, owner).values(), this.#generation);
    if (rivalry) this.fail(rivalry);
  }

  #link(range) {
    const { partition, from, to } = range;
    this.#doubtful.delete(range);
    if (!this.#chains.has(partition)) this.#chains.set(partition, []);
    const chain = this.#chains.get(partition);
    const index = chain.findLastIndex((other) => other.from < to);
    const show = (it) => `${it.from} to ${it.to} by ${it.name} in generation ${it.generation}`;
    if (to < from) this.fail(`a commit of ${partition} goes back: ${show(range)}`);
    else if (chain[index]?.to > from)
      this.fail(`two commits of ${partition} overlap: ${show(chain[index])}, and ${show(range)}`);
    chain.splice(index + 1, 0, range);
  }
}

module.exports = { Evidence, giveEvidence };
