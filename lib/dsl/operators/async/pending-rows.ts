// The store of an async operator's pending calls. A row is written only if its call is still
// pending at a commit, so most quick calls never reach the changelog.
//
//   key    i64, rising in the order of arrival
//   value  u8 format, u8 length and the name of the input topic, then the record as a packed batch
import type { BatchWriter, RecordCursor } from '../../../log/batch';
import { builtIn, codecFor } from '../../../serdes/codec';
import { identified } from '../../../serdes/identity';
import type { Serde } from '../../../serdes/serde';
import type { TaskStore } from '../../../state/partition/store-spec';
import { copyOf, viewOf } from '../../../support/bytes';
import { StreambedError, quote } from '../../../support/errors';
import type { KnownSerdes } from '../../graph/stream-node';
import { Fifo } from './fifo';

const ROW_FORMAT = 1;
const WRITES_PER_STEP = 1024;

interface PendingRecord {
  readonly topic: string;
  /** The packed record lies from `start` to `end` in these bytes, which others may share. */
  readonly bytes: Buffer;
  readonly view: DataView;
  readonly start: number;
  readonly end: number;
}

export interface PendingRow extends PendingRecord {
  readonly id: number;
}

export function pendingRecordSerde({ key, value }: KnownSerdes): Serde<PendingRecord> {
  const serde = builtIn<PendingRecord>((site) => {
    // These serdes wrote the record. Binding them here runs their `prepare` with the store's.
    codecFor(key, site.topic, true);
    codecFor(value, site.topic, false);
    return {
      write(writer, { topic, bytes, start, end }) {
        writer.writeBytes(Uint8Array.of(ROW_FORMAT, topic.length));
        writer.writeUtf8(topic);
        writer.writeBytes(bytes, start, end);
        return true;
      },
      read(source, _view, start, end) {
        const [format = 0, topicLength = 0] = source.subarray(start, end);
        if (format !== ROW_FORMAT) {
          throw new StreambedError(
            'NEWER_FORMAT',
            `${quote(site.topic)} has a pending call of format ${format}, and this version of ` +
              `Streambed reads ${ROW_FORMAT}. Upgrade Streambed, or give the store a new name.`,
          );
        }
        const topicEnd = start + 2 + topicLength;
        const topic = source.toString('latin1', start + 2, topicEnd);
        const bytes = copyOf(source, topicEnd, end);
        return { topic, bytes, view: viewOf(bytes), start: 0, end: bytes.length };
      },
    };
  });
  return identified('pending', [key, value], serde);
}

/** Tracks which rows the next commit must write to the store or delete from it. */
export class PendingRows {
  private readonly unwritten = new Set<PendingRow>();
  private readonly obsolete = new Fifo<number>();
  private nextId = 0;

  constructor(private readonly store: TaskStore) {}

  /** Returns the rows that earlier runs left, oldest first. Call it before `add`. */
  restore(record: RecordCursor): PendingRow[] {
    const rows: PendingRow[] = [];
    for (const scan = this.store.select({}, record); scan.next();)
      rows.push({ id: scan.key() as number, ...(scan.value() as PendingRecord) });
    // Starting from the time keeps these ids apart from those of a zombie owner of the task.
    this.nextId = Math.max((rows.at(-1)?.id ?? 0) + 1, Date.now() * 1000);
    return rows;
  }

  /** Adds the last record of a batch, which begins at `start`. */
  add(topic: string, { buffer: bytes, view, length: end }: BatchWriter, start: number): PendingRow {
    const row = { id: this.nextId++, topic, bytes, view, start, end };
    this.unwritten.add(row);
    return row;
  }

  remove(row: PendingRow): void {
    if (!this.unwritten.delete(row)) this.obsolete.add(row.id);
  }

  /**
   * Writes a bounded number of changes, and returns whether there were any. New rows go before
   * tombstones, so that a changelog cut short by a crash never lacks both a value and its
   * successor.
   */
  writeSome(record: RecordCursor): boolean {
    let writes = 0;
    for (const row of this.unwritten) {
      this.unwritten.delete(row);
      this.store.put(row.id, row, record);
      if (++writes === WRITES_PER_STEP) return true;
    }
    for (let id; writes < WRITES_PER_STEP && (id = this.obsolete.take()) !== undefined; writes++)
      this.store.put(id, null, record);
    return writes > 0;
  }
}
