// What users implement to keep a store's rows somewhere other than RocksDB.

/** One step of a {@link ByteStore}'s write. Its buffers may be kept. */
export type ByteChange =
  | { readonly type: 'put'; readonly key: Buffer; readonly value: Buffer }
  | { readonly type: 'delete'; readonly key: Buffer }
  | { readonly type: 'deleteRange'; readonly gte: Buffer; readonly lt: Buffer };

/**
 * A sorted map of bytes that holds one partition of a store for one instance. It is given committed
 * rows only. Its keys and values are Streambed's own, and include how far the changelog is applied.
 */
export interface ByteStore {
  /** Undefined on a miss. */
  get(key: Buffer): Uint8Array | undefined;
  /** In the order of the keys as unsigned bytes. The loop over it may end early. */
  range(range: {
    readonly gte: Buffer;
    readonly lt: Buffer;
    readonly reverse: boolean;
  }): Iterable<readonly [key: Uint8Array, value: Uint8Array]>;
  /** Applies all the changes or none, in order. A crash may lose the latest writes, each whole. */
  write(changes: readonly ByteChange[]): void | Promise<void>;
  close?(): void | Promise<void>;
}

/** Called whenever this instance takes on a partition of the store. */
export type ByteStoreSupplier = (place: {
  /** The store's stored name, which is its name unless it was renamed or started afresh. */
  readonly store: string;
  readonly partition: number;
}) => ByteStore;
