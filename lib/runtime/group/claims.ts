// The rules that give each task one owner. They do not trust the leader, or its list of members.
//
// A member claims tasks in its record, for one generation. The control topic puts all records in one
// order, so of two members that claim a task in a generation, the second reads the first's claim
// before its own, and withdraws. The coordinator refuses the commits of every other generation.
import type { Announcement, Assignment, MemberRecord } from './group-records';

interface Claimant extends Pick<Announcement, 'memberId' | 'generation' | 'readBeforeJoin'> {
  /** The generation in which the instance first joined. */
  readonly firstGeneration: number;
  /** It has joined a generation no later than one that it had lost, as when a group is deleted. */
  readonly hasOutlivedGroup: boolean;
}

/** Releases number their tasks differently, so a claim of another release is on every task. */
export function claimsTask(record: Announcement, task: string, release: string): boolean {
  return record.release === release ? record.claims.includes(task) : record.claims.length > 0;
}

/**
 * The other members whose claims stand. A claim of an earlier generation cannot commit, but it
 * stands while its member is in the assignment, since that member is about to renew it. Within a
 * generation, a member can depart only by giving way to a static member with the same instance id.
 * A group that was deleted counts its generations from 1 again, so its old claims seem to be ahead.
 * A member that has outlived it cannot tell those from claims that really are ahead. But then its own
 * generation is over, so it may pass them over until it reaches theirs.
 */
export function rivalsOf(
  self: Claimant,
  records: Iterable<MemberRecord>,
  assignment: Assignment | undefined,
): MemberRecord[] {
  const all = [...records];
  const isOfDeletedGroup = ({ offset, generation }: MemberRecord): boolean =>
    offset < self.readBeforeJoin && generation >= self.firstGeneration;
  const wasReplaced = ({ memberId, instanceId }: MemberRecord): boolean =>
    instanceId !== undefined &&
    all.some((other) => other.instanceId === instanceId && other.memberId !== memberId);
  return all.filter((record) => {
    const { memberId, generation, claims } = record;
    if (claims.length === 0 || memberId === self.memberId) return false;
    if (generation < self.generation || (generation > self.generation && self.hasOutlivedGroup))
      return assignment?.members[memberId] !== undefined;
    if (!assignment?.departed.includes(memberId)) return true;
    return !wasReplaced(record) && !isOfDeletedGroup(record);
  });
}

/** One member's claims. It must be shown every member's record, in the order of the topic. */
export class Claims {
  /** The tasks that this member owns. */
  readonly held = new Set<string>();
  /** The generation in which `held` was last confirmed. */
  private generation: number | undefined;
  /** The claims that are not confirmed yet, each with the first `sequence` that can carry it. */
  private readonly asked = new Map<string, number>();

  constructor(private readonly release: string) {}

  /** What the member's record must list. */
  get all(): string[] {
    return [...this.held, ...this.asked.keys()].sort();
  }

  has(task: string): boolean {
    return this.held.has(task) || this.asked.has(task);
  }

  ask(task: string, sequence: number): void {
    this.asked.set(task, sequence);
  }

  /** The task must have stopped, with no commit or record of it under way. */
  drop(task: string): void {
    this.held.delete(task);
    this.asked.delete(task);
  }

  /** A new generation voids the assignment by which tasks were asked for. */
  withdrawAsked(): void {
    this.asked.clear();
  }

  clear(): void {
    this.held.clear();
    this.asked.clear();
    this.generation = undefined;
  }

  /** Whether another member's record takes a held task, in a generation that it was not renewed in. */
  isOvertakenBy(record: MemberRecord): boolean {
    const isLater = this.generation !== undefined && record.generation > this.generation;
    return isLater && [...this.held].some((task) => claimsTask(record, task, this.release));
  }

  /**
   * Takes this member's own record of its present generation, with the rivals whose records came
   * before it. Returns whether the member can commit in that generation only from now on.
   */
  confirm(own: MemberRecord, rivals: readonly MemberRecord[]): boolean {
    for (const [task, sequence] of this.asked) {
      if (sequence > own.sequence || !own.claims.includes(task)) continue;
      this.asked.delete(task);
      if (!rivals.some((rival) => claimsTask(rival, task, this.release))) this.held.add(task);
    }
    const isNew = this.generation !== own.generation;
    this.generation = own.generation;
    return isNew;
  }
}
