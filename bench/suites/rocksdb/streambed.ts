import { RocksDB, WriteBatch } from 'streambed/rocksdb';
import { type Engine, batchedLoops, getEach, putEach } from './engine';
import { MEMORY_BUDGET_BYTES, WRITE_BUFFER_BYTES, chain } from './workload';

/** As the other bindings run: no statistics, and indexes and filters outside the block cache. */
const LIKE_THE_PEERS = {
  statisticsLevel: 'disableAll',
  table: { cacheIndexAndFilterBlocks: false, partitionFilters: false },
} as const;

export const WITH_DEFAULTS = 'streambed, default options';

export async function openStreambed(directory: string, { defaults = false } = {}): Promise<Engine> {
  const db = await RocksDB.open(directory, {
    wal: true,
    memoryBudgetBytes: MEMORY_BUDGET_BYTES,
    writeBufferSize: WRITE_BUFFER_BYTES,
    ...(!defaults && LIKE_THE_PEERS),
  });
  const batch = new WriteBatch();
  return {
    ...batchedLoops(
      (keys) => db.getManyAsync(keys),
      (keys, valueAt) => {
        batch.clear();
        keys.forEach((key, index) => batch.put(key, valueAt(index)));
        return db.writeAsync(batch);
      },
    ),
    compact: () => db.compactRange(),
    scan() {
      let checksum = 0;
      for (const [key, value] of db.range()) checksum = chain(checksum, key, value);
      return checksum;
    },
    get: (records) => getEach(records, (key) => db.get(key)),
    put(records) {
      putEach(records, (key, value) => {
        db.put(key, value);
      });
    },
    close: () => db.close(),
  };
}
