import type { StoreHandle } from '../topology/topology';

/** A table that every instance holds whole. It is loaded before any processing starts. */
export class GlobalKTable<K, V> implements StoreHandle<K, V> {
  declare readonly '~types': { readonly key: K; readonly value: V } | undefined;
  /** @internal */
  readonly storeName: string;

  /** @internal */
  constructor(storeName: string) {
    this.storeName = storeName;
  }
}
