// Sliding windows. A record has a left window, which ends at it, and a right window, which starts 1
// ms after it and is stored once it holds a record. Records before `differenceMs` share the window
// at 0. A row has its latest record's timestamp, from which a record finds its neighbours.
import type { RecordCursor } from '../../../log/batch';
import type { RowScan } from '../../../state/native/row-scan';
import type { TaskStore } from '../../../state/partition/store-spec';
import type { Folds } from '../aggregator';
import type { WindowUpdater, WindowRows } from './window-rows';

const NONE = -1;

/** The fields that are not read-only describe the record that is being added. */
class SlidingWindows {
  private readonly store: TaskStore;
  private readonly scan: RowScan;
  private readonly differenceMs: number;
  private key: unknown;
  private value: unknown;
  private record!: RecordCursor;
  private firstOpen = 0;
  private missed = 0;
  /** The starts of the stored windows around the record. */
  private readonly starts: number[] = [];
  /** The total for the record's right window, if that is not stored yet and is not empty. */
  private rightTotal: unknown;
  private rightTimestamp = NONE;

  constructor(
    private readonly rows: WindowRows,
    private readonly folds: Folds,
  ) {
    this.store = rows.store;
    this.scan = rows.store.reusableScan();
    this.differenceMs = rows.windowing.windows.spanMs;
  }

  readonly add: WindowUpdater = (key, value, record, firstOpen) => {
    if (record.timestamp < firstOpen) return 1;
    this.missed = 0;
    this.key = key;
    this.value = value;
    this.record = record;
    this.firstOpen = firstOpen;
    this.starts.length = 0;
    this.rightTimestamp = NONE;
    if (record.timestamp < this.differenceMs) this.addEarly(record.timestamp);
    else this.addAt(record.timestamp);
    return this.missed;
  };

  private addAt(time: number): void {
    const { differenceMs, starts } = this;
    const left = time - differenceMs;
    let previousTime = NONE;
    let previousStart = NONE;
    const from = Math.max(0, left - differenceMs);
    const selection = { key: this.key, from, to: time + 1, reverse: true };
    for (const row = this.scan.open(selection, this.record); row.next();) {
      const { start, timestamp } = row;
      if (start < left) {
        previousTime = timestamp;
        previousStart = start;
        break;
      }
      starts.push(start);
      if (start > time) continue;
      if (start > left && starts.length === 1) this.planRight(start, timestamp);
      this.update(start, start, timestamp, row.value());
      if (start > left) continue;
      if (timestamp < time) previousTime = timestamp;
      // An earlier record with this timestamp made all the windows, unless a crash interrupted it.
      else if (!this.rows.task.mayRepeat()) return;
    }
    if (previousTime !== NONE && previousTime + 1 >= left) this.openAfter(previousTime);
    if (starts.at(-1) !== left)
      this.update(left, previousTime >= left ? previousStart : NONE, time);
    this.openRight();
  }

  private addEarly(time: number): void {
    const found = [];
    const selection = { key: this.key, from: 0, to: time + 1, reverse: false };
    for (const row = this.scan.open(selection, this.record); row.next();)
      found.push({ start: row.start, timestamp: row.timestamp });
    const [first, last] = [found[0], found.at(-1)];
    const shared = first?.start === 0 ? first : undefined;
    if (last && last.start <= time) this.planRight(last.start, last.timestamp);
    for (const { start, timestamp } of found) {
      this.starts.push(start);
      if (start > 0 && start <= time) this.update(start, start, timestamp);
    }
    this.openRight();
    if (shared && shared.timestamp < time) this.openAfter(shared.timestamp);
    this.update(0, shared ? 0 : NONE, shared?.timestamp ?? time);
  }

  /** The last window that starts by the record's time has the later records of its right window. */
  private planRight(start: number, timestamp: number): void {
    if (timestamp <= this.record.timestamp) return;
    this.rightTotal = this.totalAt(start);
    this.rightTimestamp = timestamp;
  }

  private openRight(): void {
    if (this.rightTimestamp === NONE) return;
    this.write(this.record.timestamp + 1, this.rightTotal, null, this.rightTimestamp);
  }

  /** Creates the right window of an earlier record, if this record is the first to fall in it. */
  private openAfter(time: number): void {
    if (!this.starts.includes(time + 1)) this.update(time + 1, NONE, this.record.timestamp);
  }

  /** Stores at `start` the total at `source` plus the record. `read` is that total, if known. */
  private update(start: number, source: number, timestamp: number, read?: unknown): void {
    const { rows, record } = this;
    if (start < this.firstOpen) {
      this.missed++;
      return;
    }
    // The total is read again for each use, because a callback may change it in place.
    const oldValue = rows.needsOldValue ? this.totalAt(source) : null;
    const total = this.folds.add(this.key, this.value, read ?? this.totalAt(source), record);
    this.write(start, total, oldValue, Math.max(timestamp, record.timestamp));
  }

  private totalAt(start: number): unknown {
    const stored =
      start === NONE
        ? undefined
        : this.store.get(this.store.windowKey(this.key, start), this.record);
    return stored ?? this.folds.initialize();
  }

  private write(start: number, total: unknown, oldValue: unknown, timestamp: number): void {
    const end = start + this.differenceMs;
    this.rows.write(this.key, start, end, total, this.record, oldValue, timestamp);
  }
}

export function sliding(rows: WindowRows, folds: Folds): WindowUpdater {
  return new SlidingWindows(rows, folds).add;
}
