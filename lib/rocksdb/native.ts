// The addon's `rocksdb` object. Every function checks its arguments, and throws a StreambedError.
import os from 'node:os';
import { addon } from '../support/addon';

/** An opaque value that owns something native until it is collected. */
export interface Handle<Kind extends string> {
  readonly nativeKind: Kind;
}

/** One column family of a database, as it is now or in a snapshot. */
export type View = Handle<'view'>;

/** 0 skips the write-ahead log, 1 writes it, 2 also syncs it. */
export type Durability = 0 | 1 | 2;

export interface OpenRequest {
  /** Empty for a database in memory. */
  directory: string;
  optionStrings: string[];
  families: string[];
  readOnly: boolean;
  statisticsLevel: number;
  cache: Handle<'cache'> | undefined;
  manager: Handle<'manager'> | undefined;
}

/** With `async` true the work runs on libuv's pool. */
type Result<Async extends boolean, T> = Async extends true ? Promise<T> : T;

interface Binding {
  open<A extends boolean>(request: OpenRequest, async: A): Result<A, View>;
  share(view: View): number;
  attach(id: number): View;
  /** Refuses new work. False while other work holds the database: ask again. */
  tryClose(view: View): boolean | Promise<void>;
  /** Each name ends with a NUL. */
  familyNames(view: View): string;
  family(view: View, name: string): View;
  snapshot(view: View): View;
  closeSnapshot(view: View): void;

  /** The length of the value, now at `offset` in `slab`; or the value, if it did not fit. */
  get(
    view: View,
    key: Uint8Array,
    slab: ArrayBufferLike,
    offset: number,
  ): number | Buffer | undefined;
  /** Takes and gives one field for each key. */
  getMany<A extends boolean>(view: View, keys: Buffer, async: A): Result<A, Buffer>;
  openCursor(
    view: View,
    gte: Uint8Array,
    lt: Uint8Array | undefined,
    reverse: boolean,
    limit: number,
  ): Cursor;
  /** A key and a value field for each entry, then one byte: 1 if more may follow. */
  nextPage<A extends boolean>(cursor: Cursor, async: A): Result<A, Buffer>;
  closeCursor(cursor: Cursor): void;
  apply(view: View, how: Durability, operation: number, key: Uint8Array, value?: Uint8Array): void;
  write<A extends boolean>(
    view: View,
    how: Durability,
    batch: Buffer,
    async: A,
  ): Result<A, undefined>;

  flush(view: View): Promise<void>;
  compactRange(view: View, gte: Uint8Array, lt: Uint8Array | undefined): Promise<void>;
  checkpoint(view: View, directory: string): Promise<void>;
  verifyChecksums(view: View): Promise<void>;
  property(view: View, name: string): string | undefined;
  statisticNames(): { tickers: string[]; histograms: string[] };
  statistics(view: View): Float64Array;
  /** Every option's value once these option strings have been applied in order. */
  describeOptions(optionStrings: string[]): Record<string, string | undefined>;

  createCache(bytes: number, highPriorityRatio: number): Handle<'cache'>;
  cacheUsage(cache: Handle<'cache'>): number;
  trimCache(cache: Handle<'cache'>): void;
  createManager(bytes: number, cache: Handle<'cache'> | undefined): Handle<'manager'>;
  managerUsage(manager: Handle<'manager'>): number;
  setDefaultBudget(bytes: number): void;
  budget(): { totalBytes: number; bufferBytes: number };
  claimBudget(bytes: number): Handle<'reservation'>;
  lockFile(path: string): Handle<'reservation'>;
  release(reservation: Handle<'reservation'>): void;
}

export type Cursor = Handle<'cursor'>;

/** A quarter of what the machine or its container allows, from 32 MiB to 1 GiB. */
export function defaultBudgetBytes(): number {
  // Without a limit, constrainedMemory() gives undefined, 0 or a huge number, by Node's version.
  const available = Math.min(os.totalmem(), process.constrainedMemory() || Infinity);
  return Math.min(Math.max(Math.floor(available / 4), 32 * 2 ** 20), 2 ** 30);
}

let binding: Binding | undefined;

export function native(): Binding {
  if (binding) return binding;
  const { rocksdb } = addon() as { rocksdb: Binding };
  rocksdb.setDefaultBudget(defaultBudgetBytes());
  return (binding = rocksdb);
}

const held = new Set<Handle<'reservation'>>();

/** Keeps a reservation from being garbage collected, and returns the function that releases it. */
export function hold(reservation: Handle<'reservation'>): () => void {
  held.add(reservation);
  return () => {
    if (held.delete(reservation)) native().release(reservation);
  };
}
