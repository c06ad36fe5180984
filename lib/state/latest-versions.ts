// Keeps a versioned store's changelog bounded without compaction, which would take past versions.
//
// A key's latest version never expires, so no part of the changelog could ever be deleted. From time
// to time the store therefore logs every latest version again, some in each commit. Once its history
// begins after the end of such a pass, it needs nothing that was logged before the pass began.
import { RecordCursor, outsideCause } from '../log/batch';
import type { ChangelogMark, ChangelogPosition } from './checkpoint';
import type { KeyValueStore } from './key-value-store';
import { ReadMode } from './native';
import type { RowPosition } from './row-scan';

/**
 * The last record of a pass has its mark in this header: three big-endian i64, and then the topic's
 * id, because the offset means nothing in a copy of the topic.
 */
const PASS_HEADER = 'streambed.pass';
const MARK_BYTES = 24;
/** A pass begins once the changelog has grown by this many records for each row of the last one. */
const RECORDS_PER_ROW = 4;
const MIN_RECORDS_PER_PASS = 10_000;
const MIN_BYTES_PER_COMMIT = 256 << 10;

interface Pass {
  /** Where the changelog ended when the pass began. */
  readonly offset: number;
  rows: number;
  after: RowPosition | undefined;
}

export class LatestVersions {
  private pass: Pass | undefined;

  constructor(private readonly store: KeyValueStore) {}

  /** Forgets a pass that is under way, because some of its records may not have been committed. */
  abandon(): void {
    this.pass = undefined;
  }

  /**
   * Logs the next rows of a pass, if one is due: about `bytes` of them, so that it keeps up with the
   * task's own writes. Returns the mark of a pass that has ended, which holds once this is committed.
   */
  repeatSome(position: ChangelogPosition, bytes: number): ChangelogMark | undefined {
    const { offset, marks, topicId } = position;
    const last = marks?.at(-1);
    const dueAfter = Math.max(MIN_RECORDS_PER_PASS, RECORDS_PER_ROW * (last?.rows ?? 0));
    if (!this.pass && offset - (last?.offset ?? 0) < dueAfter) return undefined;
    const { store } = this;
    const pass = (this.pass ??= { offset, rows: 0, after: undefined });
    const cause = new RecordCursor();
    const scan = store.select({ after: pass.after, mode: ReadMode.latest }, cause);

    // Each row is repeated only once the next is found, so that the last one can carry the mark.
    let key: Uint8Array | undefined;
    for (let left = Math.max(bytes, MIN_BYTES_PER_COMMIT); scan.next();) {
      if (key) {
        store.repeatLatest(key, cause);
        pass.after = { key, time: -1 };
        if (left <= 0) return undefined;
      }
      key = scan.keyBytes();
      left -= scan.row.end - scan.row.start;
      pass.rows++;
    }
    this.pass = undefined;
    const mark = { offset: pass.offset, time: store.storeTime(), rows: pass.rows };
    const header = { key: PASS_HEADER, value: encode(mark, topicId) };
    if (key) store.repeatLatest(key, outsideCause(0, [header]));
    return mark;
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
