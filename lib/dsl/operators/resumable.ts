// Emits what a join's store holds and has come due: at once if it is little, and else in steps.
import type { RecordCursor } from '../../log/batch';
import { viewOf } from '../../support/bytes';
import { setInt64 } from '../../support/int64';
import type { TaskServices } from '../../topology/task-services';

/** How many records one step should emit. */
export const RECORDS_PER_STEP = 500;

/** The least store key that has this timestamp after `zeros` zero bytes. */
export function timeBound(timestamp: number, zeros = 0): Buffer {
  const bound = Buffer.allocUnsafe(zeros + 8).fill(0);
  setInt64(viewOf(bound), zeros, Math.min(timestamp, Number.MAX_SAFE_INTEGER));
  return bound;
}

/**
 * `step` returns whether more may be due. Its progress must be in the store, since commits fall
 * between steps. The returned function starts a run, unless one is under way.
 */
export function stepwise(
  task: TaskServices,
  step: (record: RecordCursor) => boolean,
): (record: RecordCursor, canForward?: boolean) => void {
  let isUnderWay = false;
  const resumed = (record: RecordCursor): boolean => {
    isUnderWay = false;
    return (isUnderWay = step(record));
  };
  return (record, canForward = true) => {
    if (isUnderWay || (canForward && !step(record))) return;
    isUnderWay = true;
    task.resume(record, resumed);
  };
}
