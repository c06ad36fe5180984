// The metrics that come from RocksDB: all of KIP-471 and KIP-607, and the counts behind their
// ratios. A key is Java's name in camelCase, with `Ms` after a time.
import type { Histogram } from '../rocksdb/statistics';
import { type Definition, type Unit, counter, gauge, inUnit, lookups, quotient } from './metric';

export interface DatabaseFacts {
  readonly histograms: Readonly<Record<string, Histogram>>;
  /** A RocksDB property of the column family that holds the store's rows. */
  ofRows(property: string): number;
  /** The sum of a property over that family and the one for the checkpoint and journal. */
  ofAllFamilies(property: string): number;
  readonly tableFiles: number;
}

type Metric = Definition<DatabaseFacts, number>;

function property(name: string, unit: Unit, help: string, source: string): Metric {
  return gauge(`rocksdb.${name}`, unit, help, (db) => db.ofRows(`rocksdb.${source}`));
}

function size(name: string, help: string, source: string): Metric {
  return gauge(`rocksdb.${name}`, 'By', help, (db) => db.ofAllFamilies(`rocksdb.${source}`));
}

function traffic(name: string, what: string, ticker: string): Record<'total' | 'rate', Metric> {
  return {
    total: counter(`rocksdb.${name}`, 'By', `Bytes ${what}.`, `rocksdb.${ticker}`),
    rate: gauge(`rocksdb.${name}_rate`, 'By/s', `Recent bytes a second ${what}.`, (_db, totals) =>
      quotient(totals.growth(`rocksdb.${ticker}`), totals.seconds),
    ),
  };
}

function timings(
  job: string,
  jobs: string,
  histogram: string,
): Record<'count' | 'total' | 'avg' | 'min' | 'max', Metric> {
  const [name, words] = [`rocksdb.${job}`, jobs.replace('_', ' ')];
  const [count, sum] = [`${histogram}.count`, `${histogram}.sum`];
  const extreme = (which: 'min' | 'max', adjective: string): Metric =>
    gauge(`${name}.duration.${which}`, 'ms', `The ${adjective} of the ${words}.`, (db) =>
      inUnit('ms', db.histograms[histogram]![which]),
    );
  return {
    count: counter(`rocksdb.${jobs}`, `{${job}}`, `The number of ${words}.`, count),
    total: counter(`${name}.time`, 'ms', `Time spent in ${words}.`, sum),
    avg: gauge(`${name}.duration.avg`, 'ms', `The mean of the ${words}.`, (_db, totals) =>
      inUnit('ms', quotient(totals.total(sum), totals.total(count))),
    ),
    min: extreme('min', 'shortest'),
    max: extreme('max', 'longest'),
  };
}

const blocks = (kind: string) =>
  lookups(
    `rocksdb.block_cache.${kind}`,
    `the cached ${kind} blocks`,
    `rocksdb.block.cache.${kind}`,
  );

const written = traffic('written', 'written by commits and restores', 'bytes.written');
const read = traffic('read', 'returned by lookups', 'bytes.read');
const flushed = traffic('flush.written', 'written by flushes', 'flush.write.bytes');
const compactionRead = traffic('compaction.read', 'read by compactions', 'compact.read.bytes');
const compacted = traffic('compaction.written', 'written by compactions', 'compact.write.bytes');
const flush = timings('flush', 'flushes', 'rocksdb.db.flush.micros');
const compaction = timings('compaction', 'compactions', 'rocksdb.compaction.times.micros');
const stall = timings('write_stall', 'write_stalls', 'rocksdb.db.write.stall');
const memtable = lookups('rocksdb.memtable', 'a memtable', 'rocksdb.memtable');
const [data, index, filter] = [blocks('data'), blocks('index'), blocks('filter')];

// prettier-ignore
export const ROCKSDB_METRICS = {
  bytesWrittenTotal: written.total,
  bytesWrittenRate: written.rate,
  bytesReadTotal: read.total,
  bytesReadRate: read.rate,
  memtableBytesFlushedTotal: flushed.total,
  memtableBytesFlushedRate: flushed.rate,
  memtableHitsTotal: memtable.hits,
  memtableMissesTotal: memtable.misses,
  memtableHitRatio: memtable.ratio,
  memtableFlushesTotal: flush.count,
  memtableFlushTimeTotalMs: flush.total,
  memtableFlushTimeAvgMs: flush.avg,
  memtableFlushTimeMinMs: flush.min,
  memtableFlushTimeMaxMs: flush.max,
  compactionsTotal: compaction.count,
  compactionTimeTotalMs: compaction.total,
  compactionTimeAvgMs: compaction.avg,
  compactionTimeMinMs: compaction.min,
  compactionTimeMaxMs: compaction.max,
  bytesReadCompactionTotal: compactionRead.total,
  bytesReadCompactionRate: compactionRead.rate,
  bytesWrittenCompactionTotal: compacted.total,
  bytesWrittenCompactionRate: compacted.rate,
  writeStallsTotal: stall.count,
  // This reads the ticker, because some levels of statistics keep it and drop the histogram.
  writeStallDurationTotalMs: counter(stall.total.name, 'ms', stall.total.help, 'rocksdb.stall.micros'),
  writeStallDurationAvgMs: stall.avg,
  writesStalled: gauge('rocksdb.write_stall.active', '{store}', '1 while RocksDB slows or stops writes.',
    (db: DatabaseFacts) => Math.sign(db.ofRows('rocksdb.is-write-stopped') + db.ofRows('rocksdb.actual-delayed-write-rate'))),
  blockCacheDataHitsTotal: data.hits,
  blockCacheDataMissesTotal: data.misses,
  blockCacheDataHitRatio: data.ratio,
  blockCacheIndexHitsTotal: index.hits,
  blockCacheIndexMissesTotal: index.misses,
  blockCacheIndexHitRatio: index.ratio,
  blockCacheFilterHitsTotal: filter.hits,
  blockCacheFilterMissesTotal: filter.misses,
  blockCacheFilterHitRatio: filter.ratio,
  numberOpenFiles: gauge('rocksdb.file.open', '{file}', 'Live table files, which RocksDB keeps open up to maxOpenFiles.',
    (db: DatabaseFacts) => db.tableFiles),
  numberFileErrorsTotal: counter('rocksdb.file.errors', '{error}', 'Failures to open a table file.', 'rocksdb.no.file.errors'),

  numImmutableMemTable: property('memtable.immutable.tables', '{memtable}', 'Full memtables that are not yet flushed.', 'num-immutable-mem-table'),
  curSizeActiveMemTable: size('memtable.active.size', 'Size of the active memtable.', 'cur-size-active-mem-table'),
  curSizeAllMemTables: size('memtable.unflushed.size', 'Size of the active and unflushed memtables.', 'cur-size-all-mem-tables'),
  sizeAllMemTables: size('memtable.size', 'Size of the active, unflushed and pinned memtables.', 'size-all-mem-tables'),
  numEntriesActiveMemTable: property('memtable.active.entries', '{entry}', 'Entries in the active memtable.', 'num-entries-active-mem-table'),
  numEntriesImmMemTables: property('memtable.immutable.entries', '{entry}', 'Entries in full memtables.', 'num-entries-imm-mem-tables'),
  numDeletesActiveMemTable: property('memtable.active.deletes', '{entry}', 'Deletes in the active memtable.', 'num-deletes-active-mem-table'),
  numDeletesImmMemTables: property('memtable.immutable.deletes', '{entry}', 'Deletes in full memtables.', 'num-deletes-imm-mem-tables'),
  memTableFlushPending: property('flush.pending', '{store}', '1 while a flush waits to start.', 'mem-table-flush-pending'),
  numRunningFlushes: property('flush.running', '{flush}', 'Flushes that are running.', 'num-running-flushes'),
  compactionPending: property('compaction.pending', '{store}', '1 while a compaction is due.', 'compaction-pending'),
  numRunningCompactions: property('compaction.running', '{compaction}', 'Compactions that are running.', 'num-running-compactions'),
  estimatePendingCompactionBytes: size('compaction.backlog', 'Estimate of what level compaction has yet to rewrite.', 'estimate-pending-compaction-bytes'),
  backgroundErrors: property('background_errors', '{error}', 'Failed flushes and compactions since the database opened.', 'background-errors'),
  totalSstFilesSize: size('sst.size', 'Size of all table files.', 'total-sst-files-size'),
  liveSstFilesSize: size('sst.live_size', 'Size of the table files of the latest version.', 'live-sst-files-size'),
  numLiveVersions: property('live_versions', '{version}', 'Versions of the set of files that are in use.', 'num-live-versions'),
  estimateNumKeys: property('keys', '{key}', 'Estimate of the number of keys.', 'estimate-num-keys'),
  estimateTableReadersMem: size('table_readers.size', 'Memory of open table files, outside the block cache.', 'estimate-table-readers-mem'),
  blockCacheCapacity: property('block_cache.capacity', 'By', 'Capacity of the block cache, which stores share.', 'block-cache-capacity'),
  blockCacheUsage: property('block_cache.usage', 'By', 'What that cache holds, with the memtables charged to it.', 'block-cache-usage'),
  blockCachePinnedUsage: property('block_cache.pinned', 'By', 'What that cache cannot evict.', 'block-cache-pinned-usage'),
};
