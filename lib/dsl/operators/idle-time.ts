// The opt-in idle timeout: while input is quiet, an operator's time follows the wall clock.
import type { RecordCursor } from '../../log/batch';
import type { CommittedNumber, TaskServices } from '../../topology/task-services';

interface IdleOperator {
  /** The latest timestamp of the operator's records, or -1. */
  readonly latest: () => number;
  /** The time by which everything that the operator holds is due. Idle time stops there. */
  readonly limit: (latest: number) => number;
  /** Called when the idle time has moved. */
  readonly advanced: (record: RecordCursor) => void;
}

/** The time to which idle timeouts have moved the operator named `owner`, or -1. */
export function idleTimeOf(task: TaskServices, owner: string): CommittedNumber {
  return task.committedNumber(`${owner} idle`);
}

/**
 * Returns the idle time of the operator whose clock is `owner`. It must use the later of that and
 * its event time. Each idle period counts from the latest record, so short ones do not add up.
 */
export function advanceWhenIdle(
  task: TaskServices,
  owner: string,
  idleTimeoutMs: number | undefined,
  operator: IdleOperator,
): CommittedNumber {
  if (idleTimeoutMs === undefined) return { value: -1 };
  const idle = idleTimeOf(task, owner);
  const clock = task.clock(owner);
  task.onIdle(idleTimeoutMs, (record, quietMs) => {
    const latest = operator.latest();
    if (latest < 0) return false;
    const limit = operator.limit(latest);
    const time = Math.min(latest + Math.floor(quietMs), limit, clock.idleLimit);
    if (time > idle.value) {
      idle.value = time;
      operator.advanced(record);
    }
    return idle.value < limit;
  });
  return idle;
}
