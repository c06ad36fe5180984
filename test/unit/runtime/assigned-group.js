// A group of instances that do as the assignor says, with the checks that hold for every call.
'use strict';
const assert = require('node:assert');
const { assignTasks } = require('../../../dist/runtime/group/assignor');

const NOTHING = { active: [], following: [] };

const spread = (counts) => Math.max(...counts) - Math.min(...counts);

/** The ids of the instances whose list has each task. */
function holders(instances, listOf) {
  const byTask = new Map();
  for (const instance of instances) {
    for (const task of listOf(instance)) {
      if (!byTask.has(task)) byTask.set(task, []);
      byTask.get(task).push(instance.id);
    }
  }
  return (task) => byTask.get(task) ?? [];
}

class AssignedGroup {
  /** By id: a candidate, whose `active` and `following` are those of the last assignment. */
  instances = new Map();
  /** Each change of a task's owner, as `{ task, from, to }`, until someone empties it. */
  moves = [];
  /** Each time that an instance began to follow a task, likewise. */
  copies = [];
  /** False for a release that does not run yet, whose instances only follow. */
  isRunning = true;
  #owners = new Map();

  constructor(random, subtopologies) {
    this.random = random;
    this.subtopologies = subtopologies;
    const idsOf = ({ id, partitions }) =>
      Array.from({ length: partitions }, (_, p) => `${id}_${p}`);
    this.tasks = subtopologies.flatMap(idsOf);
    this.logged = new Set(subtopologies.filter(({ isLogged }) => isLogged).flatMap(idsOf));
  }

  get all() {
    return [...this.instances.values()];
  }

  get replicas() {
    return Math.max(...this.all.map(({ standbyReplicas }) => standbyReplicas));
  }

  join({ zone, standbyReplicas = 0, files = [], previous = [] } = {}) {
    const id = `member-${this.random.int(2 ** 32)}`;
    this.instances.set(id, { id, zone, standbyReplicas, files, previous, warm: [], ...NOTHING });
    return id;
  }

  /** Returns what `join` needs to start the instance again. */
  leave(id) {
    const { zone, standbyReplicas, files, active } = this.instances.get(id);
    this.instances.delete(id);
    return { zone, standbyReplicas, files, previous: active };
  }

  ownerOf(task) {
    return this.#owners.get(task);
  }

  /** One call. Returns whether it changed any instance's tasks. */
  assign() {
    const before = this.all;
    const result = assignTasks(this.subtopologies, before);
    this.#check(before, result);
    let hasChanged = false;
    for (const { id, zone, standbyReplicas, previous, ...last } of before) {
      let next = result.get(id);
      if (!this.isRunning) {
        const logged = next.active.filter((task) => this.logged.has(task));
        next = { ...next, active: [], following: [...logged, ...next.following].sort() };
      }
      const had = new Set([...last.active, ...last.following]);
      const held = new Set([...next.active, ...next.following]);
      const warm = last.warm.filter((task) => held.has(task));
      const files = [...new Set([...last.files, ...held])];
      this.instances.set(id, { id, zone, standbyReplicas, previous, files, warm, ...next });
      hasChanged ||= `${last.active}/${last.following}` !== `${next.active}/${next.following}`;
      for (const task of next.following) if (!had.has(task)) this.copies.push({ task, to: id });
      for (const task of next.active) {
        if (this.ownerOf(task) !== id) this.moves.push({ task, from: this.ownerOf(task), to: id });
        this.#owners.set(task, id);
      }
    }
    return hasChanged;
  }

  /** Each cold copy becomes warm with this chance. Returns whether any was cold. */
  warmUp(chance = 1) {
    let wasCold = false;
    for (const instance of this.all) {
      const warm = new Set(instance.warm);
      const cold = [...instance.active, ...instance.following].filter((task) => !warm.has(task));
      wasCold ||= cold.length > 0;
      instance.warm = [...warm, ...cold.filter(() => this.random() < chance)];
    }
    return wasCold;
  }

  /**
   * Lets the warm-ups finish in random order. One more call must then end every move, and no
   * warm-up may begin or change its instance on the way, so the next call changes nothing.
   */
  settle(rounds = 3) {
    this.assign();
    const copies = this.copies.length;
    const targets = holders(this.all, ({ arriving = [] }) => arriving);
    const moves = this.moves.length;
    for (let round = 0; round < rounds; round++) {
      this.warmUp(0.4);
      this.assign();
    }
    this.warmUp();
    this.assign();
    this.warmUp();
    assert(!this.assign(), 'The assignment is no fixed point.');
    assert.deepStrictEqual(this.copies.slice(copies), [], 'A copy began late.');
    for (const { task, to } of this.moves.slice(moves)) {
      assert(targets(task)[0] === to, `${task} did not go to its first target.`);
    }
    if (this.isRunning) this.#checkSettled();
  }

  #check(before, result) {
    const after = before.map(({ id }) => ({ id, ...result.get(id) }));
    const owners = holders(after, ({ active }) => active);
    const followers = holders(after, ({ following }) => following);
    const targets = holders(after, ({ arriving = [] }) => arriving);
    const lastOwners = holders(before, ({ active }) => active);
    const warm = holders(before, (instance) => instance.warm);
    const takesStandbys = (id) => this.instances.get(id).standbyReplicas > 0;
    const takers = before.filter(({ id }) => takesStandbys(id)).length;
    const { replicas } = this;
    for (const task of this.tasks) {
      const [owner, ...rivals] = owners(task);
      const following = followers(task);
      assert(owner !== undefined && rivals.length === 0, `${task} has not one owner.`);
      assert(new Set([owner, ...following]).size > following.length, `${task} is held twice.`);
      if (!this.logged.has(task)) {
        assert(following.length === 0, `${task} has no changelog to follow.`);
        continue;
      }
      const isWarm = (id) => warm(task).includes(id);
      const [lastOwner] = lastOwners(task);
      const mustBeWarm = lastOwner === undefined ? warm(task).length > 0 : owner !== lastOwner;
      assert(!mustBeWarm || isWarm(owner), `${task} went to a cold instance.`);
      const mayFollow = (id) => takesStandbys(id) || targets(task).includes(id);
      assert(following.every(mayFollow), `${task} has a standby that wants none.`);
      if (targets(task).length === 0) {
        const wanted = Math.min(replicas, takers - Number(takesStandbys(owner)));
        assert(following.length >= wanted, `${task} has too few standbys.`);
      }
      const couldStandBy = warm(task).filter((id) => id !== owner && takesStandbys(id));
      assert(
        following.filter(isWarm).length >= Math.min(replicas, couldStandBy.length),
        `${task} lost a warm standby.`,
      );
    }
  }

  #checkSettled() {
    const { all, replicas } = this;
    const spreadOf = (isCounted) =>
      spread(all.map(({ active }) => active.filter(isCounted).length));
    for (const { id } of this.subtopologies) {
      assert(spreadOf((task) => task.startsWith(`${id}_`)) <= 1, `${id} is not balanced.`);
    }
    assert(spreadOf((task) => this.logged.has(task)) <= 1, 'The logged tasks are not balanced.');
    assert(spreadOf(() => true) <= 1, 'The totals are not balanced.');

    const takers = all.filter(({ standbyReplicas }) => standbyReplicas > 0);
    const followers = holders(all, ({ following }) => following);
    const zoneOf = (id) => this.instances.get(id).zone ?? id;
    const zones = new Set(takers.map(({ id }) => zoneOf(id)));
    for (const task of this.logged) {
      const owner = this.instances.get(this.ownerOf(task));
      const wanted = Math.min(replicas, takers.length - Number(owner.standbyReplicas > 0));
      assert(followers(task).length === wanted, `${task} has not ${wanted} standbys.`);
      const used = new Set([owner.id, ...followers(task)].map(zoneOf)).size;
      const possible = zones.size + Number(!zones.has(zoneOf(owner.id)));
      assert(used === Math.min(wanted + 1, possible), `${task} is in too few zones.`);
    }
    // Zones of unequal size cannot be balanced with each other.
    for (const zone of new Set(takers.map((taker) => taker.zone))) {
      const loads = takers
        .filter((taker) => taker.zone === zone)
        .map(({ active, following }) => [...active, ...following])
        .map((held) => held.filter((task) => this.logged.has(task)).length);
      assert(spread(loads) <= 2, `The copies are not balanced: ${loads}.`);
    }
  }
}

module.exports = { AssignedGroup, spread };
