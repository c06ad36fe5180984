// What users read a store through: every local partition of it, as one sorted map.
import { RecordCursor } from '../log/batch';
import { toInterval } from '../rocksdb/range';
import { partitionForKey } from '../serdes/partitioner';
import { StreambedError } from '../support/errors';
import { type Rule, aBoolean, optional, refuseOption, rule, shape } from '../support/options';
import { type ByteRange, type KeyValueStore, keyOf } from './key-value-store';
import type { ReadMode } from './native';

/** Bounds compare serialized keys as unsigned bytes. A bound that is left out is open. */
export interface KeyRange<K> {
  readonly gt?: K;
  readonly gte?: K;
  readonly lt?: K;
  readonly lte?: K;
  /** Only keys whose bytes start with this one's. */
  readonly prefix?: K;
  readonly reverse?: boolean;
}

export interface ReadOnlyKeyValueStore<K, V> {
  get(key: K): V | undefined;
  /** The timestamp is -1 in a store that keeps none. */
  getTimestamped(key: K): { value: V; timestamp: number } | undefined;
  /** In the order of the serialized keys. Leaving the loop early needs no cleanup. */
  range(range: KeyRange<K>): IterableIterator<[K, V]>;
  all(): IterableIterator<[K, V]>;
}

export interface StorePartitions {
  /** By partition. Throws if the store cannot be read now. */
  current(): ReadonlyMap<number, KeyValueStore>;
  partitionCount(): number;
  readonly mode: ReadMode;
}

const aBound: Rule = rule('a key, or left out', (value) => value !== null);
export const aKeyRange = shape({
  gt: aBound,
  gte: aBound,
  lt: aBound,
  lte: aBound,
  prefix: aBound,
  reverse: optional(aBoolean),
});

export function toByteRange<K>(
  range: KeyRange<K>,
  serialize: (key: K) => Buffer | undefined,
): ByteRange {
  const bound = (name: Exclude<keyof KeyRange<K>, 'reverse'>): Buffer | undefined => {
    const key = range[name];
    return key === undefined
      ? undefined
      : (serialize(key) ?? refuseOption(`range.${name}`, 'serializes to null'));
  };
  const names = ['gt', 'gte', 'lt', 'lte', 'prefix'] as const;
  const [lower, upper] = toInterval(Object.fromEntries(names.map((name) => [name, bound(name)])));
  return {
    lower: Buffer.from(lower),
    upper: upper && Buffer.from(upper),
    reverse: range.reverse ?? false,
  };
}

export function requireKey(key: unknown): void {
  if (key === null || key === undefined) {
    throw new StreambedError('INVALID_ARGUMENT', `A store has no row for the key ${String(key)}`);
  }
}

/** Holds the next row of each partition, and gives them out in key order. */
export class MergeQueue<T extends { readonly key: Buffer }> {
  /** Sorted, so that the next row is the last. */
  private readonly heads: T[] = [];
  private readonly direction: number;

  constructor(reverse: boolean) {
    this.direction = reverse ? -1 : 1;
  }

  add(head: T): void {
    const { heads, direction } = this;
    const place = heads.findLastIndex(({ key }) => key.compare(head.key) * direction >= 0) + 1;
    heads.splice(place, 0, head);
  }

  take(): T | undefined {
    return this.heads.pop();
  }
}

interface Head {
  readonly store: KeyValueStore;
  readonly rows: Iterator<RecordCursor, void>;
  readonly row: RecordCursor;
  readonly key: Buffer;
}

function* mergeScans<K, V>(
  stores: KeyValueStore[],
  range: ByteRange,
  mode: ReadMode,
): IterableIterator<[K, V]> {
  const heads = new MergeQueue<Head>(range.reverse);
  const advance = (store: KeyValueStore, rows: Iterator<RecordCursor, void>): void => {
    const next = rows.next();
    if (!next.done) heads.add({ store, rows, row: next.value, key: keyOf(next.value) });
  };
  const scans = stores.map((store) => store.scan(range, mode));
  try {
    for (const [index, store] of stores.entries()) advance(store, scans[index]!);
    for (let head = heads.take(); head; head = heads.take()) {
      const { store, row } = head;
      const value = row.readValue(store.valueCodec);
      if (value !== null) yield [row.readKey(store.keyCodec) as K, value as V];
      advance(store, head.rows);
    }
  } finally {
    for (const scan of scans) scan.return();
  }
}

export class StoreView<K, V> implements ReadOnlyKeyValueStore<K, V> {
  readonly #partitions: StorePartitions;
  readonly #noRecord = new RecordCursor();

  constructor(partitions: StorePartitions) {
    this.#partitions = partitions;
  }

  get(key: K): V | undefined {
    return this.getTimestamped(key)?.value;
  }

  getTimestamped(key: K): { value: V; timestamp: number } | undefined {
    requireKey(key);
    for (const store of this.#candidates(key)) {
      const value = store.get(key, this.#noRecord, this.#partitions.mode);
      if (value !== undefined) return { value: value as V, timestamp: store.lastTimestamp };
    }
    return undefined;
  }

  range(range: KeyRange<K>): IterableIterator<[K, V]> {
    aKeyRange(range, 'range');
    const stores = [...this.#partitions.current().values()];
    const [first] = stores;
    if (!first) return ([] as [K, V][]).values();
    return mergeScans(
      stores,
      toByteRange(range, (key) => first.serializeKey(key)),
      this.#partitions.mode,
    );
  }

  all(): IterableIterator<[K, V]> {
    return this.range({});
  }

  /** The key's usual partition comes first, but a producer may have chosen any other. */
  *#candidates(key: K): Generator<KeyValueStore, void> {
    const stores = this.#partitions.current();
    const bytes = stores.size > 1 ? stores.values().next().value?.serializeKey(key) : undefined;
    const usual =
      bytes &&
      stores.get(partitionForKey(bytes, 0, bytes.length, this.#partitions.partitionCount()));
    if (usual) yield usual;
    for (const store of stores.values()) if (store !== usual) yield store;
  }
}
