// Lets a native store read a sorted map that JavaScript has.
import { BatchWriter, RecordCursor } from '../../log/batch';
import { codecFor } from '../../serdes/codec';
import { Serdes } from '../../serdes/serdes';
import { EMPTY_BYTES } from '../../support/bytes';
import { type BackendReads, storeAddon } from '../native/addon';
import { layoutOf } from '../native/store-kind';
import { StorePartition } from '../partition/store-partition';
import type { StoreSpec } from '../partition/store-spec';

const PAGE_BYTES = 256 << 10;

/** A RocksDB is one. */
export interface SortedBytes {
  get(key: Buffer): Uint8Array | undefined;
  range(range: {
    gte: Buffer;
    lt: Buffer | undefined;
    reverse: boolean;
  }): Iterable<readonly [Uint8Array, Uint8Array]>;
  /** For a map that another thread writes: all the reads that `body` makes see the same rows. */
  atOneMoment?<T>(body: () => T): T;
}

export function backendReads(map: SortedBytes): BackendReads {
  const bytes = codecFor<Uint8Array>(Serdes.bytes, '', false);
  const cause = new RecordCursor();
  return {
    get: (key) => map.get(key),
    scan(gte, lt, reverse, maxRows) {
      const page = new BatchWriter();
      let count = 0;
      for (const [key, value] of map.range({ gte, lt, reverse })) {
        page.append(bytes, key, bytes, value, cause);
        if (++count >= maxRows || page.length >= PAGE_BYTES) break;
      }
      return page.written();
    },
  };
}

/**
 * Reads a store's database without its task, and keeps no hold on it between calls. Use it with
 * ReadMode.committed only. `topic` is what the serdes are told.
 */
export function readStore(
  database: SortedBytes,
  spec: Pick<StoreSpec, 'name' | 'kind' | 'timestamped' | 'key' | 'value'>,
  topic: string,
): StorePartition {
  const native = new (storeAddon().Store)(undefined, {
    layout: layoutOf(spec.kind),
    timestamped: spec.timestamped,
    caching: false,
    partition: 0,
    headers: EMPTY_BYTES,
    copiesHeaders: false,
    reads: backendReads(database),
  });
  const store = new StorePartition(native, { ...spec, caching: false }, topic, { bytes: 0 });
  // A page of any other kind takes several reads: of the store's time, and of each segment.
  if (database.atOneMoment && spec.kind.type !== 'key-value') {
    const page = store.page.bind(store);
    store.page = (...request) => database.atOneMoment!(() => page(...request));
  }
  return store;
}
