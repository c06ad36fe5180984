import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { RocksDB } from '../rocksdb';
import { MEMORY_BUDGET_BYTES } from './store-files';

const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;

/** Lends a temporary database, for what may not fit in memory. An interrupt removes it too. */
export async function withScratch<T>(
  columnFamilies: readonly string[],
  use: (db: RocksDB) => Promise<T>,
): Promise<T> {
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
    const options = { wal: false, columnFamilies, memoryBudgetBytes: MEMORY_BUDGET_BYTES };
    const db = await RocksDB.open(directory, options);
    try {
      return await use(db);
    } finally {
      await db.close();
    }
  } finally {
    remove();
  }
}
