// Opens the database of one part of a store, without its app.
import fs from 'node:fs';
import path from 'node:path';
import { type OpenOptions, type RangeOptions, RocksDB } from '../rocksdb';
import { METADATA_FAMILY } from '../rocksdb/store-database';
import { CHECKPOINT_KEY, type Checkpoint, decodeCheckpoint } from '../state/checkpoint';
import { StreambedError, quote } from '../support/errors';
import { type Part, isGlobal, namesIn, unlessGone } from './catalog';

/** The command often runs in the container of the app that it looks at. */
export const MEMORY_BUDGET_BYTES = 128 * 2 ** 20;
/** See native/store/layout.h. */
const TIMESTAMP_BYTES = 8;

export interface Row {
  readonly key: Buffer;
  readonly value: Buffer;
  /** Undefined in a store that keeps none. */
  readonly timestamp: number | undefined;
}

/** The settings that shape a database's files, as its app last chose them. */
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

/** A read-only one shows the files as they were when it opened, whatever the app does since. */
export class StoreFiles {
  /** Undefined until the app has flushed something. */
  readonly checkpoint: Checkpoint | undefined;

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
  }

  /** The topic that the store's serdes are told. */
  get topic(): string {
    return this.checkpoint?.changelog?.topic ?? ownChangelogOf(this.part);
  }

  /** Whether it is restored from a topic of the user's. */
  get usesSourceTopic(): boolean {
    return isGlobal(this.part) || this.topic !== ownChangelogOf(this.part);
  }

  get(key: Buffer): Row | undefined {
    const stored = this.db.get(key);
    return stored && this.decode(key, stored);
  }

  *rows(range: RangeOptions = {}): Generator<Row, undefined> {
    for (const [key, stored] of this.db.range(range)) yield this.decode(key, stored);
  }

  private decode(key: Buffer, stored: Buffer): Row {
    const { checkpoint, part } = this;
    if (checkpoint?.timestamped === false) return { key, value: stored, timestamp: undefined };
    if (!checkpoint || stored.length < TIMESTAMP_BYTES) {
      const problem = checkpoint ? 'a row without its timestamp' : 'rows, but no checkpoint';
      throw new StreambedError('CORRUPTION', `${quote(part.directory)} has ${problem}`);
    }
    const timestamp = Number(stored.readBigInt64BE());
    return { key, value: stored.subarray(TIMESTAMP_BYTES), timestamp };
  }
}

export function ownChangelogOf({ app, store }: Part): string {
  return `${app}-${store}-changelog`;
}
