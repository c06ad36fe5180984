/** The bytes that JSON's syntax uses. */
export const enum Byte {
  space = 0x20,
  quote = 0x22,
  comma = 0x2c,
  minus = 0x2d,
  point = 0x2e,
  zero = 0x30,
  nine = 0x39,
  colon = 0x3a,
  openBracket = 0x5b,
  backslash = 0x5c,
  closeBracket = 0x5d,
  f = 0x66,
  t = 0x74,
  openBrace = 0x7b,
  closeBrace = 0x7d,
  nonAscii = 0x80,
}
