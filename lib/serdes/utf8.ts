// UTF-8 as Java reads and writes it, which differs from Node only where the text is malformed.
import type { ByteWriter } from '../support/bytes';

/** One reusable argument list for each length at which JavaScript beats a call into Node. */
const CODES = Array.from({ length: 17 }, (_, length) => Array.from({ length }, () => 0));

export function readText(bytes: Buffer, start: number, end: number): string {
  const length = end - start;
  if (length < CODES.length) {
    const codes = CODES[length]!;
    let seen = 0;
    for (let index = 0; index < length; index++) seen |= codes[index] = bytes[start + index]!;
    if (seen < 0x80) return String.fromCharCode.apply(null, codes);
  }
  const text = bytes.toString(undefined, start, end);
  if (!text.includes('\ufffd')) return text;
  // Java replaces an encoded surrogate as a whole, where Node replaces each of its bytes.
  const mended = bytes
    .toString('latin1', start, end)
    .replace(/\xed[\xa0-\xbf][\x80-\xbf]?/g, '\xff');
  return Buffer.from(mended, 'latin1').toString();
}

const LONE_SURROGATE = /\p{Surrogate}/gu;

export function writeText(writer: ByteWriter, text: string): void {
  const start = writer.length;
  writer.writeUtf8(text);
  const isAscii = writer.length - start === text.length;
  if (isAscii || (text as string & { isWellFormed(): boolean }).isWellFormed()) return;
  writer.length = start;
  writer.writeUtf8(text.replace(LONE_SURROGATE, '?'));
}
