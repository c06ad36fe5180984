// Keys and values cross to the addon in bulk as fields: a little-endian int32 length, or -1 for
// none, and then that many bytes. native/rocksdb/fields.h is the other side.
import { isUint8Array } from 'node:util/types';
import type { ByteWriter } from '../support/bytes';
import { StreambedError } from '../support/errors';

/** A key or a value. A string stands for its UTF-8 bytes. */
export type Bytes = Uint8Array | string;

export const MAX_KEY_BYTES = 2 ** 20;
export const MAX_VALUE_BYTES = 2 ** 28;
const MAX_BULK_BYTES = 2 ** 30;

/** What `Buffer.from(arrayBuffer, offset, length)` constructs, without its checks. */
export const BufferView = (Buffer as unknown as Record<symbol, unknown>)[Symbol.species] as new (
  memory: ArrayBufferLike,
  offset: number,
  length: number,
) => Buffer;

function isDetached(bytes: Uint8Array): boolean {
  try {
    bytes.at(0);
    return false;
  } catch {
    return true;
  }
}

function refuseSize(what: string, size: number, limit: number): never {
  throw new StreambedError('TOO_LARGE', `${what} has ${size} bytes, and the limit is ${limit}`);
}

function toBytes(given: unknown, what: string, limit: number): Uint8Array {
  const bytes = typeof given === 'string' ? Buffer.from(given) : given;
  // The first test is the quick one; the second also knows the arrays of other realms.
  if (!(ArrayBuffer.isView(bytes) && (bytes instanceof Buffer || isUint8Array(bytes)))) {
    throw new StreambedError('INVALID_ARGUMENT', `${what} must be a Buffer, Uint8Array or string`);
  }
  if (bytes.length > limit) refuseSize(what, bytes.length, limit);
  if (bytes.length === 0 && isDetached(bytes)) {
    throw new StreambedError('INVALID_ARGUMENT', `${what} is detached: its memory was transferred`);
  }
  return bytes;
}

export function toKey(given: unknown, what = 'The key'): Uint8Array {
  return toBytes(given, what, MAX_KEY_BYTES);
}

export function toValue(given: unknown): Uint8Array {
  return toBytes(given, 'The value', MAX_VALUE_BYTES);
}

export function toOperand(given: unknown): Uint8Array {
  if (typeof given !== 'bigint') return toValue(given);
  if (given < -(2n ** 63n) || given >= 2n ** 64n) {
    throw new StreambedError('INVALID_ARGUMENT', 'The operand does not fit in 64 bits');
  }
  const bytes = Buffer.allocUnsafe(8);
  bytes.writeBigUInt64LE(BigInt.asUintN(64, given));
  return bytes;
}

/** Throws unless `count` more bytes fit in one call. */
export function checkRoom(writer: ByteWriter, count: number): void {
  const size = writer.length + count;
  if (size > MAX_BULK_BYTES) refuseSize('The batch', size, MAX_BULK_BYTES);
}

export function writeField(writer: ByteWriter, bytes: Uint8Array): void {
  const { length } = bytes;
  const at = writer.skip(4 + length);
  writer.view.setInt32(at, length, true);
  writer.buffer.set(bytes, at + 4);
}

/** Hands out fields as views of the buffer that holds them all. */
export class FieldReader {
  private readonly memory: ArrayBufferLike;
  private readonly view: DataView;
  private readonly end: number;
  private at: number;

  constructor(fields: Buffer, length = fields.length) {
    this.memory = fields.buffer;
    this.view = new DataView(this.memory);
    this.at = fields.byteOffset;
    this.end = this.at + length;
  }

  get done(): boolean {
    return this.at >= this.end;
  }

  next(): Buffer | undefined {
    const length = this.view.getInt32(this.at, true);
    this.at += 4;
    if (length < 0) return undefined;
    this.at += length;
    return new BufferView(this.memory, this.at - length, length);
  }
}
