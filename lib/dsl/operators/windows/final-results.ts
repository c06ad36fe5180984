// `emit: 'final'`: forwards each window once, when it has closed. A time here is that of the
// store's index: a window's start or a session's end. Closed windows never change, so the position
// among them can be committed with the offsets.
import type { RecordCursor } from '../../../log/batch';
import type { RowScan } from '../../../state/native/row-scan';
import type { TaskStore } from '../../../state/partition/store-spec';
import type { Handler, TaskContext } from '../../../topology/graph';
import type { CommittedNumber } from '../../../topology/task-services';
import { Resumable, WINDOW_STEP_SIZE } from '../resumable';
import type { Windowing } from './windowing';

export class FinalResults {
  /** Every window before this time is closed. */
  firstOpen: number;
  private readonly store: TaskStore;
  private readonly sending: Resumable;
  /** Java's entry in the offset metadata. It is `entryOffsetMs` ahead of the first unsent time. */
  private readonly entry: CommittedNumber;
  private readonly entryOffsetMs: number;
  /**
   * A step can end among the rows of one time, `pausedAt`, of which `pausedTo - pausedFrom` were
   * sent. The count is a difference so that each of these committed numbers only grows.
   */
  private readonly pausedAt: CommittedNumber;
  private readonly pausedFrom: CommittedNumber;
  private readonly pausedTo: CommittedNumber;
  /** No unsent row is earlier, so most records need no scan. */
  private earliest = 0;
  private scan: RowScan | undefined;
  /** Windows from this time on were open when the scan began, so its pages may be stale there. */
  private scanEnd = 0;
  /** The time of the scan's last row, and how many rows with that time the scan has returned. */
  private time = -1;
  private count = 0;

  constructor(
    private readonly task: TaskContext,
    storeName: string,
    private readonly windowing: Windowing,
    private readonly forward: Handler,
  ) {
    this.store = task.store(storeName);
    this.sending = new Resumable(task, (record) => this.sendSome(record));
    this.entry = task.committedEntry(storeName);
    this.entryOffsetMs = windowing.openForMs - windowing.lagMs;
    this.pausedAt = task.committedNumber(`${storeName} paused at`);
    this.pausedFrom = task.committedNumber(`${storeName} paused from`);
    this.pausedTo = task.committedNumber(`${storeName} paused to`);
    this.store.keepFrom = this.firstOpen = this.firstUnsent;
  }

  private get firstUnsent(): number {
    return Math.max(0, this.entry.value - this.entryOffsetMs);
  }

  /** No result that has yet to be sent has an earlier timestamp. */
  get earliestUnsent(): number {
    return this.scan ? this.firstUnsent : Math.max(this.earliest, this.firstUnsent);
  }

  noteWrite(time: number): void {
    if (time < this.earliest) this.earliest = time;
  }

  /** At the task's start: queues the closed windows that the previous owner has not sent. */
  resumeAtStart(firstOpen: number, record: RecordCursor): void {
    const first = this.store.select({ byTime: true, from: this.firstUnsent, pageRows: 1 }, record);
    this.earliest = first.next() ? first.time : Infinity;
    if (firstOpen <= this.firstOpen) return;
    this.firstOpen = firstOpen;
    this.sending.queue(record);
  }

  sendBefore(firstOpen: number, record: RecordCursor): void {
    if (firstOpen <= this.firstOpen) return;
    this.firstOpen = firstOpen;
    this.sending.run(record);
  }

  private sendSome(record: RecordCursor): boolean {
    for (let left = WINDOW_STEP_SIZE; left > 0; left--) {
      if (!this.scan && this.earliest >= this.firstOpen) {
        this.markSentBefore(this.firstOpen);
        return false;
      }
      const scan = (this.scan ??= this.openScan(record));
      const time = scan.next() ? scan.time : Infinity;
      if (time >= this.scanEnd) {
        this.noteWrite(time);
        this.markSentBefore(this.scanEnd);
        this.scan = undefined;
        continue;
      }
      this.count = time === this.time ? this.count + 1 : 1;
      this.time = time;
      if (this.count > this.sentAt(time)) this.send(scan, record);
    }
    this.pause();
    return true;
  }

  private openScan(record: RecordCursor): RowScan {
    const from = Math.max(this.earliest, this.firstUnsent);
    const scan = this.store.select({ byTime: true, from, pageRows: 4 }, record);
    this.scanEnd = this.firstOpen;
    this.earliest = Infinity;
    return scan;
  }

  private send(scan: RowScan, record: RecordCursor): void {
    let key, value;
    try {
      key = { key: scan.key(), window: { start: scan.start, end: scan.end } };
      value = scan.value();
    } catch (error) {
      this.task.handleError(error, record);
      return;
    }
    const { timestamp } = record;
    record.timestamp = this.windowing.windows.kind === 'session' ? scan.end : scan.timestamp;
    this.forward(key, value, record, null);
    record.timestamp = timestamp;
  }

  private sentAt(time: number): number {
    return time === this.pausedAt.value ? this.pausedTo.value - this.pausedFrom.value : 0;
  }

  private pause(): void {
    const { time, count, pausedFrom, pausedTo } = this;
    if (time < this.firstUnsent || count <= this.sentAt(time)) return;
    this.markSentBefore(time);
    if (time !== this.pausedAt.value) pausedFrom.value = pausedTo.value;
    this.pausedAt.value = time;
    pausedTo.value = pausedFrom.value + count;
  }

  private markSentBefore(time: number): void {
    if (time <= this.firstUnsent) return;
    this.entry.value = time + this.entryOffsetMs;
    this.store.keepFrom = time;
  }
}
