// The settings that users see, with their defaults. settings.ts checks and translates them.
import os from 'node:os';
import type { LRUCache, WriteBufferManager } from './memory';

export type Compression = 'none' | 'lz4' | 'snappy' | 'zstd';

/** How table files are laid out and cached. */
export interface BlockBasedTableOptions {
  /** Default: the memory budget's cache, which the whole process shares. */
  blockCache: LRUCache | undefined;
  /** Bytes read at a time, before compression. Larger suits scans; smaller, lookups. Default 4 KiB. */
  blockSize: number;
  /** Bits of Bloom filter for each key, or 0 for none. Default 10: 1% of misses read a block. */
  bloomBitsPerKey: number;
  /** Default true. With false they are held for each open file, outside the memory budget. */
  cacheIndexAndFilterBlocks: boolean;
  /** Whether they outlast data blocks in the cache. Default true. */
  cacheIndexAndFilterBlocksWithHighPriority: boolean;
  /** Never evicts those of the newest files, which every lookup consults. Default true. */
  pinL0FilterAndIndexBlocksInCache: boolean;
  /** Never evicts the small top level of partitioned indexes and filters. Default true. */
  pinTopLevelIndexAndFilter: boolean;
  /** Splits filters and indexes into small blocks, so that they need not all fit. Default true. */
  partitionFilters: boolean;
}

/** RocksDB's settings, under its own names in camelCase. They apply to every column family. */
export interface RocksDBOptions {
  table: BlockBasedTableOptions;
  /**
   * Whether writes go to the write-ahead log, and with `'sync'` wait for the disk. Default true for
   * `RocksDB.open`, and false for a store, which has its changelog.
   */
  wal: boolean | 'sync';
  /** Default: the memory budget's manager, which the whole process shares. */
  writeBufferManager: WriteBufferManager | undefined;
  /** The bytes at which a memtable is flushed, unless the manager does it sooner. Default 32 MiB. */
  writeBufferSize: number;
  /** How many memtables may exist before writes wait for a flush. Default 3. */
  maxWriteBufferNumber: number;
  /**
   * Default `'skipList'`. `'hashSkipList'` has quick lookups and slow scans, and needs
   * `prefixLength`. `'vector'` has quick writes and very slow reads, for bulk loads.
   */
  memtable: 'skipList' | 'hashSkipList' | 'vector';
  /** How many leading bytes of a key `'hashSkipList'` hashes. It never changes what a scan gives. */
  prefixLength: number | undefined;
  /** Default `'level'`. `'universal'` writes less, and can need twice the disk. */
  compactionStyle: 'level' | 'universal';
  /** The bytes of one table file. Default 64 MiB. */
  targetFileSizeBase: number;
  /** The bytes of the first level below level 0. Default 256 MiB. */
  maxBytesForLevelBase: number;
  /** The files in level 0 at which compaction starts. Default 4. */
  level0FileNumCompactionTrigger: number;
  /** The files in level 0 at which writes slow down. Default 20. */
  level0SlowdownWritesTrigger: number;
  /** The files in level 0 at which writes wait. Default 36. */
  level0StopWritesTrigger: number;
  /** Leaves all compaction to `compactRange`. Default false. */
  disableAutoCompactions: boolean;
  /** Omits the last level's filters, for workloads that rarely miss. Default false. */
  optimizeFiltersForHits: boolean;
  /** Default `'lz4'`. */
  compression: Compression;
  /** For the last level, which holds most of the data. Default: as `compression`. */
  bottommostCompression: Compression | undefined;
  /** For this database, or -1 for no limit. Default 256. */
  maxOpenFiles: number;
  /** Flushes and compactions at once, on threads that all databases share. Default: the cores, 2 to 8. */
  maxBackgroundJobs: number;
  /** Limits what this database's flushes and compactions write. Default: no limit. */
  rateLimiterBytesPerSec: number | undefined;
  /**
   * What `merge` does. `'add'` sums little-endian 64-bit integers, and `'append'` joins bytes with
   * a comma. A database remembers its operator, which then cannot change.
   */
  mergeOperator: 'add' | 'append' | undefined;
  /** Default `'exceptTimers'`: all counters, and the times of flushes and compactions only. */
  statisticsLevel:
    | 'disableAll'
    | 'exceptHistogramOrTimers'
    | 'exceptTimers'
    | 'exceptDetailedTimers'
    | 'exceptTimeForMutex'
    | 'all';
  /** What RocksDB writes to the file LOG. Default `'warn'`. */
  infoLogLevel: 'debug' | 'info' | 'warn' | 'error' | 'fatal';
  /**
   * Any other setting, in RocksDB's own syntax, applied last:
   * `'max_subcompactions=2;block_based_table_factory={block_restart_interval=4}'`.
   */
  optionString: string | undefined;
}

export interface OpenOptions extends Partial<Omit<RocksDBOptions, 'table'>> {
  table?: Partial<BlockBasedTableOptions>;
  /** Families to create if they are missing. Those that exist are always opened. */
  columnFamilies?: readonly string[];
  /** Reads the database as it is at this moment, even while another process writes it. */
  readOnly?: boolean;
  /** Default true. */
  createIfMissing?: boolean;
  /** Asks for this memory budget, for the whole process, while the database is open. */
  memoryBudgetBytes?: number;
}

const MIB = 2 ** 20;

/** @internal */
export function defaultOptions(): RocksDBOptions {
  return {
    table: {
      blockCache: undefined,
      blockSize: 4096,
      bloomBitsPerKey: 10,
      cacheIndexAndFilterBlocks: true,
      cacheIndexAndFilterBlocksWithHighPriority: true,
      pinL0FilterAndIndexBlocksInCache: true,
      pinTopLevelIndexAndFilter: true,
      partitionFilters: true,
    },
    wal: true,
    writeBufferManager: undefined,
    writeBufferSize: 32 * MIB,
    maxWriteBufferNumber: 3,
    memtable: 'skipList',
    prefixLength: undefined,
    compactionStyle: 'level',
    targetFileSizeBase: 64 * MIB,
    maxBytesForLevelBase: 256 * MIB,
    level0FileNumCompactionTrigger: 4,
    level0SlowdownWritesTrigger: 20,
    level0StopWritesTrigger: 36,
    disableAutoCompactions: false,
    optimizeFiltersForHits: false,
    compression: 'lz4',
    bottommostCompression: undefined,
    maxOpenFiles: 256,
    // RocksDB keeps one of these for flushes, so this lets compactions use every core.
    maxBackgroundJobs: Math.min(os.availableParallelism() + 1, 8),
    rateLimiterBytesPerSec: undefined,
    mergeOperator: undefined,
    statisticsLevel: 'exceptTimers',
    infoLogLevel: 'warn',
    optionString: undefined,
  };
}
