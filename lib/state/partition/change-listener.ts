// Decodes a store's changes for the operator that forwards them.
import { ORIGIN, OWN_BYTES, RecordCursor } from '../../log/batch';
import type { Codec } from '../../serdes/serde';
import type { FlushListener } from './store-spec';

export interface ChangeListener {
  readonly listener: FlushListener;
  /** A variant of the listener that takes `OWN_BYTES` for a value. */
  readonly ofBytes: FlushListener | undefined;
  readonly wantsOldValues: boolean;
}

/**
 * Gives the listener each change of a page from the cache, with its context in `record`. If old
 * values are wanted, each change is followed by a record with its old value.
 */
export function forwardPage(
  page: Buffer,
  { listener, ofBytes, wantsOldValues }: ChangeListener,
  { keyCodec, valueCodec }: Readonly<Record<'keyCodec' | 'valueCodec', Codec<unknown>>>,
  record: RecordCursor,
  topicOf: (origin: number) => string,
): void {
  const keepsBytes = ofBytes !== undefined && valueCodec.hasWrittenCanonically === true;
  const old = new RecordCursor().load(page);
  record.load(page);
  while (record.next()) {
    record.origin = record.field(ORIGIN);
    record.topic = topicOf(record.origin);
    let oldValue: unknown = null;
    if (wantsOldValues) {
      old.end = record.end;
      old.next();
      oldValue = old.readValue(valueCodec);
    }
    const key = record.readKey(keyCodec);
    if (keepsBytes && record.valueLength >= 0) ofBytes(key, OWN_BYTES, oldValue, record);
    else listener(key, record.readValue(valueCodec), oldValue, record);
    if (wantsOldValues) record.end = old.end;
  }
}
