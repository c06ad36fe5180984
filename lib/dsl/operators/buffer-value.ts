// The stored value of a record that `suppress` or a grace period holds back, in the format of Kafka
// 2.4 and later. Numbers are big-endian. A field is an i32 length (-1 for null) and the bytes:
//
//   i64 timestamp, i64 offset, field topic, i32 partition, i32 header count, two fields per header,
//   field prior, field old (length -2 if it equals prior), field value, i64 time in the buffer
//
// `prior` is the old row of the change that put the key in the buffer.
import {
  type RecordContext,
  type RecordCursor,
  outsideCause,
  writeNullable,
} from '../../log/batch';
import { type Site, builtIn, codecFor, failRead } from '../../serdes/codec';
import { identified } from '../../serdes/identity';
import type { Codec, Header, Serde } from '../../serdes/serde';
import type { RowScan } from '../../state/native/row-scan';
import { type ByteWriter, copyOf, viewOf } from '../../support/bytes';
import { StreambedError, hasCode, quote } from '../../support/errors';
import { readInt64, writeInt64 } from '../../support/int64';

const SAME_AS_PRIOR = -2;
const TOPIC = 16;
const TIME_SIZE = 8;

/** What an operator puts in a store that has `bufferValueSerde`. A read gives a `Buffered`. */
export interface BufferInput {
  readonly record: RecordContext;
  readonly time: number;
  readonly value: unknown;
  readonly oldValue: unknown;
  /** The entry that this one replaces, whose prior row it keeps. */
  readonly replaces?: Buffered | undefined;
  /** Set by the write, to what `Buffered.size` will be. */
  size?: number;
}

/** The size of a value by Java's estimate, which leaves out its lengths. */
function estimate(byteCount: number, headerCount: number): number {
  return byteCount - 20 - 8 * headerCount;
}

export class Buffered {
  readonly time: number;
  /** What counts towards a limit in bytes, together with the key's length. */
  readonly size: number;
  private readonly view: DataView;
  private readonly headers: Header[] = [];
  /** The positions of two fields, each of which starts with its length. */
  private readonly priorAt: number;
  private readonly valueAt: number;

  /** Throws a RangeError if the bytes are not in the format above. */
  constructor(
    private readonly bytes: Buffer,
    private readonly codec: Codec<unknown>,
  ) {
    const view = (this.view = viewOf(bytes));
    let at = this.after(TOPIC) + 8;
    for (let left = view.getInt32(at - 4); left > 0; left--) {
      const valueAt = this.after(at);
      this.headers.push({ key: String(this.field(at)), value: this.field(valueAt) });
      at = this.after(valueAt);
    }
    const timeAt = bytes.length - TIME_SIZE;
    // The old row is skipped: a buffer forwards its change with the prior row in that place.
    const second = this.after(at);
    const third = this.after(second);
    // Kafka 2.3 wrote one field that holds the old row and the value, and then the prior row.
    const isKafka23 = third === timeAt;
    this.priorAt = isKafka23 ? second : at;
    this.valueAt = isKafka23 ? this.after(at + 4) : third;
    if (this.after(this.valueAt) !== (isKafka23 ? second : timeAt)) throw new RangeError();
    this.time = readInt64(view, timeAt);
    this.size = estimate(bytes.length, this.headers.length);
  }

  get value(): unknown {
    return this.read(this.valueAt);
  }

  get priorValue(): unknown {
    return this.read(this.priorAt);
  }

  /** Rebuilds the context of the record that was buffered. `originOf` is the task's method. */
  record(originOf: (topic: string) => number): RecordCursor {
    const record = outsideCause(readInt64(this.view, 0), this.headers);
    const topicEnd = this.after(TOPIC);
    record.offset = readInt64(this.view, 8);
    record.topic = this.bytes.toString('utf8', TOPIC + 4, topicEnd);
    record.partition = this.view.getInt32(topicEnd);
    record.origin = originOf(record.topic);
    return record;
  }

  copyPriorTo(writer: ByteWriter): void {
    writer.writeBytes(this.bytes, this.priorAt, this.after(this.priorAt));
  }

  private after(at: number): number {
    return at + 4 + Math.max(this.view.getInt32(at), 0);
  }

  private field(at: number): Buffer | null {
    return this.view.getInt32(at) < 0 ? null : this.bytes.subarray(at + 4, this.after(at));
  }

  private read(at: number): unknown {
    if (this.view.getInt32(at) < 0) return null;
    const record = { headers: this.headers };
    return this.codec.read(this.bytes, this.view, at + 4, this.after(at), record);
  }
}

/**
 * Decodes a part of a buffer's next row. An unreadable row cannot be deleted and would block all
 * that follow it, so the error is of a kind that no error handler may skip.
 */
export function readOrStop(row: RowScan, part: 'key' | 'value', owner: string): unknown {
  try {
    return row[part]();
  } catch (cause) {
    if (!hasCode(cause, 'DESERIALIZATION_FAILED')) throw cause;
    const message = `${quote(owner)} cannot empty its buffer. ${cause.message}`;
    throw new StreambedError('INVALID_STATE', message, { cause });
  }
}

export function writeInt32(writer: ByteWriter, value: number): void {
  const at = writer.skip(4);
  writer.view.setInt32(at, value);
}

function writeText(writer: ByteWriter, text: string): void {
  const at = writer.skip(4);
  writer.writeUtf8(text);
  writer.view.setInt32(at, writer.length - at - 4);
}

function writeContext(writer: ByteWriter, record: RecordContext): void {
  writeInt64(writer, record.timestamp);
  writeInt64(writer, record.offset);
  writeText(writer, record.topic);
  writeInt32(writer, record.partition);
  writeInt32(writer, record.headers.length);
  for (const { key, value } of record.headers) {
    writeText(writer, key);
    writeInt32(writer, value?.length ?? -1);
    if (value) writer.writeBytes(value);
  }
}

class BufferCodec implements Codec<unknown> {
  constructor(
    private readonly inner: Codec<unknown>,
    private readonly site: Site,
  ) {}

  read(bytes: Buffer, _view: DataView, start: number, end: number): Buffered {
    try {
      return new Buffered(copyOf(bytes, start, end), this.inner);
    } catch {
      failRead(
        this.site,
        'it is not a buffered record as Kafka Streams has written them since 2.3. ' +
          'Run the Java app until it has emitted its older records, or rename the operator',
      );
    }
  }

  write(writer: ByteWriter, input: BufferInput): boolean {
    const { record, replaces, oldValue } = input;
    const start = writer.length;
    writeContext(writer, record);
    const priorAt = writer.length;
    if (replaces) {
      replaces.copyPriorTo(writer);
      const oldAt = writer.length;
      const oldSize = this.writeField(writer, oldValue, record);
      const { buffer, length } = writer;
      if (oldSize >= 0 && buffer.compare(buffer, priorAt, oldAt, oldAt, length) === 0) {
        writer.length = oldAt;
        writeInt32(writer, SAME_AS_PRIOR);
      }
    } else {
      writeInt32(writer, this.writeField(writer, oldValue, record) < 0 ? -1 : SAME_AS_PRIOR);
    }
    this.writeField(writer, input.value, record);
    writeInt64(writer, input.time);
    input.size = estimate(writer.length - start, record.headers.length);
    return true;
  }

  private writeField(writer: ByteWriter, value: unknown, record: RecordContext): number {
    const at = writer.skip(4);
    const size = writeNullable(writer, this.inner, value, record);
    writer.view.setInt32(at, size);
    return size;
  }
}

/** Writes a `BufferInput` and reads a `Buffered`, whose rows have the serde `rows`. */
export function bufferValueSerde(rows: Serde<unknown>): Serde<unknown> {
  const serde = builtIn<unknown>(
    (site) => new BufferCodec(codecFor(rows, site.topic, false), site),
  );
  return identified('buffered', [rows], serde);
}
