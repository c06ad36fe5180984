// Opens and closes a RocksDB database, and has the calls that concern all its column families.
import fs from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { StreambedError, quote } from '../support/errors';
import { aBoolean, isRecord, optional, rule } from '../support/options';
import { ColumnFamily } from './column-family';
import { aMemoryBudget, acquireMemoryBudget, type MemoryBudget } from './memory';
import { native, type Durability, type OpenRequest, type View } from './native';
import type { OpenOptions } from './options';
import { failureAt, toAbsolutePath } from './paths';
import { toRequest, tuningWith } from './settings';
import { type Statistics, toStatistics } from './statistics';

/** Names an open database to the other threads of this process. It survives `postMessage`. */
export interface SharedDatabase {
  readonly pid: number;
  readonly databaseId: number;
}

const MAX_CLOSE_POLL_MS = 32;

const openOptions = tuningWith({
  columnFamilies: optional(
    rule(
      'an array of at most 1,000 names, each of 1 to 255 letters, digits, ".", "_" and "-"',
      (names) =>
        Array.isArray(names) &&
        names.length <= 1000 &&
        Array.from(names).every((name) => typeof name === 'string' && /^[\w.-]{1,255}$/.test(name)),
    ),
  ),
  readOnly: optional(aBoolean),
  createIfMissing: optional(aBoolean),
  memoryBudgetBytes: optional(aMemoryBudget),
});

/**
 * A checked request to open a database, in memory if `directory` is undefined.
 * @internal
 */
export class Opening {
  private readonly request: OpenRequest;

  /** `options` have passed `tuningWith`, and `path` names them in errors. */
  constructor(
    directory: string | undefined,
    private readonly options: OpenOptions,
    path: string,
  ) {
    const absolute = directory === undefined ? '' : toAbsolutePath(directory, 'The directory');
    this.request = toRequest(absolute, options, path);
  }

  async open(): Promise<RocksDB> {
    const [budget, durability] = this.begin();
    try {
      return new RocksDB(await native().open(this.request, true), durability, budget);
    } catch (cause) {
      throw this.abandon(budget, cause);
    }
  }

  openSync(): RocksDB {
    const [budget, durability] = this.begin();
    try {
      return new RocksDB(native().open(this.request, false), durability, budget);
    } catch (cause) {
      throw this.abandon(budget, cause);
    }
  }

  private begin(): [MemoryBudget, Durability] {
    const { directory, readOnly } = this.request;
    const { wal = true, createIfMissing = true, memoryBudgetBytes } = this.options;
    const budget = acquireMemoryBudget(memoryBudgetBytes);
    try {
      if (directory !== '' && !fs.existsSync(directory)) {
        if (readOnly || !createIfMissing) {
          throw new StreambedError('INVALID_ARGUMENT', 'There is no such directory');
        }
        fs.mkdirSync(directory, { recursive: true });
      }
    } catch (cause) {
      throw this.abandon(budget, cause);
    }
    return [budget, wal === 'sync' ? 2 : wal ? 1 : 0];
  }

  private abandon(budget: MemoryBudget, cause: unknown): StreambedError {
    budget.release();
    return failureAt('open the database', this.request.directory || 'in memory', cause);
  }
}

function openingOf(directory: string, options: OpenOptions): Opening {
  openOptions(options, 'options');
  return new Opening(toAbsolutePath(directory, 'The directory'), options, 'options');
}

/** An open database. Its own reads and writes go to the column family `default`. */
export class RocksDB extends ColumnFamily {
  private closing: Promise<void> | undefined;
  /** @internal */
  private readonly budget: MemoryBudget | undefined;

  /** @internal */
  constructor(handle: View, durability: Durability, budget?: MemoryBudget) {
    super(handle, { closed: false }, durability);
    this.budget = budget;
  }

  /** Opens the database in `directory`, and creates both if they are missing. */
  static async open(directory: string, options: OpenOptions = {}): Promise<RocksDB> {
    return openingOf(directory, options).open();
  }

  /** `open`, blocking the event loop. */
  static openSync(directory: string, options: OpenOptions = {}): RocksDB {
    return openingOf(directory, options).openSync();
  }

  /**
   * A live, read-only view of a database that another thread has open and has called `share()` on.
   * Closing the view leaves the database open; closing the database closes the view.
   */
  static attach(shared: SharedDatabase): RocksDB {
    if (!isRecord(shared) || shared.pid !== process.pid) {
      throw new StreambedError(
        'INVALID_ARGUMENT',
        'attach() takes what share() gave in this process. From another, open with readOnly',
      );
    }
    return new RocksDB(native().attach(shared.databaseId), 0);
  }

  /** What a worker thread passes to `RocksDB.attach`. */
  share(): SharedDatabase {
    return { pid: process.pid, databaseId: native().share(this.handle) };
  }

  /** The names of all column families, sorted. */
  columnFamilies(): string[] {
    return native().familyNames(this.handle).split('\0').slice(0, -1);
  }

  columnFamily(name: string): ColumnFamily {
    return new ColumnFamily(native().family(this.handle, name), this.session, this.durability);
  }

  /** Writes every family's memtable to disk, as one. What was written before is then durable. */
  async flush(): Promise<void> {
    await native().flush(this.handle);
  }

  /** Makes a consistent copy in `directory`, which must not exist, with hard links where it can. */
  async checkpoint(directory: string): Promise<void> {
    const target = toAbsolutePath(directory, 'The directory');
    // RocksDB builds the copy under the second name, and would empty what it found there.
    for (const taken of [target, `${target}.tmp`].filter((name) => fs.existsSync(name))) {
      throw new StreambedError(
        'INVALID_ARGUMENT',
        `Cannot make a checkpoint, since ${quote(taken)} exists. Remove it or choose another path`,
      );
    }
    await native().checkpoint(this.handle, target);
  }

  /** Reads every table file, and rejects with CORRUPTION if one is damaged. */
  async verifyChecksums(): Promise<void> {
    await native().verifyChecksums(this.handle);
  }

  statistics(): Statistics {
    return toStatistics(native().statistics(this.handle));
  }

  /**
   * Refuses new calls at once, waits for those in flight, frees iterators and snapshots, flushes
   * and closes. It rejects if the flush fails, but closes all the same. May be repeated.
   */
  close(): Promise<void> {
    return (this.closing ??= this.closeOnce());
  }

  private async closeOnce(): Promise<void> {
    this.session.closed = true;
    try {
      // It polls, because a wait on libuv's pool could starve the very work that it waits for.
      for (let pauseMs = 1; (await native().tryClose(this.handle)) === false;) {
        await sleep(pauseMs);
        pauseMs = Math.min(pauseMs * 2, MAX_CLOSE_POLL_MS);
      }
    } finally {
      this.budget?.release();
    }
  }
}
