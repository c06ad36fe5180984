// What the assignor is told and what it answers, and the same facts arranged by task.

/** The tasks of a sub-topology are `<id>_0` to `<id>_<partitions - 1>`. */
export interface AssignedSubtopology {
  readonly id: number;
  readonly partitions: number;
  /** It has a store with a changelog, so its tasks can have standbys and must be warmed to move. */
  readonly isLogged: boolean;
}

export interface InstanceTasks {
  /** The tasks that the instance runs. */
  readonly active: readonly string[];
  /** The tasks whose changelogs it follows, as a standby or to warm them up. */
  readonly following: readonly string[];
  /** Those of `following` that move to it once they are warm. Absent if there are none. */
  readonly arriving?: readonly string[] | undefined;
  /** Those of its tasks that it keeps only until another copy is warm. Absent if there are none. */
  readonly leaving?: readonly string[] | undefined;
}

/**
 * Its `InstanceTasks` are those of the last assignment. `arriving` and `leaving` are what keeps a
 * move on its course, since a warm-up looks like any standby. Unknown task ids are ignored.
 */
export interface Candidate extends InstanceTasks {
  readonly id: string;
  readonly zone?: string | undefined;
  /** Its `standbyReplicas`. The highest of all applies, and an instance with 0 gets no standbys. */
  readonly standbyReplicas: number;
  /** The tasks whose stores it has open and up to date, as their owner or as a follower. */
  readonly warm: readonly string[];
  /** The tasks of which it has files, however old. */
  readonly files: readonly string[];
  /** The tasks that it was running when it last stopped. */
  readonly previous: readonly string[];
}

/** The lists of a candidate that can name a task, as bits. */
export const ACTIVE = 1;
export const FOLLOWING = 2;
export const ARRIVING = 4;
export const LEAVING = 8;
export const WARM = 16;
export const FILES = 32;
export const PREVIOUS = 64;

const LISTS = [
  ['active', ACTIVE],
  ['following', FOLLOWING],
  ['arriving', ARRIVING],
  ['leaving', LEAVING],
  ['warm', WARM],
  ['files', FILES],
  ['previous', PREVIOUS],
] as const;

/** What one instance has of one task. An instance is an index into the sorted candidates. */
export interface Copy {
  readonly instance: number;
  lists: number;
}

export interface Task {
  readonly id: string;
  readonly subtopology: AssignedSubtopology;
  /** In the order of the instances. */
  readonly copies: Copy[];
  /** The instance that runs it by the last assignment. */
  owner: number | undefined;
}

/** Whether any of the instance's `lists` names the task. */
export function has(task: Task, instance: number, lists: number): boolean {
  return task.copies.some((copy) => copy.instance === instance && (copy.lists & lists) !== 0);
}

/** All tasks, in the order of the sub-topologies and their partitions. */
export function tasksOf(
  subtopologies: readonly AssignedSubtopology[],
  candidates: readonly Candidate[],
): Task[] {
  const tasks = new Map<string, Task>();
  for (const subtopology of subtopologies) {
    for (let partition = 0; partition < subtopology.partitions; partition++) {
      const id = `${subtopology.id}_${partition}`;
      tasks.set(id, { id, subtopology, copies: [], owner: undefined });
    }
  }
  candidates.forEach((candidate, instance) => {
    for (const [name, list] of LISTS) {
      for (const id of candidate[name] ?? []) {
        const task = tasks.get(id);
        if (task === undefined) continue;
        const last = task.copies.at(-1);
        if (last?.instance === instance) last.lists |= list;
        else task.copies.push({ instance, lists: list });
        if (list === ACTIVE) task.owner ??= instance;
      }
    }
  });
  return [...tasks.values()];
}
