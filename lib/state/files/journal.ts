// A store with logging off has no changelog to replay. So each generation is synced here before
// Kafka commits, and after a crash the committed offsets say whether it belongs in the store.
import { type RocksDB, WriteBatch } from '../../rocksdb';
import { METADATA_FAMILY } from '../../rocksdb/store-database';
import type { InputOffsets } from './checkpoint';

const HEAD_KEY = 'journal';

interface Head {
  readonly inputs: InputOffsets;
  readonly batchCount: number;
}

export interface Journal {
  /** The offsets of the commit that it was written for. */
  readonly inputs: InputOffsets;
  /** Packed batches of changelog records. */
  readonly batches: readonly Buffer[];
}

function batchKey(index: number): Buffer {
  return Buffer.from(`${HEAD_KEY}/${index}`);
}

function readHead(db: RocksDB): Head | undefined {
  const stored = db.columnFamily(METADATA_FAMILY).get(Buffer.from(HEAD_KEY));
  return stored && (JSON.parse(stored.toString()) as Head);
}

export function readJournal(db: RocksDB): Journal | undefined {
  const head = readHead(db);
  if (!head) return undefined;
  const keys = Array.from({ length: head.batchCount }, (_, index) => batchKey(index));
  return {
    inputs: head.inputs,
    batches: db.columnFamily(METADATA_FAMILY).getMany(keys) as Buffer[],
  };
}

/** Replaces the journal, or with undefined removes it. The sync also covers all earlier writes. */
export function writeJournal(db: RocksDB, journal: Journal | undefined): Promise<void> {
  const batch = new WriteBatch();
  const batches = journal?.batches ?? [];
  for (const [index, records] of batches.entries())
    batch.put(batchKey(index), records, METADATA_FAMILY);
  for (let index = readHead(db)?.batchCount ?? 0; index > batches.length; index--) {
    batch.delete(batchKey(index - 1), METADATA_FAMILY);
  }
  const head: Head | undefined = journal && { inputs: journal.inputs, batchCount: batches.length };
  if (head) batch.put(Buffer.from(HEAD_KEY), Buffer.from(JSON.stringify(head)), METADATA_FAMILY);
  else batch.delete(Buffer.from(HEAD_KEY), METADATA_FAMILY);
  return db.writeAsync(batch, { wal: true, sync: true });
}
