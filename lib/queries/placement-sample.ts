// metadataForKey() computes a key's partition, and asks nobody. This finds out from the rows that
// are here whether that computation holds for a store.
import { RecordCursor } from '../log/batch';
import { EVERY_ROW, sortKeyOf } from '../state/reads/row-order';
import type { Clock } from '../support/clock';
import { StreambedError, hasCode, quote } from '../support/errors';
import { MAX_PAGE_BYTES } from './http/protocol';
import type { LocalStores } from './local-stores';
import type { QueriedStore } from './store-query';

const ROWS_PER_PARTITION = 32;
/** For so long, a sample that has passed is not taken again. */
const SAMPLE_LIFE_MS = 1000;

export class PlacementSample {
  private readonly passedAtMs = new Map<string, number>();

  constructor(private readonly clock: Clock) {}

  /** Throws if a local partition of the store has a key that Java's partitioner puts elsewhere. */
  check(view: LocalStores, store: QueriedStore): void {
    const { name, placement } = store;
    const planned = view.layoutOf(name);
    if (placement.isCertain || planned.subtopology.global) return;
    if (this.clock.monotonicMs() - (this.passedAtMs.get(name) ?? -Infinity) < SAMPLE_LIFE_MS)
      return;
    let count = 0;
    for (let partition = 0; partition < view.partitionCount(name); partition++) {
      for (const key of firstKeys(view, store, partition)) {
        count++;
        if (placement.usualPartitions(key, planned).includes(partition)) continue;
        throw new StreambedError(
          'PARTITION_MISMATCH',
          `Partition ${partition} of store ${quote(name)} has a key that murmur2 puts in another, ` +
            'so metadataForKey() would name wrong instances. Use app.query(), or pick the partition ' +
            'from metadataForStore(), or send the records through repartition() before the store',
        );
      }
    }
    if (count > 0) this.passedAtMs.set(name, this.clock.monotonicMs());
  }
}

/** Gives none if the partition does not run here. */
function firstKeys(view: LocalStores, { name, reads }: QueriedStore, partition: number): Buffer[] {
  const keys = [];
  try {
    const { rows } = view.read({
      store: name,
      kind: reads.kind.type,
      partition,
      partitionCount: view.partitionCount(name),
      range: EVERY_ROW,
      stale: false,
      maxRows: ROWS_PER_PARTITION,
      maxBytes: MAX_PAGE_BYTES,
    });
    for (const row = new RecordCursor().load(rows); row.next();)
      keys.push(sortKeyOf(row, reads.kind, EVERY_ROW).key);
  } catch (error) {
    if (!hasCode(error, 'STORE_NOT_READY')) throw error;
  }
  return keys;
}
