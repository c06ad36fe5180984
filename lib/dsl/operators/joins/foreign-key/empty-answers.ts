// In Java's format, an answer with a right value of zero bytes looks like one with no right row. A
// header tells them apart. Java ignores it, and it is removed before the joiner sees the record.
import { type RecordCursor, writeNullable } from '../../../../log/batch';
import { codecFor, isBuiltIn } from '../../../../serdes/codec';
import type { HeaderSource, Serde } from '../../../../serdes/serde';
import { ByteWriter } from '../../../../support/bytes';
import type { Handler } from '../../../../topology/graph';
import { withHeaders } from '../../headers';

const MARK = { key: 'streambed.empty-value', value: null };

export function isMarkedEmpty({ headers }: HeaderSource): boolean {
  return headers.at(-1)?.key === MARK.key;
}

/** Adds the header to the answers for `topic` whose right value `serde` writes as zero bytes. */
export function markingEmpty(serde: Serde<unknown>, topic: string, toTopic: Handler): Handler {
  const codec = codecFor(serde, topic, false);
  const scratch = new ByteWriter();
  const isCustom = !isBuiltIn(serde);
  const isEmpty = (value: unknown, record: RecordCursor): boolean => {
    // The built-in serdes write nothing only for an empty string or Buffer.
    if (value === null || (!isCustom && (value as { length?: unknown }).length !== 0)) return false;
    scratch.clear();
    return writeNullable(scratch, codec, value, record) === 0;
  };
  return (key, answer, record) => {
    const needsMark = isEmpty((answer as { value: unknown }).value, record);
    toTopic(key, answer, needsMark ? replaceHeaders(record, [...record.headers, MARK]) : record);
  };
}

/** Removes the header from the answers that are read from their topic. */
export function unmarking(forward: Handler): Handler {
  return (key, answer, record) => {
    const hasMark = isMarkedEmpty(record);
    forward(key, answer, hasMark ? replaceHeaders(record, record.headers.slice(0, -1)) : record);
  };
}

function replaceHeaders(record: RecordCursor, headers: HeaderSource['headers']): RecordCursor {
  return Object.assign(withHeaders(record, headers), { timestamp: record.timestamp });
}
