// Joins each record of one side of a stream-stream join to the stored records of the other.
import { RecordCursor, writeNullable } from '../../../log/batch';
import type { RowScan } from '../../../state/native/row-scan';
import type { StoreSpec, TaskStore } from '../../../state/partition/store-spec';
import { ByteWriter } from '../../../support/bytes';
import type { EventClock } from '../../../topology/event-clock';
import type { Handler, TaskContext } from '../../../topology/graph';
import { JOIN_STEP_SIZE } from '../resumable';
import type { Combine } from './joiner';
import type { SideName } from './unmatched';
import type { UnmatchedBuffer } from './unmatched-buffer';

export interface Side {
  readonly name: SideName;
  /** This side's records have a result even without a match. */
  readonly isKept: boolean;
  /** How far before and after one of its records a match can lie. */
  readonly beforeMs: number;
  readonly afterMs: number;
  /** How long after a record's timestamp its window and grace have passed. */
  readonly waitMs: number;
  readonly store: StoreSpec;
  /** Takes this side's value first. */
  readonly combine: Combine;
}

const LATE_FOR_JOIN =
  "so its window and grace have passed, and it may lack matches. Raise the join's graceMs";

/** What the two sides of a join share in one run of a task. */
export interface Shared {
  readonly clock: EventClock;
  readonly unmatched: UnmatchedBuffer | undefined;
  /** Emits some more matches of a record that has very many. It is unset after the last. */
  unfinished: (() => void) | undefined;
  /** Is set whenever the joiner is called. */
  hasCombined: boolean;
}

export class Matcher {
  private readonly others: TaskStore;
  /** These two are reused for every record. */
  private readonly matches: RowScan;
  private readonly selection = { key: null as unknown, from: 0, to: 0 };

  constructor(
    private readonly task: TaskContext,
    private readonly own: Side,
    private readonly other: Side,
    private readonly shared: Shared,
    private readonly forward: Handler,
  ) {
    this.others = task.store(other.store.name);
    this.matches = this.others.reusableScan();
    const { unmatched } = shared;
    if (!unmatched) return;
    unmatched.emitters[own.name] = this.sendUnmatched;
    task.holdWatermark(() => unmatched.earliest);
  }

  readonly match: Handler = (key, value, record) => {
    const { task, own, shared, selection } = this;
    // One input record can bring several here, and each changes what an earlier one would match.
    while (shared.unfinished) shared.unfinished();
    const { timestamp } = record;
    const time = shared.clock.observe(timestamp);
    if (key === null || value === null) {
      if (value !== null && own.isKept) this.sendUnmatched(key, value, record);
      else task.countDropped();
      return;
    }
    if (timestamp === time) shared.unmatched?.advance(own.name, record);
    else if (timestamp + Math.max(0, own.waitMs) < time)
      task.handleLate(record, { store: own.store.name, time, consequence: LATE_FOR_JOIN }, 0);

    selection.key = key;
    selection.from = Math.max(0, timestamp - own.beforeMs);
    selection.to = Math.max(0, timestamp + own.afterMs);
    const count = this.sendSome(this.matches.open(selection, record), key, value, record);
    if (count === JOIN_STEP_SIZE) this.sendRestInSteps(value, record);
    if (count > 0 || !own.isKept) return;
    if (timestamp + own.waitMs >= time) shared.unmatched!.add(own.name, key, value, record);
    else this.sendUnmatched(key, value, record);
  };

  private readonly sendUnmatched: Handler = (key, value, record) => {
    this.shared.hasCombined = true;
    this.forward(key, this.own.combine(value, null, key, record), record);
  };

  /** Emits one step's matches, and returns their number. */
  private sendSome(matches: RowScan, key: unknown, value: unknown, record: RecordCursor): number {
    const { timestamp } = record;
    let count = 0;
    for (; count < JOIN_STEP_SIZE && matches.next(); count++) {
      const { start } = matches;
      this.shared.hasCombined = true;
      this.shared.unmatched?.remove(this.other.name, key, start, record);
      record.timestamp = Math.max(timestamp, start);
      this.forward(key, this.own.combine(value, matches.value(), key, record), record);
      record.timestamp = timestamp;
    }
    return count;
  }

  /** The steps get copies of the key and the value, which other operators may change meanwhile. */
  private sendRestInSteps(original: unknown, cause: RecordCursor): void {
    const { task, shared, matches } = this;
    const record = cause.keep();
    const { from, to } = this.selection;
    const keyBytes = Buffer.from(matches.keyBytes());
    const rest = this.others.select({ keyBytes, from, to, after: matches.position() }, record);
    const key = matches.key();
    const value = this.copyOf(original, record);
    const step = (): void => {
      shared.unfinished = undefined;
      try {
        if (this.sendSome(rest, key, value, record) === JOIN_STEP_SIZE) shared.unfinished = step;
      } catch (error) {
        task.handleError(error, record);
      }
    };
    shared.unfinished = step;
    const resumed = (): boolean => {
      if (shared.unfinished === step) step();
      return shared.unfinished === step;
    };
    // No store records how far the matches have got, so no commit may fall between the steps.
    task.resume(record, resumed, { holdsCommits: true });
  }

  /** The value as a later record of the other side would find it in the store. */
  private copyOf(value: unknown, record: RecordCursor): unknown {
    const { valueCodec } = this.task.store(this.own.store.name);
    const writer = new ByteWriter();
    const length = writeNullable(writer, valueCodec, value, record);
    return length < 0 ? value : valueCodec.read(writer.buffer, writer.view, 0, length, record);
  }
}
