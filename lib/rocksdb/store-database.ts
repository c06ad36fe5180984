// Opens the database of one store and task, as the user's config setter wants it.
import { isPromise } from 'node:util/types';
import { StreambedError, messageOf, quote } from '../support/errors';
import { isRecord, refuseOption } from '../support/options';
import type { RocksDBConfigSetter } from './config-setter';
import { Opening, type RocksDB } from './database';
import { defaultOptions, type RocksDBOptions } from './options';
import { tuningWith } from './settings';

/** The column family for a store's metadata, such as its checkpoint. */
export const METADATA_FAMILY = 'streambed';

export interface StoreDatabaseRequest {
  /** Undefined for a private database in memory. */
  readonly directory: string | undefined;
  readonly storeName: string;
  readonly setter?: RocksDBConfigSetter | undefined;
  readonly config: Readonly<Record<string, unknown>>;
}

export interface StoreDatabase {
  readonly db: RocksDB;
  /** The `wal` option, as the setter left it. */
  readonly wal: boolean | 'sync';
  /** Flushes and closes, and then calls the setter's `close`. Calling it again is harmless. */
  close(): Promise<void>;
}

const storeOptions = tuningWith({});

/**
 * Calls the user's setter for one database: `setConfig` before it opens, and `close` afterwards.
 */
class Tuning {
  private readonly options: RocksDBOptions = { ...defaultOptions(), wal: false };
  private wal: boolean | 'sync' = false;

  constructor(private readonly request: StoreDatabaseRequest) {
    const { setter, storeName, config } = request;
    if (request.directory === undefined) this.options.compression = 'none';
    const result = this.call('setConfig', () => setter?.setConfig(storeName, this.options, config));
    // An arrow function may return anything by accident, but hardly a copy of the options.
    if (result !== this.options && isRecord(result) && 'writeBufferSize' in result) {
      refuseOption(
        `rocksdbConfigSetter.setConfig for store ${quote(storeName)}`,
        'returned new options, which nothing reads. Change those that it is given',
      );
    }
  }

  opening(): Opening {
    const path = `rocksdbConfigSetter (store ${quote(this.request.storeName)}): options`;
    storeOptions(this.options, path);
    this.wal = (this.options as Partial<RocksDBOptions>).wal ?? false;
    const options = { ...this.options, wal: this.wal, columnFamilies: [METADATA_FAMILY] };
    return new Opening(this.request.directory, options, path);
  }

  opened(db: RocksDB): StoreDatabase {
    let closing: Promise<void> | undefined;
    const close = async (): Promise<void> => {
      await db.close().catch((error: unknown) => this.fail(error));
      this.close();
    };
    return { db, wal: this.wal, close: () => (closing ??= close()) };
  }

  /** Closes the setter after a failure. */
  fail(error: unknown): never {
    try {
      this.close();
    } catch {
      // The first error is the one to report.
    }
    throw error;
  }

  private close(): void {
    this.call('close', () => this.request.setter?.close?.(this.request.storeName, this.options));
  }

  private call(method: string, body: () => unknown): unknown {
    const who = `rocksdbConfigSetter.${method} for store ${quote(this.request.storeName)}`;
    let result;
    try {
      result = body();
    } catch (cause) {
      throw new StreambedError('INVALID_OPTION', `${who} threw: ${messageOf(cause)}`, { cause });
    }
    if (isPromise(result)) {
      result.catch(() => undefined);
      throw new StreambedError('ASYNC_CALLBACK', `${who} returned a promise. Make it synchronous`);
    }
    return result;
  }
}

export async function openStoreDatabase(request: StoreDatabaseRequest): Promise<StoreDatabase> {
  const tuning = new Tuning(request);
  try {
    return tuning.opened(await tuning.opening().open());
  } catch (error) {
    return tuning.fail(error);
  }
}

export function openStoreDatabaseSync(request: StoreDatabaseRequest): StoreDatabase {
  const tuning = new Tuning(request);
  try {
    return tuning.opened(tuning.opening().openSync());
  } catch (error) {
    return tuning.fail(error);
  }
}
