// Reads JSON's strings, numbers and punctuation straight from bytes, for the generated readers.
// A function that returns a value sets `scan.at` past it, or returns undefined to give up.
import { codeAt } from '../../support/bytes';
import { latin1Text, readText } from '../utf8';
import { Byte, isSpecial, specialBytes } from './bytes';
import { MIN_COARSE, numberOf } from './numbers';

const MAX_EXACT_DIGITS = 15;
/** JavaScript writes a smaller number with an exponent. */
const MIN_WITHOUT_EXPONENT = 1e-6;
/** Strings are cut from a piece of the text, which they keep alive. This is the size of a piece. */
const PIECE_BYTES = 1024;
const MAX_RECENT_NAME_BYTES = 32;
const [TRUE, NULL, ALSE] = ['true', 'null', 'alse'].map((word) => Buffer.from(word).readInt32LE());

/** No user code runs during a read, so all reads share this state. */
export const scan = {
  at: 0,
  end: 0,
  /** So far, the text is just what writing its value would give. */
  isCanonical: true,
  piece: '',
  pieceStart: 0,
  pieceEnd: 0,
};

export function skipSpace(bytes: Buffer, start: number): number {
  let at = start;
  for (; at < scan.end; at++) {
    const byte = bytes[at];
    const isBreak = byte === Byte.lineFeed || byte === Byte.carriageReturn;
    if (byte !== Byte.space && byte !== Byte.tab && !isBreak) break;
    scan.isCanonical = false;
  }
  return at;
}

/**
 * Moves past what follows a member or an item. Returns where the next one starts, or 0 after the
 * `closing` byte, or -1 if neither comes.
 */
export function nextPart(bytes: Buffer, start: number, closing: number): number {
  const at = skipSpace(bytes, start);
  if (at >= scan.end) return -1;
  if (bytes[at] === Byte.comma) return skipSpace(bytes, at + 1);
  scan.at = at + 1;
  return bytes[at] === closing ? 0 : -1;
}

function parseOrGiveUp(text: string | undefined): unknown {
  try {
    return JSON.parse(text ?? '');
  } catch {
    return undefined;
  }
}

/** Reads on from a byte that `isSpecial`, in the string whose text starts at `first`. */
function readSpecialString(bytes: Buffer, first: number, from: number): unknown {
  let hasEscapes = false;
  for (let at = from; at < scan.end; at++) {
    const byte = bytes[at]!;
    if (byte === Byte.quote) {
      scan.at = at + 1;
      if (!hasEscapes) return readText(bytes, first, at);
      return parseOrGiveUp(readText(bytes, first - 1, at + 1));
    }
    if (byte < Byte.space) return undefined;
    if (byte !== Byte.backslash) continue;
    hasEscapes = true;
    const escaped = bytes[++at];
    if (escaped === Byte.u || escaped === Byte.slash) scan.isCanonical = false;
  }
  return undefined;
}

/** `start` is at the opening quote. */
export function readString(bytes: Buffer, view: DataView, start: number): unknown {
  const { end } = scan;
  const first = start + 1;
  let at = first;
  for (;;) {
    if (at + 4 > end) {
      while (at < end && !isSpecial(bytes[at]!)) at++;
      if (at >= end) return undefined;
      break;
    }
    const special = specialBytes(view.getInt32(at, true));
    if (special !== 0) {
      at += (31 - Math.clz32(special & -special)) >> 3;
      break;
    }
    at += 4;
  }
  if (bytes[at] !== Byte.quote) return readSpecialString(bytes, first, at);
  scan.at = at + 1;
  if (at > scan.pieceEnd) {
    scan.pieceStart = first;
    scan.pieceEnd = Math.min(end, Math.max(at, first + PIECE_BYTES));
    scan.piece = latin1Text(bytes, first, scan.pieceEnd);
  }
  return scan.piece.slice(first - scan.pieceStart, at - scan.pieceStart);
}

/** Leaves the number to JSON.parse, and one that it may round to `numberOf`. */
function readLongNumber(bytes: Buffer, start: number): unknown {
  let at = start;
  while (at < scan.end && !endsNumber(bytes[at]!)) at++;
  scan.at = at;
  scan.isCanonical = false;
  const literal = latin1Text(bytes, start, at);
  const number = parseOrGiveUp(literal);
  if (typeof number !== 'number') return undefined;
  return Math.abs(number) < MIN_COARSE ? number : numberOf(literal, false);
}

function endsNumber(byte: number): boolean {
  return byte <= Byte.comma
    ? byte <= Byte.space || byte === Byte.comma
    : byte === Byte.closeBrace || byte === Byte.closeBracket;
}

function readNumber(bytes: Buffer, start: number): unknown {
  const { end } = scan;
  const isNegative = bytes[start] === Byte.minus;
  const first = isNegative ? start + 1 : start;
  let point = -1;
  let digits = 0;
  let at = first;
  for (; at < end; at++) {
    const byte = bytes[at]!;
    if (byte >= Byte.zero && byte <= Byte.nine) digits = digits * 10 + (byte - Byte.zero);
    else if (byte === Byte.point && point < 0) point = at;
    else if (endsNumber(byte)) break;
    else return readLongNumber(bytes, start);
  }
  const wholeLength = (point < 0 ? at : point) - first;
  const isSimple =
    (wholeLength === 1 || (wholeLength > 1 && bytes[first] !== Byte.zero)) &&
    point !== at - 1 &&
    at - first <= MAX_EXACT_DIGITS;
  if (!isSimple || (isNegative && digits === 0)) return readLongNumber(bytes, start);
  scan.at = at;
  if (point >= 0) {
    // Both numbers are exact, so their quotient is rounded as the decimal would be.
    let scale = 1;
    for (let place = point + 1; place < at; place++) scale *= 10;
    digits /= scale;
    if (bytes[at - 1] === Byte.zero || digits < MIN_WITHOUT_EXPONENT) scan.isCanonical = false;
  }
  return isNegative ? -digits : digits;
}

function readWord(view: DataView, at: number, word: number | undefined, value: unknown): unknown {
  scan.at = at + 4;
  return at + 4 <= scan.end && view.getInt32(at, true) === word ? value : undefined;
}

export function readScalar(bytes: Buffer, view: DataView, at: number): unknown {
  const byte = bytes[at]!;
  if (byte === Byte.quote) return readString(bytes, view, at);
  if (byte <= Byte.nine) return readNumber(bytes, at);
  if (byte === Byte.f) return readWord(view, at + 1, ALSE, false);
  return byte === Byte.t ? readWord(view, at, TRUE, true) : readWord(view, at, NULL, null);
}

/** Recent names by their hash. V8 need not look a string up again that has named a property. */
const recentNames = Array.from({ length: 1024 }, () => '');

/** As `readString`, but a short name that has come before is the same string as then. */
function readRecentName(bytes: Buffer, view: DataView, start: number): unknown {
  const first = start + 1;
  const limit = Math.min(scan.end, first + MAX_RECENT_NAME_BYTES);
  let hash = 0;
  let at = first;
  for (; at < limit && !isSpecial(bytes[at]!); at++) hash = (Math.imul(hash, 31) + bytes[at]!) | 0;
  if (at >= limit || bytes[at] !== Byte.quote) return readString(bytes, view, start);
  scan.at = at + 1;
  const slot = hash & (recentNames.length - 1);
  const name = recentNames[slot]!;
  let isSame = name.length === at - first;
  for (let index = first; isSame && index < at; index++)
    isSame = codeAt(name, index - first) === bytes[index];
  return isSame ? name : (recentNames[slot] = latin1Text(bytes, first, at));
}

/** Reads a member's name and its colon. It gives up on a name that cannot be assigned. */
export function readName(bytes: Buffer, view: DataView, start: number): unknown {
  if (bytes[start] !== Byte.quote) return undefined;
  const name = readRecentName(bytes, view, start);
  const at = skipSpace(bytes, scan.at);
  scan.at = at + 1;
  // JavaScript moves the names that are indexes to the front.
  if (bytes[start + 1]! >= Byte.zero && bytes[start + 1]! <= Byte.nine) scan.isCanonical = false;
  return bytes[at] === Byte.colon && name !== '__proto__' ? name : undefined;
}
