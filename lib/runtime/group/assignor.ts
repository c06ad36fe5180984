// Decides which instance runs each task, and which instances keep copies of it. It is a pure
// function, which the group's leader calls whenever an instance or its copies have changed.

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
}

/** `active` and `following` are those of the last assignment. Unknown task ids are ignored. */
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

/** Returns the tasks of each candidate, by its id. */
export function assignTasks(
  subtopologies: readonly AssignedSubtopology[],
  candidates: readonly Candidate[],
): Map<string, InstanceTasks> {
  const tasks = subtopologies.flatMap(({ id, partitions }) =>
    Array.from({ length: partitions }, (_, partition) => `${id}_${partition}`),
  );
  return new Map(
    candidates.map(({ id }, index) => [
      id,
      { active: tasks.filter((_, at) => at % candidates.length === index), following: [] },
    ]),
  );
}
