// Writes small plain data straight to bytes. It takes only what `stringifyExactly` writes the same
// way for every topic and store, and gives up on anything else.
import type { ByteWriter } from '../../support/bytes';
import { isMereArray } from '../unfit';
import { Byte } from './bytes';
import { isPastSafe } from './exact-writer';
import { numberText } from './numbers';

const MAX_DEPTH = 8;
const LONGEST_COPIED = 256;

function writeByte(writer: ByteWriter, byte: number): void {
  const at = writer.skip(1);
  writer.buffer[at] = byte;
}

function writeString(writer: ByteWriter, text: string): void {
  const { length } = text;
  if (length <= LONGEST_COPIED) {
    writer.reserve(length + 2);
    const { buffer } = writer;
    let at = writer.length;
    buffer[at++] = Byte.quote;
    let index = 0;
    for (; index < length; index++) {
      const code = text.charCodeAt(index);
      if (code < Byte.space || code >= Byte.nonAscii) break;
      if (code === Byte.quote || code === Byte.backslash) break;
      buffer[at++] = code;
    }
    if (index === length) {
      buffer[at++] = Byte.quote;
      writer.length = at;
      return;
    }
  }
  writer.writeUtf8(JSON.stringify(text));
}

function writeNumber(writer: ByteWriter, number: number): boolean {
  if ((number | 0) !== number || number < 0) {
    if (!Number.isFinite(number)) return false;
    writer.writeUtf8(numberText(number));
    return true;
  }
  if (Object.is(number, -0)) return false;
  let count = 1;
  for (let rest = number | 0; rest > 9; rest = (rest / 10) | 0) count++;
  const first = writer.skip(count);
  const { buffer } = writer;
  for (let rest = number | 0, at = first + count; at > first; rest = (rest / 10) | 0) {
    buffer[--at] = Byte.zero + (rest % 10);
  }
  return true;
}

function writeBigint(writer: ByteWriter, value: bigint): boolean {
  // Some programs give every bigint a toJSON.
  if (!isPastSafe(value) || 'toJSON' in BigInt.prototype) return false;
  writer.writeUtf8(String(value));
  return true;
}

function writeArray(writer: ByteWriter, items: unknown[], depth: number, limit: number): boolean {
  writeByte(writer, Byte.openBracket);
  for (let index = 0, { length } = items; index < length; index++) {
    if (index > 0) writeByte(writer, Byte.comma);
    if (!writeValue(writer, items[index], depth, limit)) return false;
  }
  writeByte(writer, Byte.closeBracket);
  return true;
}

function writeObject(
  writer: ByteWriter,
  object: Record<string, unknown>,
  depth: number,
  limit: number,
): boolean {
  writeByte(writer, Byte.openBrace);
  let isFirst = true;
  for (const name in object) {
    // V8 optimizes this form of the test away in a for-in loop, but not Object.hasOwn.
    if (!Object.prototype.hasOwnProperty.call(object, name)) continue;
    const value = object[name];
    if (value === undefined) continue;
    if (!isFirst) writeByte(writer, Byte.comma);
    isFirst = false;
    writeString(writer, name);
    writeByte(writer, Byte.colon);
    if (!writeValue(writer, value, depth, limit)) return false;
  }
  writeByte(writer, Byte.closeBrace);
  return true;
}

function writeValue(writer: ByteWriter, value: unknown, depth: number, limit: number): boolean {
  if (typeof value === 'string') writeString(writer, value);
  else if (typeof value === 'number') return writeNumber(writer, value) && writer.length <= limit;
  else if (typeof value === 'boolean') writer.writeUtf8(value ? 'true' : 'false');
  else if (value === null) writer.writeUtf8('null');
  else if (typeof value === 'bigint') return writeBigint(writer, value) && writer.length <= limit;
  else return typeof value === 'object' && writeNested(writer, value, depth + 1, limit);
  return writer.length <= limit;
}

function writeNested(writer: ByteWriter, value: object, depth: number, limit: number): boolean {
  if (depth > MAX_DEPTH || writer.length > limit) return false;
  if ((value as { toJSON?: unknown }).toJSON !== undefined) return false;
  if (isMereArray(value)) return writeArray(writer, value, depth, limit);
  return (
    Object.getPrototypeOf(value) === Object.prototype &&
    writeObject(writer, value as Record<string, unknown>, depth, limit)
  );
}

/** Returns false, having written nothing, if the value is not plain or exceeds `maxBytes`. */
export function writePlain(writer: ByteWriter, value: object, maxBytes: number): boolean {
  const start = writer.length;
  let isWritten = false;
  try {
    return (isWritten = writeNested(writer, value, 0, start + maxBytes));
  } finally {
    if (!isWritten) writer.length = start;
  }
}
