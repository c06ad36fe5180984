// UTF-8 as Java reads and writes it, which differs from Node only where the text is malformed.
import type { ByteWriter } from '../support/bytes';

/** One reusable argument list for each length at which JavaScript beats a call into Node. */
const CODES = Array.from({ length: 17 }, (_, length) => Array.from({ length }, () => 0));

/** Up to here, finding that text is ASCII costs less than decoding it as UTF-8. */
const LONGEST_CHECKED = 256;

/** `length` is 4 or more. */
function isAscii(view: DataView, start: number, length: number): boolean {
  const last = start + length - 4;
  let seen = view.getInt32(last, true);
  for (let at = start; at < last; at += 4) seen |= view.getInt32(at, true);
  return (seen & 0x80808080) === 0;
}

export function readText(bytes: Buffer, view: DataView, start: number, end: number): string {
  const length = end - start;
  if (length < CODES.length) {
    const codes = CODES[length]!;
    let seen = 0;
    for (let index = 0; index < length; index++) seen |= codes[index] = bytes[start + index]!;
    if (seen < 0x80) return String.fromCharCode.apply(null, codes);
  } else if (length <= LONGEST_CHECKED && isAscii(view, start, length)) {
    return bytes.toString('latin1', start, end);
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
  const isOneBytePerUnit = writer.length - start === text.length;
  if (isOneBytePerUnit || (text as string & { isWellFormed(): boolean }).isWellFormed()) return;
  writer.length = start;
  writer.writeUtf8(text.replace(LONE_SURROGATE, '?'));
}
