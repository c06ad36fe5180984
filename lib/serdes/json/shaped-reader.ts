// Reads JSON of an expected shape straight from its bytes. It accepts a subset of what
// `parseExactly` does, with the same result, and gives up on anything else.
import { EMPTY_BYTES, EMPTY_VIEW } from '../../support/bytes';
import { latin1Text, readText } from '../utf8';
import { Byte } from './bytes';
import { MIN_COARSE, numberOf } from './numbers';
import type { Member, Shape } from './shape';

const MAX_EXACT_DIGITS = 15;
const MAX_NESTED_ARRAYS = 4;
const [TRUE, NULL, ALSE] = ['true', 'null', 'alse'].map((word) => Buffer.from(word).readInt32LE());

// No user code runs during a read, so all reads can share this state.
const state = {
  bytes: EMPTY_BYTES,
  view: EMPTY_VIEW,
  start: 0,
  at: 0,
  end: 0,
  text: '',
  isKey: false,
};

/** Leaves `at` past the end, where every later step gives up too. */
function giveUp(): unknown {
  state.at = state.end + 1;
  return undefined;
}

/** Leaves one string or number to JSON.parse, and a number that it may round to `numberOf`. */
function parseUpTo(end: number): unknown {
  const { isKey } = state;
  const text = readText(state.bytes, state.at, end) ?? '';
  state.at = end;
  let value: unknown;
  try {
    value = JSON.parse(text);
  } catch {
    return giveUp();
  }
  if (typeof value !== 'number' || (!isKey && Math.abs(value) < MIN_COARSE)) return value;
  return numberOf(text.trimEnd(), isKey) ?? giveUp();
}

function readString(): unknown {
  const { bytes, start, end } = state;
  const first = state.at + 1;
  let isPlain = true;
  for (let at = first; at < end; at++) {
    const byte = bytes[at]!;
    if (byte > Byte.quote && byte < Byte.nonAscii && byte !== Byte.backslash) continue;
    if (byte === Byte.quote) {
      if (!isPlain) return parseUpTo(at + 1);
      state.at = at + 1;
      if (state.text === '') state.text = latin1Text(bytes, start, end);
      return state.text.slice(first - start, at - start);
    }
    if (byte === Byte.backslash) at++;
    if (byte < Byte.space || byte > Byte.quote) isPlain = false;
  }
  return giveUp();
}

function readNumber(): unknown {
  const { bytes, end } = state;
  const isNegative = bytes[state.at] === Byte.minus;
  const first = state.at + (isNegative ? 1 : 0);
  let point = -1;
  let digits = 0;
  let at = first;
  for (; at < end; at++) {
    const byte = bytes[at]!;
    if (byte >= Byte.zero && byte <= Byte.nine) digits = digits * 10 + (byte - Byte.zero);
    else if (byte === Byte.point && point < 0) point = at;
    else break;
  }
  const wholeLength = (point < 0 ? at : point) - first;
  const isSimple =
    (wholeLength === 1 || (wholeLength > 1 && bytes[first] !== Byte.zero)) &&
    point !== at - 1 &&
    at - first <= MAX_EXACT_DIGITS;
  if (!isSimple || (at < end && !endsValue(bytes[at]!))) {
    while (at < end && !endsValue(bytes[at]!)) at++;
    return parseUpTo(at);
  }
  state.at = at;
  // Both numbers are exact, so their quotient is rounded as the decimal would be.
  let scale = 1;
  if (point >= 0) for (let place = point + 1; place < at; place++) scale *= 10;
  const size = point < 0 ? digits : digits / scale;
  return isNegative ? -size : size;
}

function endsValue(byte: number): boolean {
  return byte === Byte.comma || byte === Byte.closeBrace || byte === Byte.closeBracket;
}

function readWord(skip: number, word: number | undefined, value: unknown): unknown {
  const at = state.at + skip;
  if (at + 4 > state.end || state.view.getInt32(at, true) !== word) return giveUp();
  state.at = at + 4;
  return value;
}

function take(byte: number): boolean {
  if (state.at >= state.end || state.bytes[state.at] !== byte) return false;
  state.at++;
  return true;
}

function readArray(shape: Shape | undefined, nesting: number): unknown {
  const items: unknown[] = [];
  state.at++;
  if (take(Byte.closeBracket)) return items;
  if (nesting >= MAX_NESTED_ARRAYS) return giveUp();
  do items.push(readValue(shape, nesting + 1));
  while (take(Byte.comma));
  return take(Byte.closeBracket) ? items : giveUp();
}

function readMember({ words, length, shape }: Member): unknown {
  const { view, at } = state;
  if (at + length > state.end) return giveUp();
  const last = words.length - 1;
  for (let index = 0; index < last; index++) {
    if (view.getInt32(at + index * 4, true) !== words[index]) return giveUp();
  }
  if (view.getInt32(at + length - 4, true) !== words[last]) return giveUp();
  state.at = at + length;
  return readValue(shape, 0);
}

function readObject(shape: Shape | undefined): unknown {
  if (state.bytes[state.at + 1] === Byte.closeBrace) {
    state.at += 2;
    return {};
  }
  const object = shape?.build(readMember, shape.members);
  return object && take(Byte.closeBrace) ? object : giveUp();
}

function readValue(shape: Shape | undefined, nesting: number): unknown {
  if (state.at >= state.end) return giveUp();
  const byte = state.bytes[state.at]!;
  if (byte === Byte.quote) return readString();
  if ((byte >= Byte.zero && byte <= Byte.nine) || byte === Byte.minus) return readNumber();
  if (byte === Byte.openBrace) return readObject(shape);
  if (byte === Byte.openBracket) return readArray(shape, nesting);
  if (byte === Byte.f) return readWord(1, ALSE, false);
  return byte === Byte.t ? readWord(0, TRUE, true) : readWord(0, NULL, null);
}

/** Undefined if it gives up. A string of the result may keep the whole record's text alive. */
export function readShaped(
  shape: Shape | undefined,
  bytes: Buffer,
  view: DataView,
  start: number,
  end: number,
  isKey: boolean,
): unknown {
  state.bytes = bytes;
  state.view = view;
  state.start = state.at = start;
  state.end = end;
  state.text = '';
  state.isKey = isKey;
  const value = readValue(shape, 0);
  return state.at === end ? value : undefined;
}
