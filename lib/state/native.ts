// The part of the addon that native/store exports.
import { addon } from '../support/addon';

export const ReadMode = {
  /** Sees uncommitted writes, and caches what it reads. */
  task: 0,
  /** Sees uncommitted writes, and leaves the cache alone. */
  latest: 1,
  /** Sees only what commits have written. */
  committed: 2,
  /** For `get`: as `task`, but without the changes that the cache has yet to send on. */
  forwarded: 3,
} as const;
export type ReadMode = (typeof ReadMode)[keyof typeof ReadMode];

export interface CacheCounters {
  readonly hits: number;
  readonly misses: number;
  readonly bytes: number;
}

export interface NativeStore {
  /** Applies the packed batch in the first `length` bytes. Returns its last VersionPut. */
  put(buffer: Buffer, length: number): number;
  /**
   * Applies `putsLength` bytes as `put` does, then reads one page for the request that follows them
   * (select-request.ts). Returns the page, or its size if it fits at the start of the buffer.
   */
  select(buffer: Buffer, putsLength: number, requestLength: number): Buffer | number;
  storeTime(mode: ReadMode): number;
  /**
   * Applies `putsLength` bytes as `put` does, then looks up the key that follows them. Returns -1
   * on a miss, or the size of the answer: an f64 timestamp, then the value. The answer is written
   * at the start of the buffer if it fits.
   */
  get(buffer: Buffer, putsLength: number, keyLength: number, mode: ReadMode): number;
  /** One page of the rows in [lower, upper) as a packed batch. Empty when there are none. */
  scan(
    lower: Uint8Array,
    upper: Uint8Array | undefined,
    reverse: boolean,
    maxRows: number,
    mode: ReadMode,
  ): Buffer;
  /** Makes `takeChanges` follow each record with one that holds the old value. */
  keepOldValues(): void;
  /** Must precede the writes that a read with ReadMode.forwarded is to see past. */
  keepForwardedValues(): void;
  /** The cache's oldest changes as a packed batch. Empty once it is flushed. */
  takeChanges(maxBytes: number, everyDelete: boolean): Buffer;
  /** Ends the open generation, and returns how many packed batches its changelog has. */
  freeze(): number;
  frozenChunk(index: number): Buffer;
  /** Writes the frozen generation and the checkpoint in one atomic batch. */
  write(checkpoint: string): Promise<void>;
  writeSync(checkpoint: string): void;
  /** After `write`: the frozen generation's rows may be evicted. */
  settle(): void;
  /** Writes changelog records and the checkpoint in one atomic batch, past the cache. */
  restore(batches: readonly Buffer[], checkpoint: string): Promise<void>;
  /** Empties the buffer and the cache. */
  discard(): void;
  counters(): CacheCounters;
  close(): void;
}

export interface NativeStoreOptions {
  readonly timestamped: boolean;
  readonly caching: boolean;
  readonly partition: number;
  readonly checkpointFamily: string;
  readonly checkpointKey: string;
  readonly wal: boolean;
  readonly sync: boolean;
}

interface StoreAddon {
  Store: new (database: unknown, options: NativeStoreOptions) => NativeStore;
  /** Both are about all stores of the process together, which share a part of the memory budget. */
  buffersNeedCommit(): boolean;
  bufferBytes(): number;
}

export function storeAddon(): StoreAddon {
  return addon() as StoreAddon;
}
