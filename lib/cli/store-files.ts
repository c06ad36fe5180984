// Opens the database of one part of a store, without its app.
import fs from 'node:fs';
import path from 'node:path';
import type { RecordCursor } from '../log/batch';
import { type OpenOptions, RocksDB } from '../rocksdb';
import { METADATA_FAMILY } from '../rocksdb/store-database';
import { Serdes } from '../serdes/serdes';
import { CHECKPOINT_KEY, type Checkpoint, decodeCheckpoint } from '../state/files/checkpoint';
import { ReadMode } from '../state/native/addon';
import { windowEndAt, windowStartAt } from '../state/native/changelog-keys';
import { KEY_VALUE, type StoreKind, isWindowedKind } from '../state/native/store-kind';
import type { StorePartition } from '../state/partition/store-partition';
import { detachedStore } from '../state/reads/detached-store';
import { EVERY_ROW, type RowRange, sortKeyOf, rowsIn } from '../state/reads/row-order';
import { StreambedError, quote } from '../support/errors';
import { type Part, diskUse, isGlobal, namesIn, unlessGone } from './catalog';

/** This is small because the command often runs in the container of the app that it inspects. */
export const MEMORY_BUDGET_BYTES = 128 * 2 ** 20;

export const FLUSH_LAG =
  "A running app's later writes show after its next flush (flushIntervalMs).";

export interface Row {
  /** The key without its window. The window's bytes are in `suffix`. */
  readonly key: Buffer;
  readonly suffix: Buffer;
  readonly window: { readonly start: number; readonly end: number } | undefined;
  /** When a version was replaced, or null for the latest one. */
  readonly validTo: number | null | undefined;
  readonly value: Buffer;
  /** Undefined if the store keeps no timestamps. */
  readonly timestamp: number | undefined;
}

/** Reads the app's settings for table files from RocksDB's OPTIONS file, for `compact` to keep. */
function tuningOf(directory: string): OpenOptions {
  const name = namesIn(directory).findLast((file) => /^OPTIONS-\d+$/.test(file));
  const text = name && unlessGone(() => fs.readFileSync(path.join(directory, name), 'utf8'));
  // The default family comes first in the file.
  const saved = (setting: string): string | undefined =>
    new RegExp(`^\\s*${setting}=([\\w:.]+)\\s*$`, 'm').exec(text ?? '')?.[1];
  const assignments = (...settings: string[]): string =>
    settings
      .flatMap((setting) => (saved(setting) ? `${setting}=${saved(setting)!}` : []))
      .join(';');
  const table = `block_based_table_factory={${assignments('block_size', 'filter_policy')}}`;
  const files = assignments(
    'compression',
    'bottommost_compression',
    'compaction_style',
    'num_levels',
    'target_file_size_base',
  );
  return files === '' ? {} : { optionString: `${files};${table}` };
}

/** If it is opened read-only, it is a snapshot: a running app's later writes do not show. */
export class StoreFiles {
  /** Undefined until the app has flushed something. */
  readonly checkpoint: Checkpoint | undefined;
  readonly kind: StoreKind;
  private reader: StorePartition | undefined;

  static async open(part: Part, { readOnly = true } = {}): Promise<StoreFiles> {
    const db = await RocksDB.open(part.directory, {
      ...tuningOf(part.directory),
      readOnly,
      createIfMissing: false,
      memoryBudgetBytes: MEMORY_BUDGET_BYTES,
    });
    try {
      return new StoreFiles(part, db);
    } catch (error) {
      await db.close();
      throw error;
    }
  }

  static async using<T>(
    part: Part,
    use: (files: StoreFiles) => T | Promise<T>,
    options?: { readOnly: boolean },
  ): Promise<T> {
    const files = await StoreFiles.open(part, options);
    try {
      return await use(files);
    } finally {
      await files.db.close();
    }
  }

  private constructor(
    readonly part: Part,
    readonly db: RocksDB,
  ) {
    const stored = db.columnFamilies().includes(METADATA_FAMILY)
      ? db.columnFamily(METADATA_FAMILY).get(CHECKPOINT_KEY)
      : undefined;
    this.checkpoint = stored && decodeCheckpoint(stored, part.directory);
    this.kind = this.checkpoint?.kind ?? KEY_VALUE;
  }

  /** Whether the store is restored from a source topic, and not from a changelog of its own. */
  get usesSourceTopic(): boolean {
    const own = ownChangelogOf(this.part);
    return isGlobal(this.part) || (this.checkpoint?.changelog?.topic ?? own) !== own;
  }

  /** The store's reader, which must be used with `ReadMode.committed`. */
  get store(): StorePartition {
    if (this.reader) return this.reader;
    const { db, part, kind, checkpoint } = this;
    if (!checkpoint && [...db.range({ limit: 1 })].length > 0)
      throw new StreambedError(
        'CORRUPTION',
        `${quote(part.directory)} has rows, but no checkpoint`,
      );
    const timestamped = checkpoint?.timestamped ?? false;
    const spec = { name: part.store, kind, timestamped, key: Serdes.bytes, value: Serdes.bytes };
    return (this.reader = detachedStore(db, spec, ownChangelogOf(part)));
  }

  /** When the files were last known to be up to date, or null if nothing has been flushed. */
  get currentAtMs(): number | null {
    if (!this.checkpoint) return null;
    // A store without a changelog has its WAL on, so each commit reaches its files at once.
    return this.checkpoint.changelog?.currentAtMs ?? diskUse(this.part.directory).writtenAtMs;
  }

  *rows(range = EVERY_ROW): Generator<Row, undefined> {
    for (const row of rowsIn(this.store, range, ReadMode.committed)) yield this.decode(row, range);
  }

  /** The result shares the memory of the row's page. */
  decode(row: RecordCursor, range: RowRange): Row {
    const { kind, checkpoint } = this;
    const { key, window: suffix } = sortKeyOf(row, kind, range);
    const { view, valueStart, offset: time } = row;
    return {
      key,
      suffix,
      value: row.bytes.subarray(valueStart, row.headersStart),
      timestamp: checkpoint?.timestamped ? row.timestamp : undefined,
      window: isWindowedKind(kind)
        ? { start: windowStartAt(kind, view, valueStart), end: windowEndAt(kind, view, valueStart) }
        : undefined,
      validTo: range.versions ? (time < 0 ? null : time) : undefined,
    };
  }
}

/** The name of the store's own changelog, which is also the topic that its serdes are told. */
export function ownChangelogOf({ app, store }: Part): string {
  return `${app}-${store}-changelog`;
}
