// Chooses the instances that stand by for each task once all warm-ups have ended.
//
// An instance's load is the logged tasks that it runs or stands by for. A promotion, or an owner
// and a standby that change places, leaves every load as it is, and so moves no other standby.
import { ACTIVE, FOLLOWING, has, LEAVING, WARM } from './candidates';
import type { Candidate, Task } from './candidates';

/** A logged task's copies. */
interface Placement {
  readonly task: Task;
  readonly target: number;
  readonly standbys: number[];
}

/** Returns each task's standbys, in as many zones as there can be, and otherwise balanced. */
export function chooseStandbys(
  tasks: readonly Task[],
  targets: readonly number[],
  candidates: readonly Candidate[],
  replicas: number,
): number[][] {
  const placements = tasks.map((task, at) => ({ task, target: targets[at]!, standbys: [] }));
  const logged = placements.filter(({ task }) => task.subtopology.isLogged);
  if (replicas > 0) new Standbys(logged, candidates, replicas).place();
  return placements.map(({ standbys }) => standbys);
}

class Standbys {
  readonly #placements: readonly Placement[];
  readonly #replicas: number;
  /** The instances that take standbys. */
  readonly #takers: number[];
  readonly #takersZones: Set<number>;
  // By instance.
  readonly #isTaker: boolean[];
  /** An instance that names no zone is in one of its own. */
  readonly #zones: number[];
  readonly #loads: Int32Array;
  readonly #held: Set<Placement>[];
  /** How many of the instance's tasks each other instance stands by for. */
  readonly #shared: Int32Array[];

  constructor(
    placements: readonly Placement[],
    candidates: readonly Candidate[],
    replicas: number,
  ) {
    this.#placements = placements;
    this.#replicas = replicas;
    this.#isTaker = candidates.map(({ standbyReplicas }) => standbyReplicas > 0);
    this.#takers = [...candidates.keys()].filter((instance) => this.#isTaker[instance]);
    const named = new Map(candidates.map(({ zone }, instance) => [zone, instance]));
    this.#zones = candidates.map(({ zone }, at) => (zone === undefined ? at : named.get(zone)!));
    this.#takersZones = new Set(this.#takers.map((taker) => this.#zones[taker]!));
    this.#loads = new Int32Array(candidates.length);
    this.#held = candidates.map(() => new Set());
    this.#shared = candidates.map(() => new Int32Array(candidates.length));
    for (const { target } of placements) this.#loads[target]!++;
  }

  place(): void {
    for (const placement of this.#placements) this.#keep(placement);
    for (const placement of this.#placements) this.#trim(placement);
    let total = 0;
    for (const taker of this.#takers) total += this.#loads[taker]!;
    for (const placement of this.#placements) total += this.#missing(placement);
    const share = Math.ceil(total / this.#takers.length);
    for (const placement of this.#placements) {
      while (this.#missing(placement) > 0) this.#add(placement, this.#choose(placement, share));
    }
    while (this.#level());
  }

  #add(placement: Placement, instance: number): void {
    placement.standbys.push(instance);
    this.#held[instance]!.add(placement);
    this.#loads[instance]!++;
    this.#shared[placement.target]![instance]!++;
  }

  #remove(placement: Placement, instance: number): void {
    placement.standbys.splice(placement.standbys.indexOf(instance), 1);
    this.#held[instance]!.delete(placement);
    this.#loads[instance]!--;
    this.#shared[placement.target]![instance]!--;
  }

  #missing({ target, standbys }: Placement): number {
    const others = this.#takers.length - Number(this.#isTaker[target]);
    return Math.min(this.#replicas, others) - standbys.length;
  }

  /** Whether a copy other than that of `except` is in the instance's zone. */
  #sharesZone({ target, standbys }: Placement, instance: number, except = instance): boolean {
    const zone = this.#zones[instance];
    if (this.#zones[target] === zone) return true;
    for (const other of standbys) if (other !== except && this.#zones[other] === zone) return true;
    return false;
  }

  /** How many zones could have a copy of the task, and have none. */
  #unusedZones({ target, standbys }: Placement): number {
    const used = new Set([target, ...standbys].map((instance) => this.#zones[instance]!));
    const isTargetApart = !this.#takersZones.has(this.#zones[target]!);
    return this.#takersZones.size - used.size + Number(isTargetApart);
  }

  /** Starts from the copies that there are, including that of an owner that gives the task up. */
  #keep(placement: Placement): void {
    for (const { instance, lists } of placement.task.copies) {
      const stays = lists & (ACTIVE | FOLLOWING) && !(lists & LEAVING);
      if (stays && this.#isTaker[instance] && instance !== placement.target) {
        this.#add(placement, instance);
      }
    }
  }

  /** Drops the standbys that are too many, and those that take the place of an unused zone's. */
  #trim(placement: Placement): void {
    const { task, standbys } = placement;
    const isDoubled = (instance: number): boolean => this.#sharesZone(placement, instance);
    while (
      this.#missing(placement) < 0 ||
      (standbys.some(isDoubled) && this.#missing(placement) < this.#unusedZones(placement))
    ) {
      const [worst] = standbys.toSorted(
        (a, b) =>
          Number(isDoubled(b)) - Number(isDoubled(a)) ||
          Number(has(task, a, WARM)) - Number(has(task, b, WARM)) ||
          this.#loads[b]! - this.#loads[a]! ||
          Number(a === task.owner) - Number(b === task.owner),
      );
      this.#remove(placement, worst!);
    }
  }

  /**
   * The best instance for one more standby: in an unused zone, then below its `share`, then with
   * files, then standing by for the fewest of the target's tasks, then with the least load.
   */
  #choose(placement: Placement, share: number): number {
    const { task, target, standbys } = placement;
    const shared = this.#shared[target]!;
    const loads = this.#loads;
    const step = this.#placements.length + 1;
    const noFiles = step * step;
    const isFull = 2 * noFiles;
    const isDoubled = 2 * isFull;
    let best = -1;
    let least = Infinity;
    const consider = (instance: number, base: number): void => {
      const load = loads[instance]!;
      let cost = base + (load < share ? shared[instance]! * step + load : isFull + load * step);
      if (cost >= least) return;
      if (this.#sharesZone(placement, instance)) cost += isDoubled;
      if (cost >= least || instance === target || standbys.includes(instance)) return;
      best = instance;
      least = cost;
    };
    for (const { instance } of task.copies) {
      if (this.#isTaker[instance] && loads[instance]! < share) consider(instance, 0);
    }
    if (least >= noFiles) for (const instance of this.#takers) consider(instance, noFiles);
    return best;
  }

  /** Moves standbys from the most to the least loaded instances. False if it moved none. */
  #level(): boolean {
    const loads = this.#loads;
    const order = this.#takers.toSorted((a, b) => loads[a]! - loads[b]!);
    const sortIn = (from: number, step: 1 | -1): void => {
      const instance = order[from]!;
      let at = from;
      while (order[at + step] !== undefined) {
        if ((loads[instance]! - loads[order[at + step]!]!) * step <= 0) break;
        order[at] = order[at + step]!;
        at += step;
      }
      order[at] = instance;
    };
    const closedZones = this.#zones.map(() => new Set<number>());
    let hasMoved = false;
    while (order.length > 1) {
      const to = order[0]!;
      let high = order.length;
      let placement;
      while (placement === undefined && loads[order[--high]!]! > loads[to]! + 1) {
        placement = this.#movable(order[high]!, to, closedZones[order[high]!]!);
      }
      if (placement === undefined) {
        order.shift();
        continue;
      }
      this.#remove(placement, order[high]!);
      sortIn(high, -1);
      this.#add(placement, to);
      sortIn(0, 1);
      hasMoved = true;
    }
    return hasMoved;
  }

  /**
   * The standby that is best moved between two instances, of those that lose no zone by it.
   * `closedZones` remembers where there is none, since zones of unequal size stay unbalanced.
   */
  #movable(from: number, to: number, closedZones: Set<number>): Placement | undefined {
    if (closedZones.has(this.#zones[to]!)) return undefined;
    let isClosed = true;
    let best;
    let least = Infinity;
    for (const placement of this.#held[from]!) {
      if (this.#sharesZone(placement, to, from) && !this.#sharesZone(placement, from)) continue;
      isClosed = false;
      const { task, target, standbys } = placement;
      if (target === to || standbys.includes(to)) continue;
      const hasFiles = task.copies.some(({ instance }) => instance === to);
      const shared = this.#shared[target]!;
      // Best is a copy that is there already, and next one that spreads the target's tasks.
      const cost = hasFiles ? -Infinity : shared[to]! - shared[from]!;
      if (cost < least) [best, least] = [placement, cost];
    }
    if (isClosed) closedZones.add(this.#zones[to]!);
    return best;
  }
}
