// Strict UTF-8. Node and Java replace malformed input, which can make two different keys equal.
import { isUtf8 } from 'node:buffer';
import type { ByteWriter } from '../support/bytes';

/** A reusable list of character codes for each length that JavaScript decodes faster than Node. */
const CODES = Array.from({ length: 17 }, (_, length) => Array.from({ length }, () => 0));

type Decode = (this: Buffer, start: number, end: number) => string;

/** The method behind `Buffer.toString`, whose argument checks double the cost of a short text. */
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

/** Undefined if the bytes are not UTF-8. */
export function readText(bytes: Buffer, start: number, end: number): string | undefined {
  const length = end - start;
  if (length < CODES.length) {
    const codes = CODES[length]!;
    let seen = 0;
    for (let index = 0; index < length; index++) seen |= codes[index] = bytes[start + index]!;
    if (seen < 0x80) return String.fromCharCode.apply(null, codes);
  }
  const text = decodeUtf8.call(bytes, start, end);
  return !text.includes('\ufffd') || isUtf8(bytes.subarray(start, end)) ? text : undefined;
}

/** Whether the text has no lone surrogate, which UTF-8 cannot hold. */
export function isWellFormed(text: string): boolean {
  return (text as string & { isWellFormed(): boolean }).isWellFormed();
}

/** Returns false, having written nothing, if the text has a lone surrogate. */
export function writeText(writer: ByteWriter, text: string): boolean {
  const start = writer.length;
  writer.writeUtf8(text);
  const isOneBytePerUnit = writer.length - start === text.length;
  if (isOneBytePerUnit || isWellFormed(text)) return true;
  writer.length = start;
  return false;
}
