// app.query(): a store's partitions on all instances, as one sorted map.
import { setImmediate as nextTurn } from 'node:timers/promises';
import { RecordCursor } from '../../log/batch';
import type { Codec } from '../../serdes/serde';
import { keyAfter } from '../../rocksdb/range';
import { type ByteRange, keyOf } from '../../state/key-value-store';
import {
  type KeyRange,
  MergeQueue,
  aKeyRange,
  requireKey,
  toByteRange,
} from '../../state/store-view';
import { quote } from '../../support/errors';
import { aBoolean, anInteger, optional, rule, shape } from '../../support/options';
import { aDuration } from '../options';
import { Patience } from './patience';
import type { Placement } from './placement';
import { MAX_PAGE_ROWS, type Page, type PageQuery, rangeAfter } from './protocol';
import type { Router } from './router';

const DEFAULT_TIMEOUT_MS = 10_000;
const FIRST_PAGE_ROWS = 100;
/** What the pages of one range may hold together, unless single rows are larger. */
const RANGE_BYTES = 16 << 20;

export interface QueryOptions {
  /** Reads a standby's copy, which may lag, when the owner cannot answer. Default false. */
  readonly stale?: boolean;
  /** How long a lookup, or each page of a range, may take with all its retries. Default 10000. */
  readonly timeoutMs?: number;
  /** Ends every read with the signal's reason. */
  readonly signal?: AbortSignal;
}

export interface LookupOptions {
  /**
   * Where the key is, or `any` to ask every partition. The default is where Java's partitioner puts
   * it, which librdkafka's default partitioner does not match.
   */
  readonly partition?: number | 'any';
}

/** Reads reject with STORE_NOT_READY, which is worth retrying, if a partition stays out of reach. */
export interface KeyValueQuery<K, V> {
  get(key: K, options?: LookupOptions): Promise<V | undefined>;
  /** The timestamp is -1 in a store that keeps none. */
  getTimestamped(
    key: K,
    options?: LookupOptions,
  ): Promise<{ value: V; timestamp: number } | undefined>;
  /** In the order of the serialized keys. Leaving the loop early needs no cleanup. */
  range(range: KeyRange<K>): AsyncIterableIterator<[K, V]>;
  all(): AsyncIterableIterator<[K, V]>;
}

export const someQueryOptions = shape({
  stale: optional(aBoolean),
  timeoutMs: aDuration(1),
  signal: optional(
    rule(
      'an AbortSignal',
      (value) => typeof (value as Partial<AbortSignal> | null)?.throwIfAborted === 'function',
    ),
  ),
});

const someLookupOptions = shape({
  partition: optional(
    rule(
      "a partition's number or 'any'",
      (value) => value === 'any' || (Number.isInteger(value) && (value as number) >= 0),
    ),
  ),
});

export interface QueriedStore {
  readonly name: string;
  readonly keyCodec: Codec<unknown>;
  readonly valueCodec: Codec<unknown>;
  readonly placement: Placement;
  /** Undefined for a key that serializes to null. */
  readonly serializeKey: (key: unknown) => Buffer | undefined;
}

export interface QueryContext {
  /** Throws STORE_NOT_READY until the app has planned its tasks. */
  readonly router: () => Router;
  /** Aborts when the app stops. */
  readonly signal: AbortSignal;
}

/** A partition's place in a range. It is only a key, so any instance can go on from it. */
interface Head {
  readonly query: PageQuery;
  readonly row: RecordCursor;
  readonly more: boolean;
  key: Buffer;
}

export class StoreQuery<K, V> implements KeyValueQuery<K, V> {
  readonly #store: QueriedStore;
  readonly #router: () => Router;
  readonly #signals: AbortSignal[];
  readonly #stale: boolean;
  readonly #timeoutMs: number;

  constructor(store: QueriedStore, context: QueryContext, options: QueryOptions) {
    this.#store = store;
    this.#router = context.router;
    this.#signals = options.signal ? [options.signal, context.signal] : [context.signal];
    this.#stale = options.stale ?? false;
    this.#timeoutMs = options.timeoutMs ?? DEFAULT_TIMEOUT_MS;
  }

  async get(key: K, options?: LookupOptions): Promise<V | undefined> {
    return (await this.getTimestamped(key, options))?.value;
  }

  async getTimestamped(
    key: K,
    options: LookupOptions = {},
  ): Promise<{ value: V; timestamp: number } | undefined> {
    requireKey(key);
    someLookupOptions(options, 'options');
    const bytes = this.#store.serializeKey(key);
    if (!bytes) return undefined;
    const range = { lower: bytes, upper: keyAfter(bytes), reverse: false };
    const row = await this.#wait(async (router, patience) => {
      const queries = this.#candidates(router, bytes, options).map((partition) =>
        this.#firstQuery(router, partition, range),
      );
      const pages = queries.map((query) => router.fetch(query, patience));
      // A row that is found makes the failure of a later partition no matter.
      void Promise.allSettled(pages);
      for (const page of pages) {
        const found = new RecordCursor().load((await page).rows);
        if (found.next()) return found;
      }
      return undefined;
    });
    const value = row?.readValue(this.#store.valueCodec) ?? null;
    return row && value !== null ? { value: value as V, timestamp: row.timestamp } : undefined;
  }

  range(range: KeyRange<K>): AsyncIterableIterator<[K, V]> {
    aKeyRange(range, 'range');
    return this.#entries(toByteRange(range, this.#store.serializeKey));
  }

  all(): AsyncIterableIterator<[K, V]> {
    return this.range({});
  }

  async *#entries(range: ByteRange): AsyncGenerator<[K, V], void> {
    const { keyCodec, valueCodec } = this.#store;
    const heads = new MergeQueue<Head>(range.reverse);
    const enqueue = (query: PageQuery, { rows, more }: Page): void => {
      const row = new RecordCursor().load(rows);
      if (row.next()) heads.add({ query, row, more, key: keyOf(row) });
    };
    await this.#wait(async (router, patience) => {
      const queries = this.#partitions(router).map((at) => this.#firstQuery(router, at, range));
      const pages = await Promise.all(queries.map((query) => router.fetch(query, patience)));
      for (const [index, page] of pages.entries()) enqueue(queries[index]!, page);
    });
    for (let head = heads.take(); head; head = heads.take()) {
      for (const signal of this.#signals) signal.throwIfAborted();
      const { row, key, more } = head;
      const value = row.readValue(valueCodec);
      if (value !== null) yield [row.readKey(keyCodec) as K, value as V];
      if (row.next()) {
        head.key = keyOf(row);
        heads.add(head);
      } else if (more) {
        // Local pages need no I/O, so a long range would otherwise hold up the app.
        await nextTurn();
        const query = { ...head.query, range: rangeAfter(range, key), maxRows: MAX_PAGE_ROWS };
        enqueue(query, await this.#wait((router, patience) => router.fetch(query, patience)));
      }
    }
  }

  #wait<T>(work: (router: Router, patience: Patience) => Promise<T>): Promise<T> {
    return Patience.run(this.#timeoutMs, this.#signals, async (patience) =>
      work(await patience.retry(`Store ${quote(this.#store.name)}`, this.#router), patience),
    );
  }

  #partitions({ view }: Router): number[] {
    return Array.from({ length: view.partitionCount(this.#store.name) }, (_, at) => at);
  }

  #candidates(router: Router, key: Buffer, { partition }: LookupOptions): number[] {
    const { name, placement } = this.#store;
    if (typeof partition === 'number') {
      anInteger(0, router.view.partitionCount(name) - 1)(partition, 'options.partition');
      return [partition];
    }
    const usual = placement.usualPartitions(key, router.view.plannedFor(name));
    if (partition === undefined && !placement.asksAll) return usual;
    return [...new Set([...usual, ...this.#partitions(router)])];
  }

  #firstQuery({ view }: Router, partition: number, range: ByteRange): PageQuery {
    const { name: store } = this.#store;
    const partitionCount = view.partitionCount(store);
    const size = { maxRows: FIRST_PAGE_ROWS, maxBytes: Math.ceil(RANGE_BYTES / partitionCount) };
    return { store, partition, partitionCount, range, stale: this.#stale, ...size };
  }
}
