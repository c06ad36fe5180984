import { RecordCursor } from '../../log/batch';
import { type HeaderInput, causeOf } from '../../runtime/records/topic-records';

/** Copies a record with other headers. The input's key and value are kept, for a dead letter. */
export function withHeaders(record: RecordCursor, headers: readonly HeaderInput[]): RecordCursor {
  const { start, headersStart, topic, partition, origin, offset, keyLength, valueLength } = record;
  const bytes = Buffer.concat([
    record.bytes.subarray(start, headersStart),
    causeOf(0, headers).bytes,
  ]);
  const copy = new RecordCursor().load(bytes);
  copy.valueStart = record.valueStart - start;
  copy.headersStart = headersStart - start;
  copy.end = bytes.length;
  return Object.assign(copy, { topic, partition, origin, offset, keyLength, valueLength });
}
