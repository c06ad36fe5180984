import { RocksDB, WriteBatch } from 'streambed/rocksdb';
import { type Engine, batchedLoops, getEach, putEach } from './engine';
import { MEMORY_BUDGET_BYTES, VALUE_BYTES, WRITE_BUFFER_BYTES, chain } from './workload';

/** As the other bindings run: no statistics, and indexes and filters outside the block cache. */
const LIKE_THE_PEERS = {
  statisticsLevel: 'disableAll',
  table: { cacheIndexAndFilterBlocks: false, partitionFilters: false },
} as const;

/** As a new user would: with the default options, and with `get` in place of `getInto`. */
export const WITH_DEFAULTS = 'streambed, defaults';

export async function openStreambed(directory: string, { defaults = false } = {}): Promise<Engine> {
  const db = await RocksDB.open(directory, {
    wal: true,
    memoryBudgetBytes: MEMORY_BUDGET_BYTES,
    writeBufferSize: WRITE_BUFFER_BYTES,
    ...(!defaults && LIKE_THE_PEERS),
  });
  const batch = new WriteBatch();
  const target = Buffer.alloc(VALUE_BYTES);
  const getInto = (key: Buffer) => (db.getInto(key, target) === VALUE_BYTES ? target : undefined);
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
    get: (records) => getEach(records, defaults ? (key) => db.get(key) : getInto),
    put(records) {
      putEach(records, (key, value) => {
        db.put(key, value);
      });
    },
    close: () => db.close(),
  };
}
