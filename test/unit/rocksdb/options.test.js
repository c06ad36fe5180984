'use strict';
const fs = require('node:fs');
const { LRUCache, WriteBufferManager } = require('streambed/rocksdb');
const { temporaryDirectory } = require('../../support');
const { MIB, coded, databases, filesIn, fill, optionsFile } = require('./helpers');

const open = databases();

test.each([
  [
    {},
    'atomic_flush=true compression=kLZ4Compression filter_policy=bloomfilter:10:false ' +
      'cache_index_and_filter_blocks=true partition_filters=true max_open_files=256 ' +
      'write_buffer_size=33554432 compaction_style=kCompactionStyleLevel',
  ],
  [
    { table: { blockSize: 16_384, bloomBitsPerKey: 14, partitionFilters: false } },
    'block_size=16384 filter_policy=bloomfilter:14:false partition_filters=false ' +
      'index_type=kBinarySearch',
  ],
  [
    {
      table: {
        bloomBitsPerKey: 0,
        cacheIndexAndFilterBlocks: false,
        cacheIndexAndFilterBlocksWithHighPriority: false,
        pinL0FilterAndIndexBlocksInCache: false,
        pinTopLevelIndexAndFilter: false,
      },
    },
    'filter_policy=nullptr cache_index_and_filter_blocks=false ' +
      'cache_index_and_filter_blocks_with_high_priority=false ' +
      'pin_l0_filter_and_index_blocks_in_cache=false pin_top_level_index_and_filter=false',
  ],
  [
    { writeBufferSize: MIB, maxWriteBufferNumber: 5, maxOpenFiles: -1, maxBackgroundJobs: 3 },
    'write_buffer_size=1048576 max_write_buffer_number=5 max_open_files=-1 max_background_jobs=3',
  ],
  [
    { compactionStyle: 'universal', targetFileSizeBase: MIB, maxBytesForLevelBase: 2 * MIB },
    'compaction_style=kCompactionStyleUniversal target_file_size_base=1048576 ' +
      'max_bytes_for_level_base=2097152',
  ],
  [
    {
      level0FileNumCompactionTrigger: 7,
      level0SlowdownWritesTrigger: 8,
      level0StopWritesTrigger: 9,
    },
    'level0_file_num_compaction_trigger=7 level0_slowdown_writes_trigger=8 ' +
      'level0_stop_writes_trigger=9',
  ],
  [
    { disableAutoCompactions: true, optimizeFiltersForHits: true, infoLogLevel: 'debug' },
    'disable_auto_compactions=true optimize_filters_for_hits=true info_log_level=DEBUG_LEVEL',
  ],
  [
    { compression: 'snappy', bottommostCompression: 'zstd', mergeOperator: 'add' },
    'compression=kSnappyCompression bottommost_compression=kZSTD merge_operator=UInt64AddOperator',
  ],
  [{ memtable: 'vector' }, 'memtable_factory={id=VectorRepFactory;count=0;}'],
  [
    { memtable: 'hashSkipList', prefixLength: 4 },
    'prefix_extractor=rocksdb.CappedPrefix.4 memtable_factory={id=HashSkipListRepFactory;',
  ],
  // RocksDB does not write its rate limiter down, but takes the rate of slowed writes from it.
  [{ rateLimiterBytesPerSec: 5 * MIB }, 'delayed_write_rate=5242880'],
  [
    {
      table: { blockSize: 8192 },
      writeBufferSize: MIB,
      optionString:
        'write_buffer_size=2M; max_subcompactions=2; atomic_flush=true;' +
        'block_based_table_factory={block_restart_interval=4}',
    },
    'write_buffer_size=2097152 max_subcompactions=2 block_restart_interval=4 block_size=8192 ' +
      'filter_policy=bloomfilter:10:false',
  ],
])('%j reaches the OPTIONS file', async (options, expected) => {
  const lines = optionsFile((await open(options)).directory);
  for (const setting of expected.split(' ')) {
    const name = setting.slice(0, setting.indexOf('=') + 1);
    const line = lines.find((candidate) => candidate.startsWith(name));
    expect(setting.endsWith(';') ? line.slice(0, setting.length) : line).toBe(setting);
  }
});

test('each codec is compiled in, and shrinks the tables', async () => {
  const sizes = {};
  for (const compression of ['none', 'lz4', 'snappy', 'zstd']) {
    const db = await open({ compression });
    fill(db, 2000);
    await db.flush();
    sizes[compression] = fs.statSync(filesIn(db.directory, /\.sst$/)[0]).size;
  }
  expect(Math.max(sizes.lz4, sizes.snappy, sizes.zstd)).toBeLessThan(sizes.none / 2);
});

test.each([
  ['disableAll', 0, 0, 0],
  ['exceptHistogramOrTimers', 1, 0, 0],
  ['exceptTimers', 1, 1, 0],
  ['exceptDetailedTimers', 1, 1, 1],
  ['all', 1, 1, 1],
])('statisticsLevel %s decides what is recorded', async (statisticsLevel, ...expected) => {
  const db = await open({ statisticsLevel });
  db.put('k', 'v');
  await db.flush();
  const { tickers, histograms } = db.statistics();
  expect([
    tickers['rocksdb.number.keys.written'],
    histograms['rocksdb.db.flush.micros'].count,
    histograms['rocksdb.db.write.micros'].count,
  ]).toEqual(expected);
});

const string = (optionString) => ({ optionString });

test.each([
  [{ writeBuferSize: 1 }, 'Did you mean "writeBufferSize"?'],
  [{ max_open_files: 50 }, 'Did you mean "maxOpenFiles"?'],
  [{ table: { blocksize: 1 } }, 'Did you mean "blockSize"?'],
  [{ blockSize: 4096 }, 'Set table.blockSize'],
  [{ atomicFlush: false }, 'always on'],
  [{ compression: 'zstandard' }, 'Did you mean'],
  [{ maxOpenFiles: 3 }, 'options.maxOpenFiles must be a whole number from 20'],
  [{ table: { blockSize: 0 } }, 'options.table.blockSize must be'],
  [{ table: { blockCache: {} } }, 'an LRUCache'],
  [{ writeBufferManager: 1 }, 'a WriteBufferManager'],
  [{ wal: 'yes' }, 'options.wal must be'],
  [{ memtable: 'hashSkipList' }, 'needs prefixLength'],
  [{ level0StopWritesTrigger: 2 }, 'level0SlowdownWritesTrigger <='],
  [{ columnFamilies: [''] }, 'options.columnFamilies must be'],
  [{ memoryBudgetBytes: 256 }, 'options.memoryBudgetBytes must be'],
  [null, 'must be an object'],
  [string('max_subcompaction=2'), 'Did you mean "max_subcompactions"?'],
  [string('block_based_table_factory={block_sise=1}'), 'Did you mean "block_size"?'],
  [string('block_size=4096'), 'inside block_based_table_factory'],
  [string('write_buffer_size=lots'), 'was refused'],
  [string('nonsense'), 'was refused'],
  [string('write_buffer_size=1k'), 'write_buffer_size in options.optionString must be'],
  [string('block_based_table_factory={block_size=0}'), 'block_size in options.optionString'],
  [string('num_levels=0'), 'num_levels in'],
  [string('num_levels=2000000000'), 'num_levels in'],
  [string('compression_opts={parallel_threads=0}'), 'cannot set parallel_threads'],
  [string('compression_opts=-14:3:0:0:0:0:false'), 'compression_opts'],
  [string('preclude_last_level_data_seconds=60'), 'no storage tiers'],
  [string('block_based_table_factory={index_type=kBinarySearch}'), 'table.partitionFilters'],
  [string('atomic_flush=false'), 'cannot set atomic_flush'],
  [string(' atomic_flush = 0 '), 'cannot set atomic_flush'],
  [string('{paranoid_checks=false}'), 'cannot set paranoid_checks'],
  [string('comparator=rocksdb.ReverseBytewiseComparator'), 'cannot set comparator'],
  [string('compaction_style=kCompactionStyleFIFO'), 'lose or hide data'],
  [string('compaction_filter=RemoveEmptyValueCompactionFilter'), 'lose or hide data'],
  [string('wal_recovery_mode=kSkipAnyCorruptedRecords'), 'lose or hide data'],
  [string('avoid_flush_during_shutdown=true'), 'lose or hide data'],
  [string('block_based_table_factory={block_cache=1G}'), 'outside the budget'],
  [string('block_based_table_factory.block_cache=1G'), 'outside the budget'],
  [string('block_based_table_factory={no_block_cache=true}'), 'outside the budget'],
  [string('prefix_extractor=fixed:8'), 'Set prefixLength'],
  [string('inplace_update_support=true'), 'snapshots'],
])('%j is refused before any file is made', async (options, message) => {
  const directory = temporaryDirectory();
  await expect(open(options, directory)).rejects.toEqual(coded('INVALID_OPTION', message));
  expect(fs.readdirSync(directory)).toEqual([]);
});

test.each([
  [() => new LRUCache(0), 'capacityBytes'],
  [() => new LRUCache('1M'), 'capacityBytes'],
  [() => new LRUCache(MIB, { highPriPoolRatio: 2 }), 'from 0 to 1'],
  [() => new WriteBufferManager(0), 'bufferSizeBytes'],
  [() => new WriteBufferManager(MIB, {}), 'an LRUCache'],
  [() => new WriteBufferManager(2 * MIB, new LRUCache(MIB)), 'capacity of its cache'],
])('%s is refused', (construct, message) => {
  expect(construct).toThrow(coded('INVALID_OPTION', message));
});
