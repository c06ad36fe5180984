// What instances say to each other. There is one question: a page of a range of bytes in one
// partition of a store. A lookup is the range of one key, and any kind of store whose keys are an
// encoding over bytes is read the same way.
//
//   POST <address>/v1/scan     a PageRequest as JSON, with its bounds in base64
//   200                        u32 length (little-endian), u8 1 if rows remain, a packed batch
//   any other status           one line of text
import {
  HEADERS_LENGTH,
  KEY_LENGTH,
  PREFIX_SIZE,
  RecordCursor,
  VALUE_LENGTH,
} from '../../log/batch';
import { keyAfter } from '../../rocksdb/range';
import { type ByteRange, keyOf } from '../../state/key-value-store';
import { aBoolean, aString, anInteger, anObject, optional, rule } from '../../support/options';

export const ROUTE = '/v1/scan';
/** No web page can send this type to another origin without asking first. */
export const REQUEST_TYPE = 'application/x-streambed-query';
export const PAGE_TYPE = 'application/x-streambed-page';
export const REFUSAL_TYPE = 'text/x-streambed-refusal';
export const PAGE_PREFIX_SIZE = 5;
export const MAX_PAGE_ROWS = 1000;
export const MAX_PAGE_BYTES = 256 << 10;

export interface PageQuery {
  readonly store: string;
  readonly partition: number;
  /** As the asker knows it. */
  readonly partitionCount: number;
  readonly range: ByteRange;
  readonly maxRows: number;
  /** A page's first row may be larger. */
  readonly maxBytes: number;
  /** A standby's copy will do. */
  readonly stale: boolean;
}

/** Names whom the asker expects, since another may have taken over the address. */
export interface PageRequest extends PageQuery {
  readonly applicationId: string;
  readonly processId: string;
}

export interface Page {
  /** A packed batch in the range's order. Never empty if `more` is set. */
  readonly rows: Buffer;
  readonly more: boolean;
}

/** What is left of a range once `key` has been read. */
export function rangeAfter(range: ByteRange, key: Buffer): ByteRange {
  return range.reverse ? { ...range, upper: key } : { ...range, lower: keyAfter(key) };
}

export function encodeRequest({ range, ...fields }: PageRequest): Buffer {
  const [lower, upper] = [range.lower.toString('base64'), range.upper?.toString('base64')];
  return Buffer.from(JSON.stringify({ ...fields, lower, upper, reverse: range.reverse }));
}

const someBase64 = rule(
  'base64',
  (value) => typeof value === 'string' && !/[^A-Za-z0-9+/=]/.test(value),
);
const REQUEST_FIELDS = Object.entries({
  applicationId: aString,
  processId: aString,
  store: aString,
  partition: anInteger(0),
  partitionCount: anInteger(1),
  lower: someBase64,
  upper: optional(someBase64),
  reverse: aBoolean,
  maxRows: anInteger(1),
  maxBytes: anInteger(1),
  stale: aBoolean,
});

/** Throws if it is malformed. Unknown fields are ignored, so that a later release can add some. */
export function decodeRequest(body: Buffer): PageRequest {
  const parsed: unknown = JSON.parse(body.toString());
  anObject(parsed, 'The request');
  for (const [name, check] of REQUEST_FIELDS)
    check((parsed as Record<string, unknown>)[name], name);
  const { lower, upper, reverse, ...fields } = parsed as Omit<PageRequest, 'range'> & {
    lower: string;
    upper?: string;
    reverse: boolean;
  };
  const range = {
    lower: Buffer.from(lower, 'base64'),
    upper: upper === undefined ? undefined : Buffer.from(upper, 'base64'),
    reverse,
  };
  return { ...fields, range };
}

export function encodePage({ rows, more }: Page): Buffer {
  const prefix = Buffer.alloc(PAGE_PREFIX_SIZE);
  prefix.writeUInt32LE(rows.length);
  prefix[4] = Number(more);
  return Buffer.concat([prefix, rows]);
}

/** Undefined unless the reply is whole, and its rows are in the range and in order. */
export function decodePage(body: Buffer, range: ByteRange): Page | undefined {
  const rows = body.subarray(PAGE_PREFIX_SIZE);
  if (body.length < PAGE_PREFIX_SIZE || body.readUInt32LE() !== rows.length) return undefined;
  let rest = range;
  for (const row = new RecordCursor().load(rows); row.end < rows.length;) {
    if (row.end + PREFIX_SIZE > rows.length) return undefined;
    const lengths = [KEY_LENGTH, VALUE_LENGTH, HEADERS_LENGTH];
    if (lengths.some((field) => rows.readInt32LE(row.end + field) < 0)) return undefined;
    row.next();
    const key = keyOf(row);
    if (row.end > rows.length || key.compare(rest.lower) < 0) return undefined;
    if (rest.upper && key.compare(rest.upper) >= 0) return undefined;
    rest = rangeAfter(rest, key);
  }
  const more = body[4] !== 0;
  return more && rows.length === 0 ? undefined : { rows, more };
}
