// Indexes a changelog on disk in key order, to show what a store should hold at its offset.
import { createHash } from 'node:crypto';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import type { LogAdmin } from '../log/admin';
import { PREFIX_SIZE, RecordCursor } from '../log/batch';
import type { Reader, TopicPartition } from '../log/log';
import { RocksDB, WriteBatch } from '../rocksdb';
import { versionTimeOf } from '../state/changelog/version-header';
import { EMPTY_BYTES } from '../support/bytes';
import { systemClock } from '../support/clock';
import { StreambedError } from '../support/errors';
import { Signal } from '../support/waiting';
import { MEMORY_BUDGET_BYTES } from './store-files';

const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;
/** The column family of the keys that have a record at or past the store's offset. */
const LATER_FAMILY = 'later';
const DIGEST_BYTES = 32;
/** An entry is an offset, a timestamp, and unless it is a tombstone, the value's digest. */
const DIGEST_START = 16;

/** A null key changes no row, and a null value deletes one. */
export type Update = readonly [key: Buffer | null, value: Buffer | null];

/** A key's last record below the store's offset. */
export interface Expected {
  readonly key: Buffer;
  readonly offset: number;
  readonly timestamp: number;
  /** Undefined for a tombstone. */
  readonly digest: Buffer | undefined;
}

export interface ChangelogSource extends TopicPartition {
  readonly log: LogAdmin;
  readonly reader: Reader;
  readonly timeoutMs: number;
  /** Converts a record's bytes to those that the store would hold. */
  readonly transcode: (update: Update, record: RecordCursor) => Update | Promise<Update>;
  readonly progress: (step: string, done: number, total: number) => void;
}

/** Never empty. A short value is its own digest, with a zero byte added, as hashing costs more. */
export function digestOf(value: Buffer): Buffer {
  return value.length < DIGEST_BYTES - 1
    ? Buffer.concat([value], value.length + 1)
    : createHash('sha256').update(value).digest();
}

/** Lends a temporary database, as an index may not fit in memory. An interrupt removes it too. */
export async function withIndexDatabase<T>(use: (db: RocksDB) => Promise<T>): Promise<T> {
  const directory = fs.mkdtempSync(path.join(os.tmpdir(), 'streambed-'));
  const remove = (): void => {
    for (const signal of SIGNALS) process.off(signal, interrupt);
    fs.rmSync(directory, { recursive: true, force: true, maxRetries: 3 });
  };
  const interrupt = (signal: NodeJS.Signals): void => {
    try {
      remove();
    } finally {
      process.kill(process.pid, signal);
    }
  };
  for (const signal of SIGNALS) process.on(signal, interrupt);
  try {
    const options = { columnFamilies: [LATER_FAMILY], memoryBudgetBytes: MEMORY_BUDGET_BYTES };
    const db = await RocksDB.open(directory, { ...options, wal: false });
    return await use(db).finally(() => db.close());
  } finally {
    remove();
  }
}

export class ChangelogIndex {
  records = 0;
  /** The highest offset below the store's that has no record, or -1. */
  lastGap = -1;
  /** Whether an offset from the store's on has no record. Known after `readLater`. */
  hasLaterGap = false;
  private hasReadLater = false;

  constructor(
    private readonly source: ChangelogSource,
    private readonly db: RocksDB,
    private readonly storeOffset: number,
    /** Maps a record's key to the sort key of its row. See `RowModel.index`. */
    private readonly toRow: (update: Update, timestamp: number, isAccepted: boolean) => Update,
  ) {}

  async readFrom(start: number): Promise<void> {
    this.lastGap = await this.scan(start, this.storeOffset, false, (batch, key, value, record) => {
      const digest = value ? digestOf(value) : EMPTY_BYTES;
      const entry = Buffer.allocUnsafe(DIGEST_START + digest.length);
      entry.writeDoubleLE(record.offset, 0);
      entry.writeDoubleLE(record.timestamp, 8);
      entry.set(digest, DIGEST_START);
      batch.put(key, entry);
      this.records++;
    });
  }

  *expected(): Generator<Expected, undefined> {
    for (const [key, entry] of this.db.range()) {
      const digest = entry.length > DIGEST_START ? entry.subarray(DIGEST_START) : undefined;
      yield { key, offset: entry.readDoubleLE(0), timestamp: entry.readDoubleLE(8), digest };
    }
  }

  /**
   * Reads the changelog past the store's offset, once. The end offset is fetched only now, because
   * a record that arrived during `readFrom` may already have compacted an earlier one away.
   */
  async readLater(): Promise<void> {
    if (this.hasReadLater) return;
    this.hasReadLater = true;
    const { log, topic, partition } = this.source;
    const { start, end } = (await log.offsetRanges([{ topic, partition }]))[0]!;
    const gap = await this.scan(Math.max(start, this.storeOffset), end, true, (batch, key) =>
      batch.put(key, EMPTY_BYTES, LATER_FAMILY),
    );
    this.hasLaterGap = gap >= this.storeOffset;
  }

  hasLater(key: Buffer): boolean {
    return this.db.columnFamily(LATER_FAMILY).get(key) !== undefined;
  }

  /**
   * Indexes the committed records in a range, and returns the highest offset before its end that
   * has none. With `toReadable` it stops at an open transaction, as compaction does.
   */
  private async scan(
    from: number,
    to: number,
    toReadable: boolean,
    index: (batch: WriteBatch, key: Buffer, value: Buffer | null, record: RecordCursor) => void,
  ): Promise<number> {
    if (from >= to) return to - 1;
    const { reader, topic, partition, timeoutMs, transcode, progress } = this.source;
    const readable = new Signal(systemClock);
    const records = reader.open({ topic, partition, offset: from }, readable.notify);
    const record = Object.assign(new RecordCursor(), { topic, partition });
    let [position, lastGap, unseen] = [from, from - 1, from];
    try {
      while (position < to) {
        progress(toReadable ? 'reading later records' : 'reading', position - from, to - from);
        const fetched = records.read();
        if (!fetched) {
          if (await readable.wait(timeoutMs)) continue;
          const message = `No record came for ${timeoutMs} ms. A broker may be down, or a transaction open`;
          const at = { topic, partition, offset: position };
          throw new StreambedError('TIMEOUT', message, { at });
        }
        const batch = new WriteBatch();
        for (record.load(fetched.batch); record.next() && record.offset < to;) {
          if (record.offset > unseen) lastGap = record.offset - 1;
          unseen = record.offset + 1;
          const versionTime = versionTimeOf(record);
          record.timestamp = versionTime ?? record.timestamp;
          const update = transcode(updateOf(record), record);
          const [key, value] = this.toRow(
            update instanceof Promise ? await update : update,
            record.timestamp,
            versionTime !== undefined,
          );
          if (key) index(batch, key, value, record);
        }
        await this.db.writeAsync(batch);
        position = Math.min(Math.max(position, fetched.nextOffset), to);
        if (toReadable && fetched.atEnd) break;
      }
    } finally {
      records.close();
    }
    return position > unseen ? position - 1 : lastGap;
  }
}

function updateOf(record: RecordCursor): Update {
  const { bytes, start, valueStart, headersStart } = record;
  return [
    record.keyLength < 0 ? null : bytes.subarray(start + PREFIX_SIZE, valueStart),
    record.valueLength < 0 ? null : bytes.subarray(valueStart, headersStart),
  ];
}
