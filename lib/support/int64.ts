// Java's big-endian `long` for numbers below 2^53 in size, with no bigint on the way.
import type { ByteWriter } from './bytes';

const TWO_TO_32 = 2 ** 32;

export function readInt64(view: DataView, at: number): number {
  return view.getInt32(at) * TWO_TO_32 + view.getUint32(at + 4);
}

export function setInt64(view: DataView, at: number, value: number): void {
  view.setInt32(at, Math.floor(value / TWO_TO_32));
  view.setUint32(at + 4, value >>> 0);
}

export function writeInt64(writer: ByteWriter, value: number): void {
  const at = writer.skip(8);
  setInt64(writer.view, at, value);
}
