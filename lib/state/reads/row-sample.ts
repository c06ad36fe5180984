// Decodes a sample of a store's rows before its task starts, so that the serdes prepare for what
// earlier releases wrote. If a callback met such a row first, the app would have to roll back.
import { whenPrepared } from '../../serdes/preparation';
import { hasCode } from '../../support/errors';
import { ReadMode } from '../native/addon';
import type { StorePartition } from '../partition/store-partition';
import { EVERY_ROW, rowsIn } from './row-order';

/** Reading every row would make each start and rebalance take time in proportion to the store. */
const MAX_ROWS = 4096;
const MAX_BYTES = 8 << 20;

/** Resolves with whether it has decoded any row. */
export async function prepareForRows(store: StorePartition, signal: AbortSignal): Promise<boolean> {
  const { keyCodec, valueCodec } = store;
  let [rows, bytes] = [0, 0];
  try {
    for (const row of rowsIn(store, EVERY_ROW, ReadMode.committed)) {
      const decoded = whenPrepared(
        () => [row.readKey(keyCodec), row.readValue(valueCodec)],
        signal,
      );
      if (decoded instanceof Promise) await decoded;
      if (++rows === MAX_ROWS || (bytes += row.end - row.start) > MAX_BYTES) break;
    }
  } catch (error) {
    // The next reader of that row reports the error, or has the store rebuilt.
    if (!hasCode(error, 'DESERIALIZATION_FAILED', 'CORRUPTION')) throw error;
  }
  return rows > 0;
}
