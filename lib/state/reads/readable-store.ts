// A partition of a store as queries and lookups see it, whichever thread has it open.
import type { SharedDatabase } from '../../rocksdb/database';
import type { StoreSettings } from '../local-store';
import type { StorePartition } from '../partition/store-partition';
import type { StoreSpec } from '../partition/store-spec';

/** A `LocalStore` is one, and so is an `AttachedStore`. */
export interface ReadableStore {
  readonly spec: StoreSpec;
  readonly settings: Pick<StoreSettings, 'partition' | 'topic' | 'serdeTopic'>;
  readonly rows: StorePartition;
  readonly db: { share(): SharedDatabase };
}
