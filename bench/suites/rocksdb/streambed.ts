import { RocksDB, WriteBatch } from 'streambed/rocksdb';
import { type Engine, batchedLoops, getEach, putEach } from './engine';
import { MEMORY_BUDGET_BYTES, WRITE_BUFFER_BYTES, chain } from './workload';

export async function openStreambed(directory: string): Promise<Engine> {
  const db = await RocksDB.open(directory, {
    wal: true,
    memoryBudgetBytes: MEMORY_BUDGET_BYTES,
    writeBufferSize: WRITE_BUFFER_BYTES,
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
