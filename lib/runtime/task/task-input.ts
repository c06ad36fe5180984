// One partition that a task reads: its next record, and how far it is processed and committed.
import { RecordCursor } from '../../log/batch';
import type { CommittedOffset, PartitionReader, Reader } from '../../log/log';
import type { Clock } from '../../support/clock';
import { hasCode, withRecordLocation } from '../../support/errors';
import { FAR_AHEAD_MS } from '../../topology/event-clock';
import type { Handler } from '../../topology/graph';
import { decodePartitionTime, finishedOffset } from '../offsets/offset-metadata';
import type { ErrorPolicy } from '../records/error-policy';
import type { SourceDecoder } from '../records/source-decoder';
import type { MissedDeletes } from '../restore/missed-deletes';
import { LatestTimestamp, type Present } from '../time/latest-timestamp';
import type { SerdeWaits } from './serde-waits';

export interface InputStart extends CommittedOffset {
  /** The group has committed exactly this offset. */
  readonly isCommitted: boolean;
  /** An earlier attempt may have left results of the records from `offset` up to this one. */
  readonly repeatsUntil?: number;
  readonly missedDeletes?: MissedDeletes;
}

export interface InputWiring {
  readonly decoder: SourceDecoder;
  readonly clock: Clock;
  readonly present: Present;
  readonly isGlobal: boolean;
  readonly origin: number;
  readonly errors: ErrorPolicy;
  readonly countDropped: () => void;
  readonly reader: Pick<Reader, 'open'>;
  readonly wake: () => void;
}

export class TaskInput {
  readonly topic: string;
  readonly partition: number;
  /** The test driver runs global tables in its one task, but they have no say in its time. */
  readonly isGlobal: boolean;
  readonly record = new RecordCursor();
  readonly decoder: SourceDecoder;
  /** -1 before the first commit. */
  committed: number;
  /** As `committed`, but short of records whose async calls or fan-outs were not done by then. */
  finished: number;
  /** The highest timestamp of a processed record that is not in the future. */
  readonly latest: LatestTimestamp;
  /** Gets each record. The task sets it once its operators are made. */
  forward!: Handler;
  serdeWaits!: SerdeWaits;
  /** Since when the task has found it empty and at its end, for `maxTaskIdleMs`. */
  emptySinceMs: number | undefined;
  /** All that the log had, when it last said, has been fetched. */
  atEnd = false;
  /** When that was last so with every record processed, by the wall clock. */
  caughtUpAtMs: number | undefined;
  /** Retention or truncation took the position out of the log. */
  outOfRange = false;
  /** `record` is decoded, and waits to be processed. */
  hasHead = false;
  private readonly repeatsUntil: number;
  private fetchedUpTo: number;
  private fetchedAtMs = 0;
  private readable = true;
  private readonly present: Present;
  private readonly countDropped: () => void;
  private readonly errors: ErrorPolicy;
  private readonly source: PartitionReader;
  private readonly clock: Clock;

  constructor(start: InputStart, wiring: InputWiring) {
    this.clock = wiring.clock;
    this.topic = this.record.topic = start.topic;
    this.partition = this.record.partition = start.partition;
    this.record.origin = wiring.origin;
    this.committed = start.isCommitted ? start.offset : -1;
    this.finished = start.isCommitted ? finishedOffset(start) : -1;
    const partitionTime = { value: decodePartitionTime(start.metadata) ?? -1 };
    this.latest = new LatestTimestamp(partitionTime, wiring.present);
    this.fetchedUpTo = start.offset;
    const { repeatsUntil = start.offset } = start;
    this.repeatsUntil = repeatsUntil > finishedOffset(start) ? repeatsUntil : -1;
    ({ decoder: this.decoder, present: this.present, countDropped: this.countDropped } = wiring);
    ({ errors: this.errors, isGlobal: this.isGlobal } = wiring);
    this.source = wiring.reader.open(start, () => {
      this.readable = true;
      wiring.wake();
    });
  }

  /** The value of `latest`, which is -1 at first. */
  get partitionTime(): number {
    return this.latest.saved.value;
  }

  /** What `partitionTime` will be once the record that waits, if one does, is processed. */
  get nextTime(): number {
    const { partitionTime } = this;
    const { timestamp } = this.record;
    const isNewer = this.hasHead && timestamp > partitionTime;
    return isNewer && this.present.leadOf(timestamp) === 0 ? timestamp : partitionTime;
  }

  /** Where the record that waits stands among other inputs. One from the future blocks no others. */
  get headTime(): number {
    const { timestamp } = this.record;
    return this.present.leadOf(timestamp) === 0 ? timestamp : this.partitionTime;
  }

  /** The offset of the first record that is not processed. */
  get position(): number {
    const { record } = this;
    if (this.hasHead) return record.offset;
    return record.end < record.bytes.length ? record.offset + 1 : this.fetchedUpTo;
  }

  /** Every record that the log had, when it last said, is processed. */
  get isCaughtUp(): boolean {
    return this.atEnd && this.position === this.fetchedUpTo;
  }

  /** Whether unfinished records may be ones that an earlier attempt left results of. */
  get mayRepeat(): boolean {
    return this.finished < this.repeatsUntil;
  }

  markCommitted(offset: CommittedOffset): void {
    this.committed = offset.offset;
    this.finished = finishedOffset(offset);
  }

  /**
   * Puts `record` on the next record, decoded, or leaves `hasHead` false, having dropped that one
   * or held the task for its serde. Returns false if none has arrived.
   */
  fill(): boolean {
    if (this.hasHead) return true;
    const { record } = this;
    while (!record.next()) if (!this.readable || !this.fetch()) return false;
    try {
      this.hasHead = this.decoder.decode(record);
    } catch (error) {
      try {
        this.serdeWaits.untilReadable(error, record);
        return true;
      } catch (fault) {
        this.errors.handle('deserialization', fault, record);
      }
    }
    if (!this.hasHead) this.countDropped();
    return true;
  }

  /** Needs `hasHead`. */
  processHead(): void {
    const { record, decoder } = this;
    this.hasHead = false;
    const leadMs = this.latest.observe(record.timestamp);
    if (leadMs > FAR_AHEAD_MS) this.errors.warnOfFutureRecord(record, leadMs);
    try {
      this.forward(decoder.key, decoder.value, record);
    } catch (error) {
      throw withRecordLocation(error, record);
    }
  }

  close(): void {
    this.source.close();
  }

  private fetch(): boolean {
    if (this.atEnd) this.caughtUpAtMs = this.fetchedAtMs;
    let fetched;
    try {
      fetched = this.source.read();
    } catch (error) {
      if (!hasCode(error, 'OFFSET_OUT_OF_RANGE')) throw error;
      this.outOfRange = true;
    }
    if (!fetched) return (this.readable = false);
    this.record.load(fetched.batch);
    if (fetched.batch.length > 0) this.emptySinceMs = undefined;
    this.fetchedUpTo = Math.max(this.fetchedUpTo, fetched.nextOffset);
    this.fetchedAtMs = this.clock.wallMs();
    this.atEnd = fetched.atEnd;
    return true;
  }
}
