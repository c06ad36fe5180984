// The handlers that make a table from records, or from another table row by row.
import type { RecordCursor } from '../../log/batch';
import { type Handler, type TaskContext, fanOut } from '../../topology/graph';
import type { CreateHandler } from '../graph/graph-builder';
import { RowWriter, type TableNode } from '../graph/table-node';

/** Computes a row from the parent table's, which is not null. Null means no row. */
export type Derive = (key: unknown, value: unknown, record: RecordCursor) => unknown;

function writerFor(
  task: TaskContext,
  rows: TableNode,
  children: readonly Handler[],
): RowWriter | undefined {
  return rows.store && new RowWriter(task, rows, children);
}

export function upserting(rows: TableNode): CreateHandler {
  return (task, children) => {
    const writer = writerFor(task, rows, children);
    const forward = fanOut(children);
    return (key, value, record) => {
      if (key === null) task.countDropped();
      else if (!writer) forward(key, value, record, null);
      else writer.write(key, value, record, writer.needsOldValue ? writer.read(key, record) : null);
    };
  };
}

/** With `skipsAbsent`, a row that is known to be absent before and after is no change. */
export function deriving(rows: TableNode, derive: Derive, skipsAbsent: boolean): CreateHandler {
  return (task, children) => {
    const writer = writerFor(task, rows, children);
    const forward = fanOut(children);
    const { sendsOldValues } = rows;
    return (key, parentValue, record, parentOldValue) => {
      const value = parentValue === null ? null : derive(key, parentValue, record);
      const maySkip = skipsAbsent && sendsOldValues && value === null;
      let oldValue = null;
      if (writer) {
        if (writer.needsOldValue || maySkip) oldValue = writer.read(key, record);
      } else if (sendsOldValues && parentOldValue !== null) {
        oldValue = derive(key, parentOldValue, record);
      }
      if (maySkip && oldValue === null) return;
      if (writer) writer.write(key, value, record, oldValue);
      else forward(key, value, record, oldValue);
    };
  };
}
