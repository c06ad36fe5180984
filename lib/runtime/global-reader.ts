// A task's view of a global table, whose partitions are stores of their own.
import { writeNullable } from '../log/batch';
import { partitionForKey } from '../serdes/partitioner';
import type { KeyValueStore } from '../state/key-value-store';
import { ReadMode } from '../state/native';
import { ByteWriter } from '../support/bytes';
import { StreambedError, quote } from '../support/errors';
import type { GlobalRead } from '../topology/graph';
import type { Task } from './task';

/** One partition's copy, which is in the map while it is loaded. */
type Replica = Pick<Task, 'standbyStores'>;

/** `replicas` gives them as they are now, in the order of their partitions. */
export function globalReader(name: string, replicas: () => readonly Replica[]): GlobalRead {
  const scratch = new ByteWriter();
  const rowsOf = ({ standbyStores }: Replica): KeyValueStore => {
    const store = standbyStores.get(name);
    if (store) return store.rows;
    throw new StreambedError('STORE_NOT_READY', `The global table ${quote(name)} is being loaded`);
  };
  return (key, record) => {
    const all = replicas();
    let first = 0;
    if (all.length > 1) {
      scratch.clear();
      const length = writeNullable(scratch, rowsOf(all[0]!).keyCodec, key, record);
      if (length < 0) return null;
      first = partitionForKey(scratch.buffer, 0, length, all.length);
    }
    // Another partitioner may have filled the topic, so a miss must ask every partition.
    for (let step = 0; step < all.length; step++) {
      // The store is filled past the row cache, so only a committed read is current.
      const value = rowsOf(all[(first + step) % all.length]!).get(key, record, ReadMode.committed);
      if (value !== undefined) return value;
    }
    return null;
  };
}
