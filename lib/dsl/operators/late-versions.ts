// Reports records that are older than the history of a versioned store.
import type { RecordCursor } from '../../log/batch';
import type { TaskContext } from '../../topology/graph';

const REMEDY = "Raise the store's historyRetentionMs";

function timeOf(task: TaskContext, name: string): number {
  const store = task.store(name);
  return Math.min(store.storeTime(), store.timeLimit);
}

export function reportRejectedVersion(
  task: TaskContext,
  store: string,
  record: RecordCursor,
): void {
  const consequence = `whose history does not reach that far back, so it is dropped. ${REMEDY}`;
  task.handleLate(record, { store, time: timeOf(task, store), consequence }, 1);
}

/** Reports a record that found no row as of its timestamp, if the history starts after that. */
export function reportIfBeforeHistory(
  task: TaskContext,
  store: string,
  historyRetentionMs: number,
  record: RecordCursor,
): void {
  const time = timeOf(task, store);
  if (record.timestamp >= time - historyRetentionMs) return;
  const consequence = `whose history does not reach that far back, so it is joined to no row. ${REMEDY}`;
  task.handleLate(record, { store, time, consequence }, 0);
}
