// Helpers for copying and writing bytes on the per-record paths.
export const EMPTY_BYTES: Buffer = Buffer.alloc(0);

/** Below this length a loop in JavaScript beats a call into Node. */
const SHORT = 32;
/** The same for the characters of a string. */
export const SHORT_TEXT = 20;

/** V8 has many kinds of string, and looks a method up each time in code that has met more than four. */
export function codeAt(text: string, index: number): number {
  return String.prototype.charCodeAt.call(text, index);
}

export function viewOf(bytes: Uint8Array): DataView {
  return new DataView(bytes.buffer, bytes.byteOffset, bytes.byteLength);
}

export const EMPTY_VIEW = viewOf(EMPTY_BYTES);

/** A copy that the caller owns, and that no later batch overwrites. */
export function copyOf(bytes: Buffer, start: number, end: number): Buffer {
  const copy = Buffer.allocUnsafe(end - start);
  if (end - start > SHORT) bytes.copy(copy, 0, start, end);
  else for (let index = start; index < end; index++) copy[index - start] = bytes[index]!;
  return copy;
}

/** A growing buffer that is written at its end and reused. Growth replaces `buffer` and `view`. */
export class ByteWriter {
  buffer: Buffer;
  view: DataView;
  length = 0;

  constructor(private readonly initialCapacity = 256) {
    this.buffer = Buffer.allocUnsafeSlow(initialCapacity);
    this.view = viewOf(this.buffer);
  }

  /** Makes room for `count` bytes past `length`. */
  reserve(count: number): void {
    if (this.length + count > this.buffer.length) {
      this.resize(Math.max(this.length + count, this.buffer.length * 2));
    }
  }

  /** Appends `count` bytes that the caller must fill, and returns where they start. */
  skip(count: number): number {
    this.reserve(count);
    return (this.length += count) - count;
  }

  writeBytes(bytes: Uint8Array, start = 0, end = bytes.length): void {
    let at = this.skip(end - start);
    const { buffer } = this;
    if (end - start > SHORT) buffer.set(bytes.subarray(start, end), at);
    else for (let index = start; index < end; index++) buffer[at++] = bytes[index]!;
  }

  writeUtf8(text: string): void {
    const count = text.length;
    if (count <= SHORT_TEXT) {
      this.reserve(count);
      const { buffer, length } = this;
      let seen = 0;
      for (let index = 0; index < count; index++)
        seen |= buffer[length + index] = codeAt(text, index);
      if (seen < 0x80) {
        this.length += count;
        return;
      }
    }
    this.reserve(count > 4096 ? Buffer.byteLength(text) : count * 3);
    this.length += this.buffer.write(text, this.length);
  }

  /** What was written, valid until the next write. */
  written(): Buffer {
    return this.buffer.subarray(0, this.length);
  }

  /** Empties the writer, and gives back its memory if it grew past `keepBytes`. */
  clear(keepBytes = 1 << 20): void {
    this.length = 0;
    if (this.buffer.length > keepBytes) this.resize(this.initialCapacity);
  }

  private resize(capacity: number): void {
    const buffer = Buffer.allocUnsafeSlow(capacity);
    this.buffer.copy(buffer, 0, 0, this.length);
    this.buffer = buffer;
    this.view = viewOf(buffer);
  }
}
