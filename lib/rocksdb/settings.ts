// Checks the typed options, and translates them into RocksDB's option strings.
import {
  aBoolean,
  anInteger,
  oneOf,
  optional,
  refuseOption,
  rule,
  shape,
  type Rule,
} from '../support/options';
import { WriteBufferManager, anLRUCache } from './memory';
import type { OpenRequest } from './native';
import { checkOptionString } from './option-string';
import {
  defaultOptions,
  type OpenOptions,
  type RocksDBOptions,
  type BlockBasedTableOptions,
} from './options';

interface Setting {
  readonly check: Rule;
  /** Its part of an option string, if it has one. */
  readonly text?: (value: never, name: string) => string;
  /** Whether RocksDB knows it as a number under the same name. */
  readonly isNumber?: true;
}

function snakeCase(name: string): string {
  return name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
}

function assign(value: number | boolean | string, name: string): string {
  return `${snakeCase(name)}=${String(value)}`;
}

function number(check: Rule): Setting {
  return { check, text: assign, isNumber: true };
}

/** `texts` has RocksDB's spelling of each choice. */
function choice(texts: Record<string, string>): Setting {
  return {
    check: oneOf(...Object.keys(texts)),
    text: (value: string, name) => assign(texts[value] ?? '', name),
  };
}

const flag: Setting = { check: aBoolean, text: assign };
const KIB = 2 ** 10;
const fileSize = number(anInteger(64 * KIB, 2 ** 40));
const fileCount = number(anInteger(1, 2 ** 30));
const compression = choice({
  none: 'kNoCompression',
  lz4: 'kLZ4Compression',
  snappy: 'kSnappyCompression',
  zstd: 'kZSTD',
});

/** In the order of RocksDB's `StatsLevel`. */
const STATISTICS_LEVELS = [
  'disableAll',
  'exceptHistogramOrTimers',
  'exceptTimers',
  'exceptDetailedTimers',
  'exceptTimeForMutex',
  'all',
];

const tableSettings: Record<keyof BlockBasedTableOptions, Setting> = {
  blockCache: { check: anLRUCache },
  blockSize: number(anInteger(256, 2 ** 26)),
  bloomBitsPerKey: {
    check: anInteger(0, 100),
    text: (bits: number) => `filter_policy=${bits === 0 ? 'nullptr' : `bloomfilter:${bits}`}`,
  },
  cacheIndexAndFilterBlocks: flag,
  cacheIndexAndFilterBlocksWithHighPriority: flag,
  pinL0FilterAndIndexBlocksInCache: flag,
  pinTopLevelIndexAndFilter: flag,
  partitionFilters: {
    check: aBoolean,
    text: (on: boolean, name) =>
      `${assign(on, name)};index_type=${on ? 'kTwoLevelIndexSearch' : 'kBinarySearch'}`,
  },
};

function rulesOf(table: Record<string, Setting>): Record<string, Rule> {
  return Object.fromEntries(
    Object.entries(table).map(([name, { check }]) => [name, optional(check)]),
  );
}

function textOf(table: Record<string, Setting>, values: object): string {
  return Object.entries(values)
    .flatMap(([name, value]) =>
      value === undefined ? [] : (table[name]?.text?.(value as never, name) ?? []),
    )
    .join(';');
}

const settings: Record<keyof RocksDBOptions, Setting> = {
  table: {
    check: shape(rulesOf(tableSettings), {
      filterPolicy: 'Set bloomBitsPerKey.',
      blockCacheSize: 'Set blockCache to a new LRUCache(bytes).',
      noBlockCache: 'The block cache is what bounds memory. Set blockCache to a small LRUCache.',
    }),
    text: (table: BlockBasedTableOptions) =>
      `block_based_table_factory={${textOf(tableSettings, table)}}`,
  },
  wal: {
    check: rule('true, false or "sync"', (wal) => typeof wal === 'boolean' || wal === 'sync'),
  },
  writeBufferManager: {
    check: rule('a WriteBufferManager', (value) => value instanceof WriteBufferManager),
  },
  writeBufferSize: number(anInteger(64 * KIB, 2 ** 36)),
  maxWriteBufferNumber: number(anInteger(2, 1024)),
  memtable: choice({ skipList: 'skip_list', hashSkipList: 'prefix_hash:16384', vector: 'vector' }),
  prefixLength: {
    check: anInteger(1, 1024),
    text: (length: number) => `prefix_extractor=capped:${length}`,
  },
  compactionStyle: choice({
    level: 'kCompactionStyleLevel',
    universal: 'kCompactionStyleUniversal',
  }),
  targetFileSizeBase: fileSize,
  maxBytesForLevelBase: fileSize,
  level0FileNumCompactionTrigger: fileCount,
  level0SlowdownWritesTrigger: fileCount,
  level0StopWritesTrigger: fileCount,
  disableAutoCompactions: flag,
  optimizeFiltersForHits: flag,
  compression,
  bottommostCompression: compression,
  maxOpenFiles: number((value, path) => {
    if (value !== -1) anInteger(20, 2 ** 22)(value, path);
  }),
  maxBackgroundJobs: number(anInteger(1, 256)),
  rateLimiterBytesPerSec: number(anInteger(KIB, 2 ** 40)),
  mergeOperator: choice({ add: 'uint64add', append: 'stringappend' }),
  statisticsLevel: { check: oneOf(...STATISTICS_LEVELS) },
  infoLogLevel: choice({
    debug: 'DEBUG_LEVEL',
    info: 'INFO_LEVEL',
    warn: 'WARN_LEVEL',
    error: 'ERROR_LEVEL',
    fatal: 'FATAL_LEVEL',
  }),
  optionString: {
    check: rule(
      'a string of at most 16,384 characters',
      (value) => typeof value === 'string' && value.length <= 16_384,
    ),
  },
};

/** Where Streambed differs from RocksDB's defaults, in settings that have no typed option. */
const BASE = Object.entries({
  // Families are flushed as one, so that a batch stays atomic without the write-ahead log.
  atomic_flush: true,
  create_missing_column_families: true,
  // A damaged log is an error; only a last record that was cut short is dropped.
  wal_recovery_mode: 'kTolerateCorruptedTailRecords',
  // Scans see every key, whatever the prefix extractor.
  prefix_seek_opt_in_only: true,
  // A misused single delete must not stop all writes.
  enforce_single_del_contracts: false,
  // Only the skip list supports it, and there is rarely a second writer.
  allow_concurrent_memtable_write: false,
  // The rest keep a nearly empty database small, for processes that have hundreds.
  arena_block_size: 64 * KIB,
  allow_fallocate: false,
  table_cache_numshardbits: 2,
  max_file_opening_threads: 1,
  max_manifest_file_size: 2 ** 24,
  max_total_wal_size: 2 ** 28,
  max_log_file_size: 2 ** 20,
  keep_log_file_num: 2,
  stats_dump_period_sec: 0,
  stats_persist_period_sec: 0,
})
  .map(([name, value]) => assign(value, name))
  .join(';');

const hints = {
  ...Object.fromEntries(Object.keys(tableSettings).map((name) => [name, `Set table.${name}.`])),
  atomicFlush: 'It is always on, so that a crash never leaves half of a batch.',
  disableWAL: 'Set wal.',
  compressionType: 'Set compression.',
  rateLimiter: 'Set rateLimiterBytesPerSec.',
};

/** A rule that accepts the tuning options and the `others`. */
export function tuningWith(others: Record<string, Rule>): Rule {
  return shape({ ...rulesOf(settings), ...others }, hints);
}

const numberRules = new Map(
  Object.entries({ ...settings, ...tableSettings })
    .filter(([, { isNumber }]) => isNumber)
    .map(([name, { check }]) => [snakeCase(name), check]),
);

function withDefaults<T extends object>(defaults: T, given: Partial<T> = {}): T {
  const names = Object.keys(defaults) as (keyof T)[];
  return Object.fromEntries(names.map((name) => [name, given[name] ?? defaults[name]])) as T;
}

function checkCombination(options: RocksDBOptions, path: string): void {
  if (options.memtable === 'hashSkipList' && options.prefixLength === undefined) {
    refuseOption(`${path}.memtable`, 'is "hashSkipList", which needs prefixLength');
  }
  if (
    options.level0FileNumCompactionTrigger > options.level0SlowdownWritesTrigger ||
    options.level0SlowdownWritesTrigger > options.level0StopWritesTrigger
  ) {
    refuseOption(
      path,
      'must have level0FileNumCompactionTrigger <= level0SlowdownWritesTrigger <= level0StopWritesTrigger',
    );
  }
}

/** `given` has passed `tuningWith`. `path` names it in errors. */
export function toRequest(directory: string, given: OpenOptions, path: string): OpenRequest {
  const defaults = defaultOptions();
  const table = withDefaults(defaults.table, given.table);
  const options = withDefaults(defaults, { ...given, table });
  checkCombination(options, path);
  const create = assign(given.createIfMissing ?? true, 'createIfMissing');
  const optionStrings = [`${BASE};${create};${textOf(settings, options)}`];
  if (options.optionString) {
    checkOptionString(optionStrings, options.optionString, numberRules, `${path}.optionString`);
    optionStrings.push(options.optionString);
  }
  return {
    directory,
    optionStrings,
    families: [...(given.columnFamilies ?? [])],
    readOnly: given.readOnly ?? false,
    statisticsLevel: STATISTICS_LEVELS.indexOf(options.statisticsLevel),
    cache: table.blockCache?.handle,
    manager: options.writeBufferManager?.handle,
  };
}
