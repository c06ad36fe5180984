// Holds RocksDB's option strings to the same rules as the typed options. RocksDB parses them, and
// the checks look at the outcome, so that no spelling of a value gets past.
import { messageOf, quote } from '../support/errors';
import { anInteger, nearest, refuseOption, type Rule } from '../support/options';
import { native } from './native';

const LOSES_DATA = 'it can lose or hide data';
const UNBOUNDED = 'it would take memory outside the budget';
const ONE_DIRECTORY = "a database's files stay in its directory";
const SNAPSHOTS = 'scans and snapshots would not be consistent';

/** Settings that cannot be named at all, with the reason. */
const FORBIDDEN = new Map([
  ['block_cache', `${UNBOUNDED}. Set table.blockCache`],
  ['blob_cache', UNBOUNDED],
  ['db_write_buffer_size', 'the write buffer manager overrides it. Set writeBufferManager'],
  ['statistics', 'metrics depend on it. Set statisticsLevel'],
  ['listeners', 'recovery from a full disk depends on it'],
  ['env', ONE_DIRECTORY],
  ['table_factory', 'it would discard the table options. Use block_based_table_factory={…}'],
  ['plain_table_factory', UNBOUNDED],
  ['compaction_filter', LOSES_DATA],
  ['compaction_filter_factory', LOSES_DATA],
  ['wal_filter', LOSES_DATA],
  ['merge_operator', 'operands are checked against it. Set mergeOperator'],
  ['prefix_extractor', 'most kinds misread short keys. Set prefixLength'],
  ['memtable_insert_with_hint_prefix_extractor', UNBOUNDED],
  ['flush_block_policy_factory', 'there is only one. Set table.blockSize'],
  ['memtable', 'it has a typed option. Set memtable'],
  ['memtable_factory', 'it has a typed option. Set memtable'],
]);

/** Settings that must keep their value, with the reason. */
const FIXED = new Map([
  ['atomic_flush', 'a crash could leave half of a batch, or data without its changelog offset'],
  ['comparator', 'ranges depend on the order of bytes'],
  ['prefix_seek_opt_in_only', 'scans would miss keys'],
  ['paranoid_checks', LOSES_DATA],
  ['best_efforts_recovery', LOSES_DATA],
  ['avoid_flush_during_shutdown', LOSES_DATA],
  ['manual_wal_flush', LOSES_DATA],
  ['recycle_log_file_num', LOSES_DATA],
  ['allow_ingest_behind', 'deleted data would never be dropped'],
  ['preclude_last_level_data_seconds', 'there are no storage tiers'],
  ['allow_2pc', 'there are no prepared transactions'],
  ['two_write_queues', 'there are no prepared transactions'],
  ['inplace_update_support', SNAPSHOTS],
  ['unordered_write', SNAPSHOTS],
  ['no_block_cache', UNBOUNDED],
  ['allow_mmap_reads', 'a disk error would crash the process'],
  ['allow_mmap_writes', 'a full disk would crash the process'],
  ['wal_dir', ONE_DIRECTORY],
  ['db_log_dir', ONE_DIRECTORY],
  ['error_if_exists', 'the database could not be opened again'],
  ['create_if_missing', 'it has a typed option. Set createIfMissing in RocksDB.open'],
  ['create_missing_column_families', 'the option columnFamilies depends on it'],
]);

/** Settings with one value that drops data silently. */
const FORBIDDEN_VALUES = new Map([
  ['compaction_style', ['kCompactionStyleFIFO', 'kCompactionStyleNone']],
  ['wal_recovery_mode', ['kSkipAnyCorruptedRecords']],
  ['checksum', ['kNoChecksum']],
]);

/** Numbers that RocksDB does not check, though it allocates or divides by them. */
const RANGES = new Map([
  ['arena_block_size', anInteger(0, 2 ** 26)],
  ['num_levels', anInteger(2, 64)],
  ['table_cache_numshardbits', anInteger(0, 10)],
  ['target_file_size_multiplier', anInteger(1, 100)],
  ['max_subcompactions', anInteger(1, 256)],
  ['max_background_compactions', anInteger(-1, 256)],
  ['max_background_flushes', anInteger(-1, 256)],
  ['max_file_opening_threads', anInteger(1, 256)],
  ['compaction_readahead_size', anInteger(0, 2 ** 28)],
  ['log_readahead_size', anInteger(0, 2 ** 28)],
  ['writable_file_max_buffer_size', anInteger(4096, 2 ** 28)],
  ['max_write_buffer_size_to_maintain', anInteger(0, 0)],
  ['max_write_buffer_number_to_maintain', anInteger(0, 0)],
]);

/** Accepted by RocksDB, but absent from its description of the options. */
const UNDESCRIBED = ['block_based_table_factory', 'rate_limiter_bytes_per_sec'];

/** Every name that is assigned to, at any depth. */
function namesIn(text: string): string[] {
  return text
    .split(/[;{}]/)
    .flatMap((part) => (part.includes('=') ? part.slice(0, part.indexOf('=')).split('.') : []))
    .map((name) => name.trim());
}

function hintFor(text: string, described: Record<string, string | undefined>): string {
  const nested = Object.values(described).flatMap((value) => namesIn(value ?? ''));
  const known = [...Object.keys(described), ...nested, ...UNDESCRIBED];
  const unknown = namesIn(text).find((name) => !known.includes(name));
  return unknown === undefined
    ? 'Table settings go inside block_based_table_factory={…}'
    : `There is no ${quote(unknown)}. Did you mean ${quote(nearest(unknown, known))}?`;
}

/** Throws INVALID_OPTION unless `text` may be applied on top of `base`. */
export function checkOptionString(
  base: string[],
  text: string,
  numberRules: ReadonlyMap<string, Rule>,
  path: string,
): void {
  for (const name of namesIn(text)) {
    const reason = FORBIDDEN.get(name);
    if (reason) refuseOption(path, `cannot set ${name}: ${reason}`);
  }
  // RocksDB allocates memory for each level while it parses, so this check cannot wait.
  if (/num_levels\s*=(?!\s*\d\d?\s*(;|}|$))/.test(text)) {
    refuseOption(`num_levels in ${path}`, 'must be a whole number from 2 to 64');
  }
  const before = native().describeOptions(base);
  let after;
  try {
    after = native().describeOptions([...base, text]);
  } catch (error) {
    refuseOption(path, `was refused: ${quote(messageOf(error))}. ${hintFor(text, before)}`);
  }
  for (const [name, value = ''] of Object.entries(after)) {
    if (value === before[name]) continue;
    const reason = FORBIDDEN_VALUES.get(name)?.includes(value) ? LOSES_DATA : FIXED.get(name);
    if (reason) refuseOption(path, `cannot set ${name} to ${quote(value)}: ${reason}`);
    if (/parallel_threads=(?!1\b)/.test(value)) {
      refuseOption(path, `cannot set parallel_threads in ${name}. Set maxBackgroundJobs`);
    }
    (numberRules.get(name) ?? RANGES.get(name))?.(Number(value), `${name} in ${path}`);
  }
  if (after.partition_filters === 'true' && after.index_type !== 'kTwoLevelIndexSearch') {
    refuseOption(path, 'cannot partition filters without the index. Set table.partitionFilters');
  }
}
