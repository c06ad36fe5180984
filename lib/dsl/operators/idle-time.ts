// The opt-in idle timeout: while input is quiet, an operator's time follows the wall clock.
import type { RecordCursor } from '../../log/batch';
import type { EventClock } from '../../topology/event-clock';
import type { CommittedNumber, TaskServices } from '../../topology/task-services';

interface IdleTimeout {
  readonly idleTimeoutMs: number;
  readonly clock: EventClock;
  /** The latest timestamp of the operator's records, or -1. */
  readonly latest: () => number;
  /** The time at which all that the operator holds is due. Its time goes no further. */
  readonly limit: (latest: number) => number;
  /** Called when the idle time has moved. */
  readonly advanced: (record: RecordCursor) => void;
}

/** How far quiet spells have moved the time of the operator that `owner` names, or -1. */
export function idleTimeOf(task: TaskServices, owner: string): CommittedNumber {
  return task.committedNumber(`${owner} idle`);
}

/**
 * Returns the idle time. The operator's time is the later of that and its records'. Each spell
 * counts from the latest record, so that many short ones do not add up.
 */
export function advanceWhenIdle(
  task: TaskServices,
  owner: string,
  timeout: IdleTimeout,
): CommittedNumber {
  const idle = idleTimeOf(task, owner);
  task.onIdle(timeout.idleTimeoutMs, (record, quietMs) => {
    const latest = timeout.latest();
    if (latest < 0) return false;
    const limit = timeout.limit(latest);
    const time = Math.min(latest + Math.floor(quietMs), limit, timeout.clock.idleLimit);
    if (time > idle.value) {
      idle.value = time;
      timeout.advanced(record);
    }
    return idle.value < limit;
  });
  return idle;
}
