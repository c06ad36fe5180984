// Deletes the rows of stores with a TTL, oldest first, before a task takes its next record.
import { RecordCursor } from '../../log/batch';
import type { LocalStore } from '../../state/local-store';
import type { RowScan } from '../../state/native/row-scan';
import type { StorePartition } from '../../state/partition/store-partition';
import type { TaskServices } from '../../topology/task-services';
import type { OperatorClock } from '../time/operator-clock';
import type { TaskTime } from '../time/task-time';

/** One store's rows in the order of their timestamps, read ahead of when they are due. */
class Sweep {
  private scan: RowScan | undefined;
  /** The timestamp of the row that `scan` stands on. The row may have been written again since. */
  private headTimestamp = Infinity;

  constructor(
    private readonly rows: StorePartition,
    private readonly ttlMs: number,
    readonly clock: OperatorClock,
  ) {
    rows.earliestPut = -Infinity;
  }

  /** No row expires before this stream time. */
  get dueAt(): number {
    return Math.min(this.headTimestamp, this.rows.earliestPut) + this.ttlMs;
  }

  /** Expires one row, or starts a new scan if an older row was put. `dueAt` must have come. */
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

export class TtlSweeper {
  steps = 0;
  private readonly record = new RecordCursor();

  /** Returns undefined if no store has a TTL. If rows are due together, earlier stores go first. */
  static of(
    stores: readonly LocalStore[],
    task: Pick<TaskServices, 'partition' | 'handleError'>,
    time: TaskTime,
  ): TtlSweeper | undefined {
    const sweeps = stores.flatMap(({ rows, spec: { name, kind } }) => {
      if (kind.type !== 'key-value' || kind.ttlMs === undefined) return [];
      const sweep = new Sweep(rows, kind.ttlMs, time.clock(name));
      // A row's tombstone has the time at which the row was due, so the watermark must wait for it.
      time.holdWatermarkAtUsersOf(name, () =>
        sweep.dueAt <= sweep.clock.time ? sweep.dueAt : Infinity,
      );
      return sweep;
    });
    return sweeps.length > 0 ? new TtlSweeper(sweeps, task) : undefined;
  }

  private constructor(
    private readonly sweeps: readonly Sweep[],
    private readonly task: Parameters<typeof TtlSweeper.of>[1],
  ) {
    this.record.partition = task.partition;
  }

  /** Takes one step if a row will be due once the next record has advanced its store's clock. */
  step(nextTimestamp: number): boolean {
    let first: Sweep | undefined;
    for (const sweep of this.sweeps) {
      if (sweep.dueAt > sweep.clock.timeAfter(nextTimestamp)) continue;
      if (!first || sweep.dueAt < first.dueAt) first = sweep;
    }
    if (!first) return false;
    this.steps++;
    try {
      first.step(this.record);
    } catch (error) {
      this.task.handleError(error, this.record);
    }
    return true;
  }
}
