// Keeps a changelog bounded when some of its store's rows do not expire with the others.
//
// A key's latest version never expires, and neither does a row from the far future, so the
// changelog could never be truncated past their records. From time to time the store therefore
// makes a pass: it logs all such rows again, some in each commit. Once the other rows have expired,
// it needs nothing that was logged before that pass began.
import { RecordCursor, outsideCause } from '../../log/batch';
import { EMPTY_BYTES, copyOf } from '../../support/bytes';
import type { Clock } from '../../support/clock';
import type { ChangelogMark, ChangelogPosition } from '../files/checkpoint';
import { ReadMode } from '../native/addon';
import { keyOf } from '../native/changelog-keys';
import type { StorePartition } from '../partition/store-partition';

/**
 * The last record of a pass has its mark in this header: three big-endian i64, and then the topic's
 * id, because the offset means nothing in a copy of the topic.
 */
const PASS_HEADER = 'streambed.pass';
const MARK_BYTES = 24;
/** A pass begins once the changelog has grown by this many records for each row of the last. */
const RECORDS_PER_ROW = 4;
const MIN_RECORDS_PER_PASS = 10_000;
const MIN_BYTES_PER_COMMIT = 256 << 10;
/** A store time up to this far past the wall clock needs no pass. It only delays a deletion. */
const NEAR_FUTURE_MS = 3_600_000;

/**
 * A pass visits a versioned store's latest versions, and then the rows that are later than the
 * pass's time. In that order, it cannot miss a key that is deleted or created meanwhile.
 */
interface Position {
  readonly among: 'latest versions' | 'rows ahead';
  readonly after: Buffer | undefined;
}

interface Pass {
  /** Where the changelog ended when the pass began. */
  readonly offset: number;
  /** The rows up to this time are left to expire. */
  time: number;
  rows: number;
  position: Position;
}

/** Whether a row from the far future has set the store's time, so that it is useless for a mark. */
export function isFarAhead(storeTime: number, timeLimit: number, clock: Clock): boolean {
  return storeTime > timeLimit && storeTime > clock.wallMs() + NEAR_FUTURE_MS;
}

export class ChangelogPasses {
  private pass: Pass | undefined;

  constructor(
    private readonly store: StorePartition,
    private readonly clock: Clock,
  ) {}

  /** Forgets the pass under way, because some of its records may not have been committed. */
  abandon(): void {
    this.pass = undefined;
  }

  /**
   * Logs the next rows of a pass, if one is due: about as many bytes as the task has logged since
   * its last commit. If the pass ends, returns its mark, which is valid once this commit succeeds.
   */
  repeatSome(changelog: ChangelogPosition): ChangelogMark | undefined {
    const { store } = this;
    const pass = (this.pass ??= this.beginIfDue(changelog));
    if (!pass) return undefined;
    const storeTime = store.storeTime();
    const time = isFarAhead(storeTime, store.timeLimit, this.clock) ? store.timeLimit : storeTime;
    pass.time = Math.max(pass.time, time);
    const cause = outsideCause(pass.time);
    const ownBytes = store.loggedBytes();
    const maxBytes = ownBytes + Math.max(ownBytes, MIN_BYTES_PER_COMMIT);

    // A row is logged only once the next is found, so that the last one can carry the mark.
    let last: [key: Buffer, position: Position] | undefined;
    for (const next of this.rowsLeft(pass)) {
      if (last) {
        store.repeat(last[0], cause);
        pass.position = last[1];
        if (store.loggedBytes() >= maxBytes) return undefined;
      }
      last = next;
      pass.rows++;
    }
    this.pass = undefined;
    const mark = { offset: pass.offset, time: pass.time, rows: pass.rows };
    const header = { key: PASS_HEADER, value: encode(mark, changelog.topicId) };
    if (last) store.repeat(last[0], outsideCause(pass.time, [header]));
    return mark;
  }

  private beginIfDue({ offset, marks }: ChangelogPosition): Pass | undefined {
    const { store } = this;
    const last = marks?.at(-1);
    const dueAfter = Math.max(MIN_RECORDS_PER_PASS, RECORDS_PER_ROW * (last?.rows ?? 0));
    if (offset - (last?.offset ?? 0) < dueAfter) return undefined;
    const isVersioned = store.kind.type === 'versioned';
    if (!isVersioned && !isFarAhead(store.storeTime(), store.timeLimit, this.clock))
      return undefined;
    const among = isVersioned ? 'latest versions' : 'rows ahead';
    return { offset, time: -1, rows: 0, position: { among, after: undefined } };
  }

  private *rowsLeft({ position, time }: Pass): Generator<[key: Buffer, position: Position]> {
    const { store } = this;
    let { after } = position;
    if (position.among === 'latest versions') {
      const selection = { after: after && { key: after, time: -1 }, mode: ReadMode.latest };
      for (const scan = store.select(selection, new RecordCursor()); scan.next();)
        yield [scan.keyBytes(), { among: 'latest versions', after: scan.keyBytes() }];
      after = undefined;
    }
    for (let page; (page = store.rowsAhead(time, after ?? EMPTY_BYTES)).length > 0;) {
      for (const row = new RecordCursor().load(page); row.next();) {
        after = copyOf(page, row.valueStart, row.headersStart);
        yield [keyOf(row), { among: 'rows ahead', after }];
      }
    }
  }
}

/** The marks of the passes that end in these batches of a changelog. */
export function marksIn(batches: readonly Buffer[], topicId: string): ChangelogMark[] {
  const marks = [];
  for (const batch of batches.filter((bytes) => bytes.includes(PASS_HEADER))) {
    for (const record = new RecordCursor().load(batch); record.next();) {
      const value = record.headers.find(({ key }) => key === PASS_HEADER)?.value;
      if (!value) continue;
      const bytes = Buffer.from(value);
      if (bytes.toString('utf8', MARK_BYTES) !== topicId) continue;
      const field = (index: number): number => Number(bytes.readBigInt64BE(8 * index));
      marks.push({ offset: field(0), time: field(1), rows: field(2) });
    }
  }
  return marks;
}

function encode({ offset, time, rows }: Required<ChangelogMark>, topicId: string): Buffer {
  const bytes = Buffer.alloc(MARK_BYTES);
  for (const [index, field] of [offset, time, rows].entries())
    bytes.writeBigInt64BE(BigInt(field), 8 * index);
  return Buffer.concat([bytes, Buffer.from(topicId)]);
}
