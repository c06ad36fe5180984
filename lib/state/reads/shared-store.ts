// Lets a worker thread read an app's store. The worker goes straight to RocksDB, which holds only
// committed state, and keeps no hold on it between calls, so it never delays a close.
import type { RangeOptions, Snapshot } from '../../rocksdb';
import { RocksDB, type SharedDatabase } from '../../rocksdb/database';
import { METADATA_FAMILY } from '../../rocksdb/store-database';
import { aSerde } from '../../serdes/codec';
import type { Serde } from '../../serdes/serde';
import { StreambedError, hasCode, quote } from '../../support/errors';
import { shape } from '../../support/options';
import type { LocalStore } from '../local-store';
import { ReadMode } from '../native/addon';
import type { StoreKind } from '../native/store-kind';
import { detachedStore } from './detached-store';
import type { KindOption, ReadOnlyStore, StoreKindName } from './read-only-stores';
import { StoreReads } from './store-reads';
import { viewStore } from './store-view';

/** Names an app's store to the other threads of its process. It survives `postMessage`. */
export interface SharedStore {
  readonly name: string;
  /** Those that the instance owned when it was shared. */
  readonly partitions: readonly number[];
  /** @internal */
  readonly local: {
    readonly topic: string;
    readonly kind: StoreKind;
    readonly timestamped: boolean;
    readonly partitionCount: number;
    readonly isGlobal: boolean;
    /** In the order of `partitions`. */
    readonly databases: readonly SharedDatabase[];
  };
}

/** @internal */
export function shareStore(
  stores: readonly LocalStore[],
  partitionCount: number,
  isGlobal: boolean,
): SharedStore {
  const [first] = stores;
  if (!first) {
    throw new StreambedError(
      'STORE_NOT_READY',
      'This instance owns no partition of that store, so it has nothing to share',
    );
  }
  const { spec } = first;
  if (spec.byteStore) {
    throw new StreambedError(
      'INVALID_ARGUMENT',
      `Store ${quote(spec.name)} is in a byteStore of your own, which other threads cannot reach`,
    );
  }
  const topic = first.settings.serdeTopic ?? first.settings.topic;
  const databases = stores.map(({ db }) => db.share());
  return {
    name: spec.name,
    partitions: stores.map(({ settings }) => settings.partition),
    local: {
      topic,
      kind: spec.kind,
      timestamped: spec.timestamped,
      partitionCount,
      isGlobal,
      databases,
    },
  };
}

/** Reads another thread's database, and turns its closing into an error that names the store. */
class AttachedRows {
  private db: RocksDB | undefined;
  private snapshot: Snapshot | undefined;
  private closed = false;

  constructor(
    private readonly shared: SharedStore,
    private readonly index: number,
  ) {
    this.using(() => undefined);
  }

  get(key: Buffer): Buffer | undefined {
    return this.using((db) => (this.snapshot ?? db).get(key));
  }

  readonly metadata = {
    get: (key: Buffer) => this.using((db) => db.columnFamily(METADATA_FAMILY).get(key)),
  };

  *range(range: RangeOptions): Generator<[Buffer, Buffer], void> {
    const rows = this.using((db) => (this.snapshot ?? db).range(range));
    try {
      for (let row; !(row = this.using(() => rows.next())).done;) yield row.value;
    } finally {
      rows.return();
    }
  }

  atOneMoment<T>(body: () => T): T {
    const snapshot = (this.snapshot = this.using((db) => db.snapshot()));
    try {
      return body();
    } finally {
      this.snapshot = undefined;
      snapshot.close();
    }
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
 * closing. Once a partition has closed, every read of it throws CLOSED. The key's serde is that of
 * the key alone, without any window.
 */
export function attachStore<K, V, Kind extends StoreKindName = 'key-value'>(
  shared: SharedStore,
  serdes: { readonly key: Serde<K>; readonly value: Serde<V> },
  options: KindOption<Kind> = {},
): ReadOnlyStore<K, V, Kind> {
  if (!Array.isArray((shared as Partial<SharedStore> | null | undefined)?.local?.databases)) {
    throw new StreambedError('INVALID_ARGUMENT', 'attachStore() takes what app.shareStore() gave');
  }
  someSerdes(serdes, 'serdes');
  const { name, partitions, local } = shared;
  const spec = {
    ...(serdes as Record<'key' | 'value', Serde<unknown>>),
    name,
    kind: local.kind,
    timestamped: local.timestamped,
  };
  const copies = partitions.map((_, index) => {
    const attached = new AttachedRows(shared, index);
    return { rows: detachedStore(attached, spec, local.topic), metadata: attached.metadata };
  });
  const stores = new Map(partitions.map((partition, index) => [partition, copies[index]!.rows]));
  const all = {
    current: () => stores,
    partitionCount: () => local.partitionCount,
    mode: ReadMode.committed,
    globalCopies: local.isGlobal ? () => copies : undefined,
  };
  return viewStore(new StoreReads(spec, local.topic), all, options);
}
