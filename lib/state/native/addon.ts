// The part of the addon that native/store exports.
import { addon } from '../../support/addon';
import type { Layout } from './store-kind';

export const ReadMode = {
  /** Sees uncommitted writes, and caches what it reads. */
  task: 0,
  /** Sees uncommitted writes, and leaves the cache alone. */
  latest: 1,
  /** Sees only what commits have written, and hides only what had expired at the last of them. */
  committed: 2,
  /** For `get`: as `task`, but without the changes that the cache has not forwarded yet. */
  forwarded: 3,
} as const;
export type ReadMode = (typeof ReadMode)[keyof typeof ReadMode];

/** A put with this as its partition adds its value, a Long, to the stored one. */
export const ADDITION = -2;
/** As `ADDITION`, but the sum also keeps a stored timestamp that is in the future. */
export const TRUSTING_ADDITION = -4;
/** A put with this as its partition logs rows again. See `StorePartition.repeat`. */
export const REPEAT = -3;
/** A put with this as its partition adds its value's items to the stored list. */
export const LIST_APPEND = -5;
/** A delete with this as its partition is not logged unless the key has a row. */
export const DELETE_IF_PRESENT = -6;
/**
 * A record with this as its partition is no put. From it on, rows are hidden and dropped as if the
 * store's time were no later than its timestamp.
 */
export const TIME_LIMIT = -7;

export interface CacheCounters {
  readonly hits: number;
  readonly misses: number;
  /** How many rows in memory all selections have looked at. */
  readonly visits: number;
  readonly bytes: number;
}

export type Batches = readonly Buffer[] | undefined;

export interface NativeStore {
  /** Applies the packed batch in the first `length` bytes. Returns its last VersionPut. */
  put(buffer: Buffer, length: number): number;
  /**
   * Applies `putsLength` bytes as `put` does, then reads one page for the request that follows them
   * (select-request.ts). Returns the page, or its size if it fits at the start of `page`.
   */
  select(buffer: Buffer, putsLength: number, requestLength: number, page: Buffer): Buffer | number;
  storeTime(mode: ReadMode): number;
  /** Writes have dropped all windows, sessions and history whose time is before this. */
  droppedBefore(): number;
  /** The time by which the written rows have expired, or -1. It never goes back. */
  expiryTime(): number;
  /** The size of the open generation's changelog. */
  loggedBytes(): number;
  /** See SelectAhead in native/store/selection.h. */
  rowsAhead(time: number, after: Buffer): Buffer;
  /**
   * Applies `putsLength` bytes as `put` does, then looks up the key that follows them. Returns -1
   * on a miss, or the size of the answer: an f64 timestamp, then the value. The answer is written
   * at the start of the buffer if it fits.
   */
  get(buffer: Buffer, putsLength: number, keyLength: number, mode: ReadMode): number;
  /**
   * Loads the keys of the records from `start` on into the cache. Returns how many records may pass
   * before that is worth doing again.
   */
  readAhead(batch: Buffer, start: number): number;
  /** Makes `takeChanges` follow each record with one that holds the old value. */
  keepOldValues(): void;
  /** Call it before any write, if reads will use ReadMode.forwarded. */
  keepForwardedValues(): void;
  /** The cache's oldest changes as a packed batch. Empty once it is flushed. */
  takeChanges(maxBytes: number, everyDelete: boolean, spare?: ArrayBufferLike): Buffer | number;
  /** Ends the open generation, and returns how many packed batches its changelog has. */
  freeze(): number;
  frozenChunk(index: number, spare?: ArrayBufferLike): Buffer | number;
  /**
   * Writes `batches` of changelog records, or else the frozen generation, and the checkpoint in one
   * atomic batch. The cache is not updated. A store with a time index keeps expired rows from
   * `keepFrom` on. With `defersCompaction`, files may pile up until a write without it.
   */
  write(
    batches: Batches,
    keepFrom: number,
    checkpoint: string,
    defersCompaction: boolean,
  ): Promise<void>;
  writeSync(batches: Batches, keepFrom: number, checkpoint: string): void;
  /** What `write` would change, for a user's byte store (native/store/user_backend.h). */
  changesFor(batches: Batches, keepFrom: number): Buffer;
  /** After the frozen generation is written: its rows may be evicted. */
  settle(): void;
  /** Frees the files of dropped segments. */
  reclaim(): Promise<void>;
  /** Empties the buffer and the cache. */
  discard(): void;
  counters(): CacheCounters;
  close(): void;
}

/** See native/store/user_backend.h. */
export interface BackendReads {
  readonly get: (key: Buffer) => Uint8Array | undefined;
  readonly scan: (
    lower: Buffer,
    upper: Buffer | undefined,
    reverse: boolean,
    maxRows: number,
  ) => Buffer;
}

/** An opaque handle. It needs no closing: it has a share of the budget while it has open stores. */
export interface BufferAccount {
  readonly brand: 'BufferAccount';
}

interface NativeStoreOptions {
  /** Left out for a store that is only read. */
  readonly account?: BufferAccount;
  readonly layout: Layout;
  /** The packed headers of every changelog record except a tombstone. */
  readonly headers: Buffer;
  readonly copiesHeaders: boolean;
  /** If it is set, rows are read from here and there is no database. */
  readonly reads?: BackendReads | undefined;
  /** The shared database behind `reads`, if its rows are to be cached until its next write. */
  readonly cachedDatabaseId?: number | undefined;
  readonly timestamped: boolean;
  readonly caching: boolean;
  readonly partition: number;
  /** These four are needed with a database. */
  readonly checkpointFamily?: string;
  readonly checkpointKey?: string;
  readonly wal?: boolean;
  readonly sync?: boolean;
}

interface StoreAddon {
  Store: new (database: unknown, options: NativeStoreOptions) => NativeStore;
  /** What all stores of the process hold in caches and uncommitted writes. */
  bufferBytes(): number;
  /** Writes the hash of the first `length` bytes to `result`, as two little-endian u64. */
  murmur3(bytes: Uint8Array, length: number, result: ArrayBuffer): void;
  /** WriteMeter wraps these six. */
  shareCacheRoom(): void;
  newBufferAccount(): BufferAccount;
  buffersNeedCommit(account: BufferAccount): boolean;
  /** Sets what the account's stores hold as JavaScript values. Returns whether that is allowed. */
  chargeDecoded(account: BufferAccount, bytes: number): boolean;
  openBytes(account: BufferAccount): number;
  noteFlush(account: BufferAccount, openBytesBefore: number): void;
}

export function storeAddon(): StoreAddon {
  return addon() as StoreAddon;
}
