/** The bytes that JSON's syntax uses. */
export const enum Byte {
  tab = 0x09,
  lineFeed = 0x0a,
  carriageReturn = 0x0d,
  space = 0x20,
  quote = 0x22,
  comma = 0x2c,
  minus = 0x2d,
  point = 0x2e,
  slash = 0x2f,
  zero = 0x30,
  nine = 0x39,
  colon = 0x3a,
  openBracket = 0x5b,
  backslash = 0x5c,
  closeBracket = 0x5d,
  f = 0x66,
  t = 0x74,
  u = 0x75,
  openBrace = 0x7b,
  closeBrace = 0x7d,
  nonAscii = 0x80,
}

/**
 * Tests four bytes of a string at once. The result is 0 if they stand for themselves in both JSON
 * and Latin-1. Otherwise its lowest set bit is the top bit of the first byte that does not.
 */
export function specialBytes(word: number): number {
  const controlOrQuote = (word ^ 0x02020202) - 0x21212121;
  const backslash = (word ^ 0x5c5c5c5c) - 0x01010101;
  return (word | controlOrQuote | backslash) & 0x80808080;
}

export function isSpecial(byte: number): boolean {
  return (
    byte < Byte.space || byte >= Byte.nonAscii || byte === Byte.quote || byte === Byte.backslash
  );
}

/** Covers a text of four bytes or more with little-endian words. The last may overlap another. */
export function wordsOf(text: string): { length: number; words: [at: number, word: number][] } {
  const bytes = Buffer.from(text);
  const { length } = bytes;
  const starts = Array.from({ length: Math.ceil(length / 4) }, (_, index) =>
    Math.min(index * 4, length - 4),
  );
  return { length, words: starts.map((at) => [at, bytes.readInt32LE(at)]) };
}
