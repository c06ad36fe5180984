// Deletes the rows of stores with a TTL, oldest first, before a task takes its next record.
import { RecordCursor } from '../log/batch';
import type { KeyValueStore } from '../state/key-value-store';
import type { LocalStore } from '../state/local-store';
import type { RowScan } from '../state/row-scan';
import type { TaskServices } from '../topology/task-services';

/** One store's rows in the order of their timestamps, read ahead of when they are due. */
class Sweep {
  private scan: RowScan | undefined;
  /** Of the row that `scan` stands on, which may have been written again since. */
  private headTimestamp = Infinity;

  constructor(
    private readonly rows: KeyValueStore,
    private readonly ttlMs: number,
  ) {
    rows.earliestPut = -Infinity;
  }

  /** No row expires before this stream time. */
  get dueAt(): number {
    return Math.min(this.headTimestamp, this.rows.earliestPut) + this.ttlMs;
  }

  /** Needs `dueAt` to have come. Looks at one row, or starts a scan that has the newer ones. */
  step(record: RecordCursor): void {
    const { rows, scan } = this;
    if (!scan || rows.earliestPut <= this.headTimestamp) {
      rows.earliestPut = Infinity;
      this.moveOn((this.scan = rows.select({ byTime: true }, record)));
      return;
    }
    record.timestamp = this.dueAt;
    try {
      rows.expire(scan, record);
    } finally {
      this.moveOn(scan);
    }
  }

  private moveOn(scan: RowScan): void {
    this.headTimestamp = scan.next() ? scan.time : Infinity;
  }
}

export class Expiry {
  steps = 0;
  private readonly record = new RecordCursor();

  /** Undefined if no store has a TTL. Of rows that are due together, earlier stores' go first. */
  static of(
    stores: readonly LocalStore[],
    task: Pick<TaskServices, 'partition' | 'streamTime' | 'handleError'>,
  ): Expiry | undefined {
    const sweeps = stores.flatMap(({ rows, spec: { kind } }) =>
      kind.type === 'key-value' && kind.ttlMs !== undefined ? new Sweep(rows, kind.ttlMs) : [],
    );
    return sweeps.length > 0 ? new Expiry(sweeps, task) : undefined;
  }

  private constructor(
    private readonly sweeps: readonly Sweep[],
    private readonly task: Parameters<typeof Expiry.of>[1],
  ) {
    this.record.partition = task.partition;
  }

  /** Takes one step, unless no row is due by stream time or by the next record's timestamp. */
  step(nextTimestamp: number): boolean {
    let first = this.sweeps[0]!;
    for (const sweep of this.sweeps) if (sweep.dueAt < first.dueAt) first = sweep;
    if (first.dueAt > Math.max(nextTimestamp, this.task.streamTime())) return false;
    this.steps++;
    try {
      first.step(this.record);
    } catch (error) {
      this.task.handleError(error, this.record);
    }
    return true;
  }
}
