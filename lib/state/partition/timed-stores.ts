// Window, session and versioned stores as operators use them, over `task.store(name)`. That store
// itself takes `{ key, window }` keys in `get`, `put` and `listen`, and has `select` for ranges.
import type { RecordCursor } from '../../log/batch';
import type { ReadMode } from '../native/addon';
import type { RowScan } from '../native/row-scan';
import type { TaskStore } from './store-spec';

/** Saves an allocation for each read and write. Times must be whole numbers from 0 to 2^53. */
class WindowedRows {
  private readonly windowed = { key: null as unknown, window: { start: 0, end: 0 } };

  constructor(readonly rows: TaskStore) {}

  protected keyOf(key: unknown, start: number, end: number): unknown {
    const { windowed } = this;
    windowed.key = key;
    windowed.window.start = start;
    windowed.window.end = end;
    return windowed;
  }
}

/** Reads hide the windows that start at or before the store's time less its retention. */
export class WindowAccess extends WindowedRows {
  /** Undefined on a miss. Sets `rows.lastTimestamp`. With duplicates, use `fetch`. */
  get(key: unknown, start: number, record: RecordCursor, mode?: ReadMode): unknown {
    return this.rows.get(this.keyOf(key, start, start), record, mode);
  }

  /** Null deletes. With duplicates it is only logged. */
  put(key: unknown, start: number, value: unknown, record: RecordCursor): void {
    this.rows.put(this.keyOf(key, start, start), value, record);
  }

  /** The key's windows that start in [from, to], and duplicates in the order of their puts. */
  fetch(key: unknown, from: number, to: number, record: RecordCursor, reverse = false): RowScan {
    return this.rows.select({ key, from, to, reverse }, record);
  }
}

/** Reads hide the sessions that end at or before the store's time less its retention. */
export class SessionAccess extends WindowedRows {
  get(key: unknown, start: number, end: number, record: RecordCursor, mode?: ReadMode): unknown {
    return this.rows.get(this.keyOf(key, start, end), record, mode);
  }

  /** Null deletes. */
  put(key: unknown, start: number, end: number, value: unknown, record: RecordCursor): void {
    this.rows.put(this.keyOf(key, start, end), value, record);
  }

  /** By end, and then by start. Both bounds are inclusive. */
  find(key: unknown, earliestEnd: number, latestStart: number, record: RecordCursor): RowScan {
    return this.rows.select({ key, from: earliestEnd, latestStart }, record);
  }
}

/** What `VersionedStore.put` returns, unless it is when the next version begins. */
export const VersionPut = {
  latest: -1,
  /** Older than the store's time less its history retention. It is not logged. */
  rejected: -2,
} as const;

/** `rows.get` gives a key's latest version. */
export class VersionedAccess {
  /** Of the version that `getAsOf` last returned, or -1 on a miss. */
  lastTimestamp = -1;
  /** When the version after it begins, or -1 if there is none. */
  lastValidTo = -1;

  constructor(readonly rows: TaskStore) {}

  /** Undefined on a miss. Before the history's start, only the latest version can be found. */
  getAsOf(key: unknown, time: number, record: RecordCursor, mode?: ReadMode): unknown {
    const versions = this.rows.select({ key, from: time, to: time, byTime: true, mode }, record);
    const found = versions.next();
    this.lastTimestamp = found ? versions.timestamp : -1;
    this.lastValidTo = found ? versions.time : -1;
    return found ? (versions.value() ?? undefined) : undefined;
  }

  /** Adds a version that is valid from `record.timestamp`. Null is a delete from then on. */
  put(key: unknown, value: unknown, record: RecordCursor): number {
    return this.rows.putNow(key, value, record);
  }
}
