import type { StoreHandle } from '../../topology/topology';
import type { GraphBuilder } from './graph-builder';

/** A table that every instance holds in full. It is loaded before any processing starts. */
export class GlobalKTable<K, V> implements StoreHandle<K, V> {
  declare readonly '~types': { readonly key: K; readonly value: V } | undefined;
  /** Lets the compiler tell this type from a `KTable`. It is undefined at run time. */
  declare readonly '~global': true | undefined;

  /** @internal */
  constructor(
    /** @internal */ readonly storeName: string,
    /** @internal */ readonly graph: GraphBuilder,
  ) {}
}
