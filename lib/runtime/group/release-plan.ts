// The pure part of the leader's work: which release runs, and the tasks of each of its members.
import type { CurrentManifest } from '../release/release';
import { type AssignedSubtopology, type InstanceTasks, assignTasks } from './assignor';
import type { Assignment, MemberAssignment, MemberRecord } from './group-records';

const NO_TASKS: InstanceTasks = { active: [], following: [] };

export interface Releases {
  /** The members that run the release of the manifest in force. */
  readonly current: readonly MemberRecord[];
  /** The members of the one release that is to take over. */
  readonly successors: readonly MemberRecord[];
}

/** Of several releases that could take over, the one with the newest instance does. */
export function sortByRelease(
  members: readonly MemberRecord[],
  manifest: CurrentManifest,
  isAbandoned: boolean,
): Releases {
  const current = members.filter(({ release }) => release === manifest.release);
  const able = members.filter(
    ({ succession }) =>
      succession?.manifestVersion === manifest.version &&
      (!succession.wasSuperseded || isAbandoned),
  );
  const newest = able.toSorted(
    (left, right) =>
      right.readBeforeJoin - left.readBeforeJoin || (left.release < right.release ? -1 : 1),
  )[0];
  return { current, successors: able.filter(({ release }) => release === newest?.release) };
}

export function needsDrain({ current, successors }: Releases): boolean {
  return current.length > 0 && successors.some(({ succession }) => succession!.needsDrain);
}

/**
 * The successors wait until they are as many as the current members, so that a rolling update at
 * most doubles an instance's load. A drain cannot wait for that: it needs the old instances, which
 * the update goes on stopping once a new one is ready.
 */
export function isHandoverDue(releases: Releases): boolean {
  const { current, successors } = releases;
  if (successors.length === 0 || current.length === 0) return successors.length > 0;
  if (successors.length < current.length && !needsDrain(releases)) return false;
  const warm = new Set(successors.flatMap((member) => member.warm));
  return subtopologiesOf(successors).every(
    ({ id, partitions, isLogged }) =>
      !isLogged ||
      Array.from({ length: partitions }).every((_, partition) => warm.has(`${id}_${partition}`)),
  );
}

/** While `isSwitching`, nobody runs a task. A successor follows all the tasks that it would get. */
export function assignMembers(
  members: readonly MemberRecord[],
  { current, successors }: Releases,
  last: Assignment | undefined,
  isSwitching: boolean,
): Assignment['members'] {
  const tasks = assignRelease(isSwitching ? [] : current, last);
  if (isSwitching) {
    // With no owners, the assignor would choose other followers each time, and never come to rest.
    for (const { memberId } of current)
      tasks.set(memberId, { active: [], following: last?.members[memberId]?.following ?? [] });
    for (const { memberId } of successors) tasks.set(memberId, last?.members[memberId] ?? NO_TASKS);
  } else if (successors.length > 0) {
    const logged = subtopologiesOf(successors).filter(({ isLogged }) => isLogged);
    const isLogged = (task: string): boolean => logged.some(({ id }) => task.startsWith(`${id}_`));
    for (const [id, { active, following, ...moves }] of assignRelease(successors, last)) {
      const all = [...active.filter(isLogged), ...following].sort();
      tasks.set(id, { ...moves, active: [], following: all });
    }
  }
  return Object.fromEntries(
    members
      .toSorted((left, right) => (left.memberId < right.memberId ? -1 : 1))
      .map(({ memberId, processId, release }): [string, MemberAssignment] => [
        memberId,
        { processId, release, ...(tasks.get(memberId) ?? NO_TASKS) },
      ]),
  );
}

function assignRelease(
  members: readonly MemberRecord[],
  last: Assignment | undefined,
): Map<string, InstanceTasks> {
  if (members.length === 0) return new Map();
  const ids = new Set(members.map(({ memberId }) => memberId));
  // An instance that is back before its tasks were given away takes over from its earlier self.
  const gone = new Map(
    Object.entries(last?.members ?? {})
      .filter(([id, { release }]) => !ids.has(id) && release === members[0]!.release)
      .map(([, tasks]) => [tasks.processId, tasks]),
  );
  const candidates = members.map((member) => {
    const { memberId, processId, claims, warm } = member;
    const tasks = last?.members[memberId] ?? gone.get(processId);
    gone.delete(processId);
    return { ...member, active: claims, ...tasks, id: memberId, warm: [...warm, ...claims] };
  });
  return assignTasks(subtopologiesOf(members), candidates);
}

/** Members can see different partition counts while a topic grows, and the highest is right. */
function subtopologiesOf(members: readonly MemberRecord[]): AssignedSubtopology[] {
  return members[0]!.subtopologies.map(({ id, isLogged }, index) => ({
    id,
    isLogged: isLogged || members.some(({ subtopologies }) => subtopologies[index]!.isLogged),
    partitions: Math.max(...members.map(({ subtopologies }) => subtopologies[index]!.partitions)),
  }));
}
