// Collects the keys of a topic's partition on disk, since a table's may not fit in memory.
import fs from 'node:fs/promises';
import { BatchWriter, RecordCursor, writeNullable } from '../../log/batch';
import type { PartitionOffset } from '../../log/log';
import { type ColumnFamily, RocksDB, WriteBatch } from '../../rocksdb';
import { codecFor } from '../../serdes/codec';
import { whenPrepared } from '../../serdes/preparation';
import type { Codec } from '../../serdes/serde';
import { keyOf } from '../../state/native/changelog-keys';
import { EMPTY_BYTES } from '../../support/bytes';
import { hasCode } from '../../support/errors';
import { removeWithRetries } from '../../support/files';
import { Signal } from '../../support/waiting';
import type { RestoreContext } from './context';

const POLL_MS = 30_000;

/** Calls `use` with an empty database of these column families, and deletes that afterwards. */
export async function withScratch<T>(
  context: RestoreContext,
  columnFamilies: readonly string[],
  use: (db: RocksDB) => Promise<T>,
): Promise<T> {
  const directory = context.directory.scratchPath(context.task.id);
  await removeWithRetries(directory);
  await fs.mkdir(directory, { recursive: true });
  try {
    const db = await RocksDB.open(directory, { wal: false, columnFamilies });
    try {
      return await use(db);
    } finally {
      await db.close();
    }
  } finally {
    await removeWithRetries(directory);
  }
}

/** Yields each batch from an offset on, until the reader has reached both `end` and the log's end. */
async function* batchesOf(
  from: PartitionOffset,
  end: number,
  { reader, signal, clock }: RestoreContext,
): AsyncGenerator<RecordCursor> {
  const readable = new Signal(clock);
  const source = reader.open(from, readable.notify);
  try {
    for (;;) {
      signal.throwIfAborted();
      const fetched = source.read();
      if (!fetched) {
        await readable.wait(POLL_MS, signal);
        continue;
      }
      const { topic, partition } = from;
      yield Object.assign(new RecordCursor(), { topic, partition }).load(fetched.batch);
      if (fetched.atEnd && fetched.nextOffset >= end) return;
    }
  } finally {
    source.close();
  }
}

/**
 * Puts into `keys` each key whose last record in the changelog is not a tombstone, and resolves with
 * the highest timestamp of any record.
 */
export async function collectLiveKeys(
  keys: ColumnFamily,
  from: PartitionOffset,
  end: number,
  context: RestoreContext,
): Promise<number> {
  let time = -1;
  for await (const record of batchesOf(from, end, context)) {
    const batch = new WriteBatch();
    while (record.next()) {
      time = Math.max(time, record.timestamp);
      if (record.keyLength < 0) continue;
      if (record.valueLength < 0) batch.delete(keyOf(record));
      else batch.put(keyOf(record), EMPTY_BYTES);
    }
    await keys.writeAsync(batch);
  }
  return time;
}

/** The keys that have any record in a table's source topic, as its store would write them. */
export class SourceKeys {
  private readonly writer = new BatchWriter();

  constructor(
    readonly keys: ColumnFamily,
    private readonly storeCodec: Codec<unknown>,
  ) {}

  /**
   * Reads until it catches up with the log, and not to a fixed offset. Compaction can meanwhile
   * replace a key's record with one that was written after the reading began.
   */
  async collect(from: PartitionOffset, context: RestoreContext): Promise<void> {
    const codec = codecFor(context.task.sourceOf(from.topic).key, from.topic, true);
    for await (const record of batchesOf(from, from.offset, context)) {
      const batch = new WriteBatch();
      while (record.next()) {
        if (record.keyLength < 0) continue;
        const raw = keyOf(record);
        batch.put(raw, EMPTY_BYTES);
        try {
          const waiting = whenPrepared(() => this.rewrite(record, codec), context.signal);
          const key = waiting instanceof Promise ? await waiting : waiting;
          if (!key.equals(raw)) batch.put(key, EMPTY_BYTES);
        } catch (error) {
          // A key that its serde refuses never made a row.
          if (!hasCode(error, 'DESERIALIZATION_FAILED', 'SERIALIZATION_FAILED')) throw error;
        }
      }
      await this.keys.writeAsync(batch);
    }
  }

  /** Whether the topic lacks this row's key, also in the other bytes that Java may have given it. */
  lacks(row: RecordCursor): boolean {
    if (this.keys.get(keyOf(row)) !== undefined) return false;
    return this.keys.get(this.rewrite(row, this.storeCodec)) === undefined;
  }

  /** The result is valid until the next call. */
  private rewrite(record: RecordCursor, codec: Codec<unknown>): Buffer {
    const { writer } = this;
    writer.clear();
    writeNullable(writer, this.storeCodec, record.readKey(codec), record);
    return writer.written();
  }
}
