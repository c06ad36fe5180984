// Session windows. A record merges the sessions of its key that lie within the gap of it.
import type { RecordCursor } from '../../../log/batch';
import type { Folds } from '../aggregator';
import type { WindowUpdater, WindowRows } from './window-rows';

/** A record merges at most two sessions: the one before it and the one after it. */
const MOST_MERGED = 2;

export function session(rows: WindowRows, { initialize, add, merge }: Folds): WindowUpdater {
  const { task, windowing } = rows;
  const gapMs = windowing.windows.spanMs;
  const { store } = rows;
  /** The start and the end of each session that the record touches. */
  const bounds: number[] = [];
  // A crash between a merge's put and its deletes leaves the old sessions inside the merged one,
  // which already has their totals.
  const totalOfOutermost = (key: unknown, record: RecordCursor): unknown => {
    let total = initialize();
    for (let at = 0; at < bounds.length; at += 2) {
      const [start, end] = [bounds[at]!, bounds[at + 1]!];
      const isWithin = bounds.some(
        (from, other) =>
          other % 2 === 0 && other !== at && from <= start && end <= bounds[other + 1]!,
      );
      if (!isWithin)
        total = merge!(key, total, store.get(store.windowKey(key, start, end), record), record);
    }
    return total;
  };
  // Faster partitions can fill the store far ahead of a record, so a scan stops at the latest end
  // that a session in reach can have. The lengths of sessions from before this run are unknown.
  let longestMs = 0;
  let inheritedUntil = -1;
  task.onInit(() => {
    inheritedUntil = rows.store.storeTime();
  });
  const scan = store.reusableScan();
  const pageRows = MOST_MERGED + 1;
  const selection = { key: null as unknown, from: 0, to: 0, latestStart: 0, pageRows };
  const candidates = (key: unknown, from: number, latestStart: number, record: RecordCursor) => {
    selection.key = key;
    selection.from = from;
    selection.to = Math.max(inheritedUntil, latestStart + longestMs);
    // Unless a crash has left nested sessions, a key's sessions start in the order of their ends.
    selection.latestStart = task.mayRepeat() ? latestStart : Infinity;
    return scan.open(selection, record);
  };
  return (key, value, record, firstOpen) => {
    const { timestamp } = record;
    let start = timestamp;
    let end = timestamp;
    let total = initialize();
    bounds.length = 0;
    const earliestEnd = Math.max(0, timestamp - gapMs, rows.firstMergeable(firstOpen));
    let overlaps = false;
    const latestStart = timestamp + gapMs;
    for (const row = candidates(key, earliestEnd, latestStart, record); row.next();) {
      if (row.start > latestStart) break;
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
      const oldValue = rows.needsOldValue
        ? store.get(store.windowKey(key, oldStart, oldEnd), record)
        : null;
      rows.write(key, oldStart, oldEnd, null, record, oldValue, oldEnd);
    }
    if (end - start > longestMs) longestMs = end - start;
    rows.write(key, start, end, total, record, null, end);
    return 0;
  };
}
