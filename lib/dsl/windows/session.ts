// Sessions.
import type { RecordCursor } from '../../log/batch';
import { SessionStore } from '../../state/timed-stores';
import type { Folds } from '../aggregator';
import type { Place, WindowRows } from './window-rows';

export function session(rows: WindowRows, { initialize, add, merge }: Folds): Place {
  const { task, windowing } = rows;
  const gapMs = windowing.windows.spanMs;
  const store = new SessionStore(rows.store);
  /** The start and the end of each session that the record touches. */
  const bounds: number[] = [];
  // A crash between a merge's put and its deletes leaves sessions within the one that has their totals.
  const totalOfOutermost = (key: unknown, record: RecordCursor): unknown => {
    let total = initialize();
    for (let at = 0; at < bounds.length; at += 2) {
      const [start, end] = [bounds[at]!, bounds[at + 1]!];
      const isWithin = bounds.some(
        (from, other) =>
          other % 2 === 0 && other !== at && from <= start && end <= bounds[other + 1]!,
      );
      if (!isWithin) total = merge!(key, total, store.get(key, start, end, record), record);
    }
    return total;
  };
  return (key, value, record, firstOpen) => {
    const { timestamp } = record;
    let start = timestamp;
    let end = timestamp;
    let total = initialize();
    bounds.length = 0;
    const earliestEnd = Math.max(0, timestamp - gapMs, rows.firstMergeable(firstOpen));
    let overlaps = false;
    for (const row = store.find(key, earliestEnd, timestamp + gapMs, record); row.next();) {
      overlaps ||= bounds.length > 0 && row.start <= bounds.at(-1)!;
      bounds.push(row.start, row.end);
      start = Math.min(start, row.start);
      end = Math.max(end, row.end);
      total = merge!(key, total, row.value(), record);
    }
    if (overlaps && task.mayRepeat()) total = totalOfOutermost(key, record);
    if (end < firstOpen) return 1;
    // If a callback throws and the record is skipped, the old sessions must still be there.
    total = add(key, value, total, record);
    for (let at = 0; start < end && at < bounds.length; at += 2) {
      const [oldStart, oldEnd] = [bounds[at]!, bounds[at + 1]!];
      const oldValue = rows.needsOldValue ? store.get(key, oldStart, oldEnd, record) : null;
      rows.write(key, oldStart, oldEnd, null, record, oldValue, oldEnd);
    }
    rows.write(key, start, end, total, record, null, end);
    return 0;
  };
}
