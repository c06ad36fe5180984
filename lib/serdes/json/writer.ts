// The code that writes plain data of a known shape straight to bytes. It takes only what
// `stringifyExactly` writes the same way for every topic and store, and returns false for the rest.
import { type ByteWriter, SHORT_TEXT, codeAt } from '../../support/bytes';
import { isWellFormed } from '../utf8';
import { Byte, isSpecial, specialBytes, wordsOf } from './bytes';
import { isPastSafe } from './exact-writer';
import { type Callees, type Templates, callFor, forEachItem, forEachMember } from './generator';
import { numberText } from './numbers';

export type Write = (writer: ByteWriter, value: unknown) => boolean;

const LARGEST_INT = 2 ** 31 - 1;
/** A decimal of up to 15 digits is the shortest text of its double, so these need no search. */
const DECIMALS = { places: 6, scale: 1e6, below: 1e9 };

function writeByte(writer: ByteWriter, byte: number): void {
  const at = writer.skip(1);
  writer.buffer[at] = byte;
}

/** Appends the text's bytes, and returns whether JSON has them as they are. */
function writeUnescaped(writer: ByteWriter, text: string): boolean {
  const { length } = text;
  if (length <= SHORT_TEXT) {
    const start = writer.skip(length);
    const { buffer } = writer;
    let index = 0;
    for (; index < length; index++) {
      const code = codeAt(text, index);
      if (isSpecial(code)) break;
      buffer[start + index] = code;
    }
    if (index === length) return true;
    writer.length = start;
  }
  let at = writer.length;
  writer.writeUtf8(text);
  const { buffer, view, length: end } = writer;
  if (end - at !== length && !isWellFormed(text)) return false;
  while (at + 4 <= end && specialBytes(view.getInt32(at, true)) === 0) at += 4;
  for (; at < end; at++) if (buffer[at]! < Byte.nonAscii && isSpecial(buffer[at]!)) return false;
  return true;
}

function writeString(writer: ByteWriter, text: string): void {
  const start = writer.length;
  writeByte(writer, Byte.quote);
  if (writeUnescaped(writer, text)) {
    writeByte(writer, Byte.quote);
    return;
  }
  writer.length = start;
  writer.writeUtf8(JSON.stringify(text));
}

/** Writes the last `count` digits of an int. */
function writeDigits(writer: ByteWriter, int: number, count: number): void {
  const first = writer.skip(count);
  const { buffer } = writer;
  for (let rest = int | 0, at = first + count; at > first;) {
    const next = (rest / 10) | 0;
    buffer[--at] = Byte.zero + rest - next * 10;
    rest = next;
  }
}

function writeWhole(writer: ByteWriter, whole: number): void {
  const isLong = whole > LARGEST_INT;
  let high = (isLong ? whole / 1e8 : whole) | 0;
  // The division may have rounded up.
  if (isLong && high * 1e8 > whole) high--;
  let count = 1;
  for (let limit = 10; limit <= high; limit *= 10) count++;
  writeDigits(writer, high, count);
  if (isLong) writeDigits(writer, whole - high * 1e8, 8);
}

function writeNumber(writer: ByteWriter, number: number): boolean {
  if (!Number.isFinite(number) || Object.is(number, -0)) return false;
  const size = Math.abs(number);
  const whole = Math.floor(size);
  const isWhole = whole === size && size <= Number.MAX_SAFE_INTEGER;
  const scaled = isWhole ? 0 : Math.round(size * DECIMALS.scale);
  if (!isWhole && (size >= DECIMALS.below || scaled / DECIMALS.scale !== size)) {
    writer.writeUtf8(numberText(number));
    return true;
  }
  if (number < 0) writeByte(writer, Byte.minus);
  writeWhole(writer, whole);
  if (isWhole) return true;
  writeByte(writer, Byte.point);
  writeDigits(writer, scaled - whole * DECIMALS.scale, DECIMALS.places);
  while (writer.buffer[writer.length - 1] === Byte.zero) writer.length--;
  return true;
}

export function writeScalar(writer: ByteWriter, value: unknown): boolean {
  if (typeof value === 'number') return writeNumber(writer, value);
  if (typeof value === 'string') writeString(writer, value);
  else if (typeof value === 'boolean') writer.writeUtf8(value ? 'true' : 'false');
  else if (value === null) writer.writeUtf8('null');
  // Some programs give every bigint a toJSON.
  else if (typeof value === 'bigint' && isPastSafe(value) && !('toJSON' in BigInt.prototype))
    writer.writeUtf8(String(value));
  else return false;
  return true;
}

/** Every part is written after a comma. This turns the first comma into the opening bracket. */
function enclose(writer: ByteWriter, start: number, opening: number, closing: number): boolean {
  if (writer.length === start) writer.skip(1);
  writer.buffer[start] = opening;
  writeByte(writer, closing);
  return true;
}

function part(callees: Callees): string {
  return `if (!${callFor(callees, 'part', 'writer, ')}) return false;`;
}

function lead(literal: string): string {
  const { length, words } = wordsOf(`,${literal}:`);
  const stores = words.map(([at, word]) => `view.setInt32(at + ${at}, ${word}, true);`);
  return `const at = writer.skip(${length}); const { view } = writer; ${stores.join('')}`;
}

const COMMA = `writeByte(writer, ${Byte.comma});`;
const OTHER_LEAD = `${COMMA} writeString(writer, name); writeByte(writer, ${Byte.colon});`;

export const WRITER: Templates = {
  parameters: 'writer, value',
  helpers: { scalar: writeScalar, writeByte, writeString, enclose },
  root: (root) => `return ${callFor(root, 'value', 'writer, ')};`,
  object: (members, others) => `
    const start = writer.length;
    ${forEachMember(
      members,
      (member) => lead(member.literal) + part(member),
      others && OTHER_LEAD + part(others),
      'false',
    )}
    return enclose(writer, start, ${Byte.openBrace}, ${Byte.closeBrace});`,
  array: (items) => `
    const start = writer.length;
    ${forEachItem(COMMA + part(items), 'false')}
    return enclose(writer, start, ${Byte.openBracket}, ${Byte.closeBracket});`,
};
