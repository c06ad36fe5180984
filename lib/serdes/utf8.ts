// UTF-8 as Java reads and writes it, which differs from Node only where the text is malformed.
import type { ByteWriter } from '../support/bytes';

/** One reusable argument list for each length at which JavaScript beats a call into Node. */
const CODES = Array.from({ length: 17 }, (_, length) => Array.from({ length }, () => 0));

type Decode = (this: Buffer, start: number, end: number) => string;

/** What `toString` calls after its checks, which cost as much again for a short text. */
function decoderOf(encoding: 'latin1' | 'utf8'): Decode {
  const direct = (Buffer.prototype as Record<string, Decode | undefined>)[`${encoding}Slice`];
  return (
    direct ??
    function (start, end) {
      return this.toString(encoding, start, end);
    }
  );
}

const decodeLatin1 = decoderOf('latin1');
const decodeUtf8 = decoderOf('utf8');

/** One character for each byte. */
export function latin1Text(bytes: Buffer, start: number, end: number): string {
  return decodeLatin1.call(bytes, start, end);
}

export function readText(bytes: Buffer, start: number, end: number): string {
  const length = end - start;
  if (length < CODES.length) {
    const codes = CODES[length]!;
    let seen = 0;
    for (let index = 0; index < length; index++) seen |= codes[index] = bytes[start + index]!;
    if (seen < 0x80) return String.fromCharCode.apply(null, codes);
  }
  const text = decodeUtf8.call(bytes, start, end);
  if (!text.includes('\ufffd')) return text;
  // Java replaces an encoded surrogate as a whole, where Node replaces each of its bytes.
  const mended = latin1Text(bytes, start, end).replace(/\xed[\xa0-\xbf][\x80-\xbf]?/g, '\xff');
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
