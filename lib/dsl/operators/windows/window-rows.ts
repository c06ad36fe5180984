// One task's windows of one aggregation: their store, their time, and the nodes below them.
import { RecordCursor } from '../../../log/batch';
import type { Windowed } from '../../../serdes/windows';
import type { WindowKind } from '../../../state/native/store-kind';
import type { TaskStore } from '../../../state/partition/store-spec';
import type { EventClock } from '../../../topology/event-clock';
import { type Handler, type TaskContext, fanOut } from '../../../topology/graph';
import type { CommittedNumber } from '../../../topology/task-services';
import type { TableNode } from '../../graph/table-node';
import { advanceWhenIdle } from '../idle-time';
import { FinalResults } from './final-results';
import type { Windowing } from './windowing';

/**
 * Adds a record to its windows, and returns how many of them were closed. Those are the ones whose
 * time in the store is before `firstOpen`.
 */
export type WindowUpdater = (
  key: unknown,
  value: unknown,
  record: RecordCursor,
  firstOpen: number,
) => number;

export class WindowRows {
  readonly store: TaskStore;
  readonly clock: EventClock;
  readonly finalResults: FinalResults | undefined;
  /** Whether `write` uses its `oldValue`. */
  readonly needsOldValue: boolean;
  /** Undefined if a cache or `finalResults` sends the changes on. */
  private readonly forward: Handler | undefined;
  private readonly isSession: boolean;
  private readonly storeName: string;
  private readonly idle: CommittedNumber;
  /**
   * The store's time, less any extra retention. It is ahead of a stream's own time in a cogroup, and
   * after Java ran the task. A window that it has made expire must be closed, or else it would
   * start afresh.
   */
  private expiryTime = -1;
  private readonly extraRetentionMs: number;
  private readonly storeKey = { key: null as unknown, window: { start: 0, end: 0 } };

  constructor(
    readonly task: TaskContext,
    readonly windowing: Windowing,
    table: TableNode,
    children: readonly Handler[],
  ) {
    const { name, kind } = table.store!;
    this.storeName = name;
    this.store = task.store(name);
    this.clock = task.clock(name);
    this.isSession = kind.type === 'session';
    this.extraRetentionMs = (kind as WindowKind).retentionMs - windowing.minRetentionMs;
    const forward = fanOut(children);
    if (windowing.isFinal) this.finalResults = new FinalResults(task, name, windowing, forward);
    else if (!this.listen(forward, table.sendsOldValues))
      this.forward = this.isSession ? withoutHeaders(forward) : forward;
    this.needsOldValue = table.sendsOldValues && this.forward !== undefined;
    this.idle = this.startIdleTimeout(name);
    task.onInit((record) => {
      const { store } = this;
      this.expiryTime = Math.min(store.storeTime(), store.timeLimit) - this.extraRetentionMs;
      this.finalResults?.resumeAtStart(this.firstOpenAt(this.clock.time), record);
    });
    if (this.finalResults) this.clock.onAdvance(this.sendClosed);
  }

  reportLate(record: RecordCursor, firstOpen: number, missed: number): void {
    const windows = missed === 1 ? 'a window that has' : `${missed} windows that have`;
    const consequence = `so it is left out of ${windows} closed. Raise graceMs to count such records`;
    const time = firstOpen + this.windowing.openForMs;
    this.task.handleLate(record, { store: this.storeName, time, consequence }, missed);
  }

  firstOpenAt(time: number): number {
    const firstOpen = Math.max(time, this.idle.value, this.expiryTime) - this.windowing.openForMs;
    return this.finalResults ? Math.max(firstOpen, this.finalResults.firstOpen) : firstOpen;
  }

  /** Sessions before this time were sent as final, or closed for want of input: none may grow. */
  firstMergeable(firstOpen: number): number {
    return this.finalResults ? firstOpen : this.idle.value - this.windowing.openForMs;
  }

  /** `timestamp` is the result's. The changelog gives deletes and sessions the input's instead. */
  write(
    key: unknown,
    start: number,
    end: number,
    value: unknown,
    record: RecordCursor,
    oldValue: unknown,
    timestamp: number,
  ): void {
    const { storeKey, isSession } = this;
    const inputTimestamp = record.timestamp;
    storeKey.key = key;
    storeKey.window.start = start;
    storeKey.window.end = end;
    if (value !== null && !isSession) record.timestamp = timestamp;
    this.store.put(storeKey, value, record);
    const time = isSession ? end : start;
    const storeTime = Math.min(time, this.store.timeLimit);
    this.expiryTime = Math.max(this.expiryTime, storeTime - this.extraRetentionMs);
    this.finalResults?.noteWrite(time);
    record.timestamp = timestamp;
    this.forward?.({ key, window: { start, end } }, value, record, oldValue);
    record.timestamp = inputTimestamp;
  }

  private readonly sendClosed = (record: RecordCursor): void => {
    this.finalResults?.sendBefore(this.firstOpenAt(this.clock.time), record);
  };

  private listen(forward: Handler, wantsOldValues: boolean): boolean {
    return this.store.listen((key, value, oldValue, record) => {
      if (this.isSession) record.timestamp = (key as Windowed<unknown>).window.end;
      forward(key, value, record, oldValue);
    }, wantsOldValues);
  }

  private startIdleTimeout(owner: string): CommittedNumber {
    const { idleTimeoutMs } = this.windowing;
    if (idleTimeoutMs === undefined) return { value: -1 };
    return advanceWhenIdle(this.task, owner, {
      idleTimeoutMs,
      clock: this.clock,
      latest: () =>
        Math.max(this.clock.latest, Math.min(this.store.storeTime(), this.store.timeLimit)),
      limit: (latest) => this.windowing.allClosedAt(latest),
      advanced: this.sendClosed,
    });
  }
}

/** Java sends on the changes of uncached sessions so. */
function withoutHeaders(forward: Handler): Handler {
  const bare = new RecordCursor();
  return (key, value, record, oldValue) => {
    if (record.headersStart !== record.end) {
      const { topic, partition, origin, offset, timestamp } = record;
      record = Object.assign(bare, { topic, partition, origin, offset, timestamp });
    }
    forward(key, value, record, oldValue);
  };
}
