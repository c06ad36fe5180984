// What users read a store through: every local partition of it, as one sorted map.
import { RecordCursor } from '../log/batch';
import { partitionForKey } from '../serdes/partitioner';
import { shape } from '../support/options';
import type { KeyValueStore } from './key-value-store';
import type { ReadMode } from './native';
import type {
  KeyRange,
  KindOption,
  ReadOnlyStore,
  StoreKindName,
  TimeRange,
  VersionedValue,
} from './read-only-stores';
import { mergeRows, rowsIn } from './row-order';
import { isWindowedKind } from './store-kind';
import { KIND_OPTION, type Read, type StoreReads, requireKey, requireKind } from './store-reads';

export interface StorePartitions {
  /** By partition. Throws if the store cannot be read now. */
  current(): ReadonlyMap<number, KeyValueStore>;
  partitionCount(): number;
  readonly mode: ReadMode;
}

type Entries = IterableIterator<[unknown, unknown]>;

const someViewOptions = shape(KIND_OPTION);

export function viewStore<K, V, Kind extends StoreKindName>(
  reads: StoreReads,
  partitions: StorePartitions,
  options: KindOption<Kind>,
): ReadOnlyStore<K, V, Kind> {
  someViewOptions(options, 'options');
  requireKind(reads.spec, options.kind);
  return new StoreView(reads, partitions) as unknown as ReadOnlyStore<K, V, Kind>;
}

/** It has the reads of every kind, so that those of another kind can say what is wrong. */
class StoreView {
  readonly #reads: StoreReads;
  readonly #partitions: StorePartitions;
  readonly #noRecord = new RecordCursor();

  constructor(reads: StoreReads, partitions: StorePartitions) {
    this.#reads = reads;
    this.#partitions = partitions;
  }

  get(key: unknown): unknown {
    return this.getTimestamped(key)?.value;
  }

  getTimestamped(key: unknown): { value: unknown; timestamp: number } | undefined {
    if (isWindowedKind(this.#reads.kind)) return this.#first(this.#reads.lookUp(key));
    requireKey(key);
    // Callbacks look up global tables for every record, and this way is the quicker.
    for (const store of this.#candidates(() => this.#reads.serializeKey(key))) {
      const value = store.get(key, this.#noRecord, this.#partitions.mode);
      if (value !== undefined) return { value, timestamp: store.lastTimestamp };
    }
    return undefined;
  }

  range(range: KeyRange<unknown> & TimeRange): Entries {
    return this.#each(this.#reads.range(range));
  }

  all(): Entries {
    return this.range({});
  }

  fetch(key: unknown, range?: TimeRange): Entries {
    return this.#each(this.#reads.fetch(key, range));
  }

  getAsOf(key: unknown, timestampMs: number): VersionedValue<unknown> | undefined {
    return this.#first(this.#reads.asOf(key, timestampMs));
  }

  versions(key: unknown, range?: TimeRange): IterableIterator<VersionedValue<unknown>> {
    return this.#each(this.#reads.versions(key, range));
  }

  #first<T>(read: Read<T>): T | undefined {
    const range = read.range();
    if (!range) return undefined;
    for (const store of this.#candidates(() => range.lower)) {
      const [row] = rowsIn(store, range, this.#partitions.mode);
      const found = row && read.decode(row);
      if (found !== undefined) return found;
    }
    return undefined;
  }

  #each<T>({ range, decode }: Read<T>): IterableIterator<T> {
    const stores = [...this.#partitions.current().values()];
    const bounds = range();
    return decodeEach(bounds ? mergeRows(stores, bounds, this.#partitions.mode) : [], decode);
  }

  /** The key's usual partition comes first, but a producer may have chosen any other. */
  *#candidates(bytesOfKey: () => Buffer | undefined): Generator<KeyValueStore, void> {
    const stores = this.#partitions.current();
    const bytes = stores.size > 1 ? bytesOfKey() : undefined;
    const usual =
      bytes &&
      stores.get(partitionForKey(bytes, 0, bytes.length, this.#partitions.partitionCount()));
    if (usual) yield usual;
    for (const store of stores.values()) if (store !== usual) yield store;
  }
}

function* decodeEach<T>(
  rows: Iterable<[RecordCursor, number]>,
  decode: Read<T>['decode'],
): Generator<T, void> {
  for (const [row] of rows) {
    const item = decode(row);
    if (item !== undefined) yield item;
  }
}
