// Tumbling and hopping windows.
import type { Folds } from '../aggregator';
import { resultTimestamp } from '../timestamps';
import type { WindowUpdater, WindowRows } from './window-rows';

export function hopping(rows: WindowRows, { initialize, add }: Folds): WindowUpdater {
  const { spanMs: sizeMs, advanceMs } = rows.windowing.windows;
  const { futureCheck } = rows.task;
  const { store, totals } = rows;
  return (key, value, record, firstOpen) => {
    const { timestamp } = record;
    let missed = 0;
    const earliest = Math.max(0, timestamp - sizeMs + advanceMs);
    for (let start = earliest - (earliest % advanceMs); start <= timestamp; start += advanceMs) {
      if (start < firstOpen) {
        missed++;
        continue;
      }
      // The old row is read separately, because a callback may change the total in place.
      const oldValue = rows.needsOldValue
        ? (store.get(store.windowKey(key, start), record) ?? initialize())
        : null;
      const stored = totals.get(store.windowKey(key, start), record);
      const latest = resultTimestamp(futureCheck, timestamp, store.lastTimestamp);
      const total = add(key, value, stored ?? initialize(), record);
      rows.write(key, start, start + sizeMs, total, record, oldValue, latest);
    }
    return missed;
  };
}
