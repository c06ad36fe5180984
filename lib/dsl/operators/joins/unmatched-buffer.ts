// Holds the records of a left or outer join until they find a match. Once a record's window and
// grace have passed, a sweep emits it without one.
import { PREFIX_SIZE, RecordCursor } from '../../../log/batch';
import type { RowScan } from '../../../state/native/row-scan';
import type { TaskStore } from '../../../state/partition/store-spec';
import { readInt64 } from '../../../support/int64';
import type { Handler, TaskContext } from '../../../topology/graph';
import type { CommittedNumber } from '../../../topology/task-services';
import { readOrStop } from '../buffer-value';
import { JOIN_STEP_SIZE, Resumable } from '../resumable';
import { timeBound } from './joiner';
import { COUNT_AT, SIDE_AT, type SideName, type Unmatched, type UnmatchedKey } from './unmatched';

interface UnmatchedBufferSettings {
  readonly store: string;
  /** How long after its timestamp a record of each side can still be matched, with the grace. */
  readonly waitMs: Readonly<Record<SideName, number>>;
  /** Whether right records wait too. */
  readonly isOuter: boolean;
  readonly idleTimeoutMs: number | undefined;
  readonly clock: string;
}

const NONE = -1;
/** The value of `nextDue` while a sweep is unfinished. */
const SWEEPING = -2;
const NO_RECORD = new RecordCursor();

const timestampOf = ({ row }: RowScan): number => readInt64(row.view, row.start + PREFIX_SIZE);
const countOf = ({ row }: RowScan): number => row.view.getInt32(row.valueStart + COUNT_AT);
const sideOf = ({ row }: RowScan): SideName =>
  row.bytes[row.start + PREFIX_SIZE + SIDE_AT] === 1 ? 'left' : 'right';

export class UnmatchedBuffer {
  /** For each side, the handler that emits a record without a match. */
  readonly emitters: Partial<Record<SideName, Handler>> = {};
  private readonly store: TaskStore;
  /** Reused for every call, as the store does not keep it. */
  private readonly storeKey: UnmatchedKey = { timestamp: 0, side: 'left', key: null };
  /**
   * No sweep starts before a record with this timestamp is due. As in Java, a sweep leaves here the
   * last timestamp that it looked at, which need not be the oldest, and results depend on that.
   * This number and `sweptAt` can fall, which is safe as a task's inputs are committed together.
   */
  private readonly nextDue: CommittedNumber;
  /** The event time of the last sweep. */
  private readonly sweptAt: CommittedNumber;
  /** A lower bound of each side's timestamps, which lets a sweep skip the store's tombstones. */
  private readonly oldest = { left: 0, right: 0 };
  private readonly sweep: Resumable;

  constructor(
    private readonly task: TaskContext,
    private readonly settings: UnmatchedBufferSettings,
  ) {
    this.store = task.store(settings.store);
    this.nextDue = task.committedNumber(`${settings.store} due`);
    this.sweptAt = task.committedNumber(`${settings.store} swept`);
    this.sweep = new Resumable(task, (record) => this.sweepSome(record));
    if (!settings.isOuter) this.oldest.right = Infinity;
    if (settings.idleTimeoutMs !== undefined) this.emitWhenIdle(settings.idleTimeoutMs);
    const clock = task.clock(settings.clock);
    clock.onAdvance((record) => {
      const { time } = clock;
      const { left, right } = this.oldest;
      if (Math.min(left + settings.waitMs.left, right + settings.waitMs.right) < time)
        this.emitDue(time, record);
    });
    task.onInit((record) => {
      const first = this.rowsFrom(0);
      const earliest = first.next() ? timestampOf(first) : Infinity;
      this.oldest.left = earliest;
      if (settings.isOuter) this.oldest.right = earliest;
      if (earliest === Infinity) return;
      // Java commits neither number, and a commit of ours can fall in the middle of a sweep.
      if (this.nextDue.value === NONE) this.nextDue.value = earliest;
      if (this.nextDue.value === SWEEPING) this.sweep.queue(record);
    });
  }

  /** A lower bound of the timestamps of all waiting records. */
  get earliest(): number {
    return Math.min(this.oldest.left, this.oldest.right);
  }

  add(side: SideName, key: unknown, value: unknown, record: RecordCursor): void {
    const { timestamp } = record;
    const list: Unmatched = { side, values: [value] };
    this.store.appendToList(this.keyOf(side, key, timestamp), list, record);
    if (timestamp < this.oldest[side]) this.oldest[side] = timestamp;
    if (this.nextDue.value === NONE || timestamp < this.nextDue.value)
      this.nextDue.value = timestamp;
  }

  /** Removes a side's records with this key and timestamp, which have found a match. */
  remove(side: SideName, key: unknown, timestamp: number, record: RecordCursor): void {
    if (timestamp >= this.oldest[side])
      this.store.deleteIfPresent(this.keyOf(side, key, timestamp), record);
  }

  /** Sweeps if that is due. It is called for each record of `side` that is the newest so far. */
  advance(side: SideName, record: RecordCursor): void {
    const { value: nextDue } = this.nextDue;
    if (nextDue !== NONE && nextDue + this.settings.waitMs[side] < record.timestamp)
      this.emitDue(record.timestamp, record);
  }

  /** An idle timeout affects only the records that are waiting. Later ones get their full wait. */
  private emitWhenIdle(idleTimeoutMs: number): void {
    const { waitMs } = this.settings;
    const clock = this.task.clock(this.settings.clock);
    const limitMs = Math.max(waitMs.left, waitMs.right, 0) + 1;
    this.task.onIdle(idleTimeoutMs, (record, quietMs) => {
      if (this.nextDue.value === NONE) return false;
      const time = clock.latest + Math.min(Math.floor(quietMs), limitMs);
      this.emitDue(Math.min(time, clock.idleLimit), record);
      return quietMs < limitMs || time > clock.idleLimit;
    });
  }

  /** Emits all records that can no longer be matched at `time`. */
  private emitDue(time: number, record: RecordCursor): void {
    this.sweptAt.value = time;
    this.sweep.run(record);
  }

  /** One step of a sweep, which goes in time order until each side has a record that is not due. */
  private sweepSome(cause: RecordCursor): boolean {
    const { oldest, nextDue, settings } = this;
    const dueBefore = {
      left: this.sweptAt.value - settings.waitMs.left,
      right: this.sweptAt.value - settings.waitMs.right,
    };
    let budget = JOIN_STEP_SIZE;
    let last = NONE;
    // The first side with a record that is not due. From there on, only the other side matters.
    let waiting: SideName | undefined;
    nextDue.value = SWEEPING;
    for (const row = this.rowsFrom(Math.min(oldest.left, oldest.right)); row.next();) {
      last = timestampOf(row);
      const side = sideOf(row);
      if (last >= dueBefore[side]) {
        oldest[(waiting = side)] = last;
        break;
      }
      oldest.left = Math.max(oldest.left, last);
      oldest.right = Math.max(oldest.right, last);
      if (budget <= 0) return true;
      budget -= this.emitRow(row, cause);
    }
    if (waiting === undefined) {
      oldest.left = oldest.right = Infinity;
      nextDue.value = last;
      return false;
    }

    const other = waiting === 'left' ? 'right' : 'left';
    for (const row = this.rowsFrom(Math.max(last, oldest[other])); row.next();) {
      if (sideOf(row) === waiting) continue;
      last = oldest[other] = timestampOf(row);
      if (last >= dueBefore[other]) {
        nextDue.value = countOf(row) === 1 && row.next() ? timestampOf(row) : last;
        return false;
      }
      if (budget <= 0) return true;
      budget -= this.emitRow(row, cause);
    }
    oldest[other] = Infinity;
    const newest = this.rowsFrom(last, true);
    nextDue.value = newest.next() ? timestampOf(newest) : last;
    return false;
  }

  /** Deletes a row, emits its records, and returns their number. */
  private emitRow(row: RowScan, record: RecordCursor): number {
    const storeKey = readOrStop(row, 'key', this.settings.store) as UnmatchedKey;
    this.store.put(storeKey, null, record);
    let values;
    try {
      ({ values } = row.value() as Unmatched);
    } catch (error) {
      this.task.handleError(error, row.row);
      return 1;
    }
    const { timestamp } = record;
    for (const value of values) {
      record.timestamp = storeKey.timestamp;
      try {
        this.emitters[storeKey.side]!(storeKey.key, value, record);
      } catch (error) {
        this.task.handleError(error, record);
      }
    }
    record.timestamp = timestamp;
    return values.length;
  }

  private keyOf(side: SideName, key: unknown, timestamp: number): UnmatchedKey {
    const { storeKey } = this;
    storeKey.side = side;
    storeKey.key = key;
    storeKey.timestamp = timestamp;
    return storeKey;
  }

  private rowsFrom(timestamp: number, reverse = false): RowScan {
    return this.store.select({ lower: timeBound(timestamp), reverse, pageRows: 8 }, NO_RECORD);
  }
}
