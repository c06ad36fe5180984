// What the generated code of shortcuts.ts calls for each part of a value. Each function throws
// unless it is sure to give what avsc and the serde's checks would. They then judge the whole value.
import { fitsFloat, hidesData } from '../serdes/unfit';
import { isWellFormed, readText } from '../serdes/utf8';
import { type ByteWriter, EMPTY_BYTES, EMPTY_VIEW, SHORT_TEXT, copyOf } from '../support/bytes';

const DOUBT = new Error('The value needs the general path');
/** avsc's bound, which is one less than JavaScript's. */
const MAX_LONG = Number.MAX_SAFE_INTEGER - 1;
const MAX_VARINT_SIZE = 8;

export function doubt(): never {
  throw DOUBT;
}

/** Reads the parts of one value, and never passes its end. */
export class PartReader {
  private source = EMPTY_BYTES;
  private view = EMPTY_VIEW;
  private at = 0;
  private end = 0;
  /** Items such as nulls take no bytes, so their number needs a bound of its own. */
  private itemsLeft = 0;

  load(source: Buffer, view: DataView, start: number, end: number): this {
    this.source = source;
    this.view = view;
    this.at = start;
    this.end = end;
    this.itemsLeft = end - start;
    return this;
  }

  /** Lets go of the bytes, which are a whole batch. */
  unload(): void {
    this.source = EMPTY_BYTES;
    this.view = EMPTY_VIEW;
  }

  long(): number {
    const first = this.source[this.take(1)]!;
    return first < 0x80 ? (first >> 1) ^ -(first & 1) : this.longAfter(first);
  }

  int(): number {
    return checked.int(this.long());
  }

  boolean(): boolean {
    return this.source[this.take(1)] !== 0;
  }

  float(): number {
    return this.view.getFloat32(this.take(4), true);
  }

  double(): number {
    return this.view.getFloat64(this.take(8), true);
  }

  string(): string {
    return readText(this.source, this.take(this.size()), this.at) ?? doubt();
  }

  bytes(size = this.size()): Buffer {
    return copyOf(this.source, this.take(size), this.at);
  }

  /** The number of items in the next block of an array or a map. */
  count(): number {
    const count = this.size();
    return (this.itemsLeft -= count) < 0 ? doubt() : count;
  }

  private size(): number {
    const size = this.long();
    return size < 0 ? doubt() : size;
  }

  private longAfter(first: number): number {
    const start = this.at;
    // Without the sign's bit, the sum is exact for every safe integer.
    let size = (first & 0x7f) >> 1;
    for (let byte = first, weight = 64; byte >= 0x80; weight *= 128) {
      byte = this.source[this.take(1)]!;
      size += (byte & 0x7f) * weight;
    }
    if (this.at - start >= MAX_VARINT_SIZE) doubt();
    return checked.long(first & 1 ? -size - 1 : size);
  }

  private take(size: number): number {
    const { at } = this;
    if (size > this.end - at) doubt();
    this.at = at + size;
    return at;
  }
}

/** Each gives the part as it would be read back, except that it copies nothing. */
export const checked = {
  null: (part: unknown) => (part === null ? null : doubt()),
  boolean: (part: unknown) => (typeof part === 'boolean' ? part : doubt()),
  int: (part: unknown) => (typeof part === 'number' && part === (part | 0) ? part | 0 : doubt()),
  long: (part: unknown) =>
    // Adding zero turns -0 into 0.
    Number.isInteger(part) && Math.abs(part as number) <= MAX_LONG ? (part as number) + 0 : doubt(),
  float: (part: unknown, isKey: boolean) =>
    typeof part === 'number' && fitsFloat(part, isKey) ? Math.fround(part) : doubt(),
  double: (part: unknown) => (typeof part === 'number' ? part : doubt()),
  string: (part: unknown) => (typeof part === 'string' && isWellFormed(part) ? part : doubt()),
  bytes: (part: unknown, size?: number) =>
    Buffer.isBuffer(part) && part.length === (size ?? part.length) ? part : doubt(),
  array: (part: unknown) => (Array.isArray(part) ? (part as unknown[]) : doubt()),
  record: (part: unknown): object =>
    typeof part !== 'object' || part === null || Array.isArray(part) || ArrayBuffer.isView(part)
      ? doubt()
      : part,
  map: (part: unknown): object => (hidesData(checked.record(part)) ? doubt() : (part as object)),
  mapKey: (key: string): string => (key === '__proto__' ? doubt() : checked.string(key)),
};

/** Each writes a part that has been checked. */
export const write = {
  null: () => undefined,
  boolean(writer: ByteWriter, part: boolean): void {
    write.long(writer, part ? -1 : 0);
  },
  long(writer: ByteWriter, part: number): void {
    writer.reserve(MAX_VARINT_SIZE);
    const { buffer } = writer;
    const size = part < 0 ? -part - 1 : part;
    let byte = ((size & 0x3f) << 1) | (part < 0 ? 1 : 0);
    for (let rest = Math.floor(size / 64); rest > 0; rest = Math.floor(rest / 128)) {
      buffer[writer.length++] = byte | 0x80;
      byte = rest & 0x7f;
    }
    buffer[writer.length++] = byte;
  },
  float(writer: ByteWriter, part: number): void {
    const at = writer.skip(4);
    writer.view.setFloat32(at, part, true);
  },
  double(writer: ByteWriter, part: number): void {
    const at = writer.skip(8);
    writer.view.setFloat64(at, part, true);
  },
  string(writer: ByteWriter, part: string): void {
    if (part.length <= SHORT_TEXT) {
      // With three bytes for each unit at most, the length fits in one byte.
      const at = writer.skip(1);
      writer.writeUtf8(part);
      writer.buffer[at] = (writer.length - at - 1) << 1;
    } else {
      write.long(writer, Buffer.byteLength(part));
      writer.writeUtf8(part);
    }
  },
  bytes(writer: ByteWriter, part: Buffer): void {
    write.long(writer, part.length);
    writer.writeBytes(part);
  },
};
