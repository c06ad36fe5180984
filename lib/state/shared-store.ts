// Lets a worker thread read an app's store. The worker goes straight to RocksDB, which holds only
// committed state, and keeps no hold on it between calls, so it never delays a close.
import { BatchWriter, RecordCursor } from '../log/batch';
import { RocksDB, type SharedDatabase } from '../rocksdb/database';
import { aSerde, codecFor } from '../serdes/codec';
import type { Serde } from '../serdes/serde';
import { Serdes } from '../serdes/serdes';
import { StreambedError, hasCode, quote } from '../support/errors';
import { shape } from '../support/options';
import { KeyValueStore, TIMESTAMP_SIZE } from './key-value-store';
import type { LocalStore } from './local-store';
import { type NativeStore, ReadMode } from './native';
import { KEY_VALUE } from './store-kind';
import { type ReadOnlyKeyValueStore, StoreView } from './store-view';

const PAGE_BYTES = 256 << 10;

/** Names an app's store to the other threads of its process. It survives `postMessage`. */
export interface SharedStore {
  readonly name: string;
  /** Those that the instance owned when it was shared. */
  readonly partitions: readonly number[];
  /** @internal */
  readonly local: {
    readonly topic: string;
    readonly timestamped: boolean;
    readonly partitionCount: number;
    /** In the order of `partitions`. */
    readonly databases: readonly SharedDatabase[];
  };
}

/** @internal */
export function shareStore(stores: readonly LocalStore[], partitionCount: number): SharedStore {
  const [first] = stores;
  if (!first) {
    throw new StreambedError(
      'STORE_NOT_READY',
      'This instance owns no partition of that store, so it has nothing to share',
    );
  }
  const { spec } = first.settings;
  const topic = first.settings.serdeTopic ?? first.settings.topic;
  const databases = stores.map(({ db }) => db.share());
  return {
    name: spec.name,
    partitions: stores.map(({ settings }) => settings.partition),
    local: { topic, timestamped: spec.timestamped, partitionCount, databases },
  };
}

/** The reads of a native store, done on another thread's database. */
class AttachedRows implements Pick<NativeStore, 'get' | 'scan'> {
  private db: RocksDB | undefined;
  private closed = false;

  constructor(
    private readonly shared: SharedStore,
    private readonly index: number,
  ) {
    this.using(() => undefined);
  }

  get(buffer: Buffer, keyStart: number, keyLength: number): number {
    const stored = this.using((db) => db.get(buffer.subarray(keyStart, keyStart + keyLength)));
    if (!stored) return -1;
    const [timestamp, value] = this.split(stored);
    const size = TIMESTAMP_SIZE + value.length;
    if (size <= buffer.length) value.copy(buffer, buffer.writeDoubleLE(timestamp));
    return size;
  }

  scan(gte: Uint8Array, lt: Uint8Array | undefined, reverse: boolean, limit: number): Buffer {
    const bytes = codecFor(Serdes.bytes, this.shared.local.topic, false);
    const page = new BatchWriter();
    const cause = new RecordCursor();
    this.using((db) => {
      for (const [key, stored] of db.range({ gte, lt, reverse, limit })) {
        const [timestamp, value] = this.split(stored);
        cause.timestamp = timestamp;
        page.append(bytes, key, bytes, value, cause);
        if (page.length >= PAGE_BYTES) break;
      }
    });
    return page.written();
  }

  /** By the layout in native/store/layout.h. */
  private split(stored: Buffer): [timestamp: number, value: Buffer] {
    if (!this.shared.local.timestamped) return [-1, stored];
    return [Number(stored.readBigInt64BE()), stored.subarray(TIMESTAMP_SIZE)];
  }

  private using<T>(read: (db: RocksDB) => T): T {
    const { name, partitions, local } = this.shared;
    try {
      if (!this.closed) return read((this.db ??= RocksDB.attach(local.databases[this.index]!)));
    } catch (error) {
      if (!hasCode(error, 'CLOSED')) throw error;
      this.closed = true;
    }
    throw new StreambedError(
      'CLOSED',
      `Partition ${partitions[this.index]!} of the shared store ${quote(name)} is closed: its task ` +
        'has moved, it is being rebuilt, or its app has stopped. Call app.shareStore() again.',
    );
  }
}

const someSerdes = shape({ key: aSerde, value: aSerde });

/**
 * In any thread, reads the committed state of a store that `app.shareStore()` gave. It needs no
 * closing. Once a partition has closed, whatever reads it throws CLOSED.
 */
export function attachStore<K, V>(
  shared: SharedStore,
  serdes: { readonly key: Serde<K>; readonly value: Serde<V> },
): ReadOnlyKeyValueStore<K, V> {
  if (!Array.isArray((shared as Partial<SharedStore> | null | undefined)?.local?.databases)) {
    throw new StreambedError('INVALID_ARGUMENT', 'attachStore() takes what app.shareStore() gave');
  }
  someSerdes(serdes, 'serdes');
  const { name, partitions, local } = shared;
  const spec = {
    ...(serdes as Record<'key' | 'value', Serde<unknown>>),
    name,
    kind: KEY_VALUE,
    caching: false,
  };
  const stores = new Map(
    partitions.map((partition, index) => {
      // A view only gets and scans.
      const rows = new AttachedRows(shared, index) as Partial<NativeStore> as NativeStore;
      return [partition, new KeyValueStore(rows, spec, local.topic, { bytes: 0 })];
    }),
  );
  return new StoreView({
    current: () => stores,
    partitionCount: () => local.partitionCount,
    mode: ReadMode.committed,
  });
}
