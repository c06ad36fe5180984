// The rows that a store refuses.
import { type BatchWriter, KEY_LENGTH, VALUE_LENGTH } from '../../log/batch';
import { StreambedError, quote } from '../../support/errors';

export const MAX_KEY_BYTES = 1 << 20;
const MAX_VALUE_BYTES = 255 << 20;

/** If no store can hold the batch's last record, which is at `start`, this removes it and throws. */
export function checkRow(batch: BatchWriter, start: number, storeName: string): void {
  const keyLength = batch.view.getInt32(start + KEY_LENGTH, true);
  const valueLength = batch.view.getInt32(start + VALUE_LENGTH, true);
  if (keyLength >= 0 && keyLength <= MAX_KEY_BYTES && valueLength <= MAX_VALUE_BYTES) return;
  batch.length = start;
  const store = `Store ${quote(storeName)}`;
  if (keyLength < 0)
    throw new StreambedError(
      'SERIALIZATION_FAILED',
      `${store} cannot hold a key that serializes to null`,
    );
  throw new StreambedError(
    'TOO_LARGE',
    `${store} holds keys of up to 1 MiB and values of up to 255 MiB, but was given a key of ${keyLength} bytes and a value of ${Math.max(valueLength, 0)}`,
  );
}
