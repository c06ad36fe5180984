// Has a store's serdes prepare for the rows that earlier releases wrote, before a callback needs one.
import { whenPrepared } from '../../serdes/preparation';
import { hasCode } from '../../support/errors';
import { ReadMode } from '../native/addon';
import type { StorePartition } from '../partition/store-partition';
import { EVERY_ROW, rowsIn } from './row-order';

/** To read all would make every start and every move as slow as the store is large. */
const MAX_ROWS = 4096;
const MAX_BYTES = 8 << 20;

export async function prepareForRows(store: StorePartition, signal: AbortSignal): Promise<void> {
  let [rows, bytes] = [0, 0];
  try {
    for (const row of rowsIn(store, EVERY_ROW, ReadMode.committed)) {
      const decode = (): unknown[] => [
        row.readKey(store.keyCodec),
        row.readValue(store.valueCodec),
      ];
      const decoded = whenPrepared(decode, signal);
      if (decoded instanceof Promise) await decoded;
      if (++rows === MAX_ROWS || (bytes += row.end - row.start) > MAX_BYTES) return;
    }
  } catch (error) {
    // Whoever reads that row next reports it, or has the store rebuilt.
    if (!hasCode(error, 'DESERIALIZATION_FAILED', 'CORRUPTION')) throw error;
  }
}
