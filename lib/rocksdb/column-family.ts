// The reads and writes of one column family, and of its snapshots.
import { markAsUntransferable } from 'node:worker_threads';
import { ByteWriter, EMPTY_BYTES } from '../support/bytes';
import { StreambedError } from '../support/errors';
import { aBoolean, optional, refuseOption, shape } from '../support/options';
import {
  BufferView,
  FieldReader,
  checkRoom,
  toKey,
  toOperand,
  toValue,
  writeField,
  type Bytes,
} from './fields';
import { native, type Durability, type View } from './native';
import {
  PagedIterator,
  aKeyRange,
  toInterval,
  type ByteRange,
  type RangeIterator,
  type RangeOptions,
  type Session,
} from './range';
import { Operation, WriteBatch } from './write-batch';

/** Overrides the database's `wal` option for one batch. */
export interface WriteOptions {
  /** Whether to write the write-ahead log, so that the batch survives a crash of the process. */
  wal?: boolean;
  /** Whether to sync the log too, so that it survives a loss of power. Implies `wal`. */
  sync?: boolean;
}

const writeOptions = shape({ wal: optional(aBoolean), sync: optional(aBoolean) });

// Values are cut from a slab, as Node cuts small Buffers from its pool: a Buffer with memory of
// its own costs as much as the lookup. No byte of a slab is handed out twice.
const SLAB_BYTES = 16 * 1024;
const SLAB_MIN_ROOM = 1024;
let slab = EMPTY_BYTES;
let slabMemory = slab.buffer;
let slabUsed = SLAB_BYTES;

function renewSlab(): void {
  slab = Buffer.alloc(SLAB_BYTES);
  slabMemory = slab.buffer;
  slabUsed = 0;
  markAsUntransferable(slabMemory);
}

function packKeys(keys: unknown): Buffer {
  if (!Array.isArray(keys)) {
    throw new StreambedError('INVALID_ARGUMENT', 'The keys must be an array');
  }
  const writer = new ByteWriter(Math.min(keys.length * 32, 2 ** 20));
  for (const given of keys) {
    const key = toKey(given);
    checkRoom(writer, 4 + key.length);
    writeField(writer, key);
  }
  return writer.written();
}

function unpackValues(fields: Buffer): (Buffer | undefined)[] {
  const values = [];
  for (const reader = new FieldReader(fields); !reader.done;) values.push(reader.next());
  return values;
}

/** The reads of a database, column family or snapshot. The Buffers that they give are yours. */
export class Reader {
  /** @internal */
  readonly handle: View;
  /** @internal */
  protected readonly session: Session;

  /** @internal */
  constructor(handle: View, session: Session) {
    this.handle = handle;
    this.session = session;
  }

  get(key: Bytes): Buffer | undefined {
    const bytes = toKey(key);
    if (slabUsed > SLAB_BYTES - SLAB_MIN_ROOM || slab.length === 0) renewSlab();
    const result = native().get(this.handle, bytes, slabMemory, slabUsed);
    if (typeof result !== 'number') return result;
    const value = new BufferView(slabMemory, slabUsed, result);
    slabUsed += (result + 7) & ~7;
    return value;
  }

  /** One value for each key, all as of one moment. Faster than a `get` for each. */
  getMany(keys: readonly Bytes[]): (Buffer | undefined)[] {
    return unpackValues(native().getMany(this.handle, packKeys(keys), false));
  }

  /** `getMany`, off the event loop. */
  async getManyAsync(keys: readonly Bytes[]): Promise<(Buffer | undefined)[]> {
    return unpackValues(await native().getMany(this.handle, packKeys(keys), true));
  }

  /** The entries in a range of keys, in order. */
  range(options: RangeOptions = {}): RangeIterator {
    return new PagedIterator(this.handle, this.session, options);
  }
}

/** Reads as of the moment it was taken. Close it: until then RocksDB keeps what it can see. */
export class Snapshot extends Reader {
  /** Another family at the same moment. Closing either closes both. */
  columnFamily(name: string): Snapshot {
    return new Snapshot(native().family(this.handle, name), this.session);
  }

  /** May be repeated. Iterators that are already open go on. */
  close(): void {
    native().closeSnapshot(this.handle);
  }
}

/** One key space of a database. */
export class ColumnFamily extends Reader {
  /** @internal */
  protected readonly durability: Durability;

  /** @internal */
  constructor(handle: View, session: Session, durability: Durability) {
    super(handle, session);
    this.durability = durability;
  }

  put(key: Bytes, value: Bytes): void {
    this.apply(Operation.put, key, toValue(value));
  }

  /** Combines `operand` with the key's value, without reading it. Needs `mergeOperator`. */
  merge(key: Bytes, operand: Bytes | bigint): void {
    this.apply(Operation.merge, key, toOperand(operand));
  }

  delete(key: Bytes): void {
    this.apply(Operation.delete, key);
  }

  /** A cheaper delete, only for a key that was put once and never overwritten or merged. */
  singleDelete(key: Bytes): void {
    this.apply(Operation.singleDelete, key);
  }

  /** Deletes from `gte` up to, but without, `lt`, in one write however many keys that is. */
  deleteRange(gte: Bytes, lt: Bytes): void {
    this.apply(Operation.deleteRange, gte, toKey(lt));
  }

  /** Applies the whole batch or none of it. */
  write(batch: WriteBatch, options?: WriteOptions): void {
    native().write(this.handle, this.durabilityOf(options), packedOf(batch), false);
  }

  /**
   * `write`, off the event loop. The batch can be changed as soon as this returns. Writes that are
   * in flight together are applied in any order.
   */
  async writeAsync(batch: WriteBatch, options?: WriteOptions): Promise<void> {
    await native().write(this.handle, this.durabilityOf(options), packedOf(batch), true);
  }

  snapshot(): Snapshot {
    return new Snapshot(native().snapshot(this.handle), this.session);
  }

  /** Rewrites the files that hold these keys, by default all, to drop what was deleted or replaced. */
  async compactRange(range: ByteRange = {}): Promise<void> {
    aKeyRange(range, 'range');
    await native().compactRange(this.handle, ...toInterval(range));
  }

  /**
   * One of RocksDB's properties, such as `rocksdb.estimate-num-keys` or `rocksdb.stats`: a number
   * if it is a whole number, or else text. Undefined if there is no such property.
   */
  property(name: string): number | string | undefined {
    const text = native().property(this.handle, name);
    return text !== undefined && /^\d+$/.test(text) ? Number(text) : text;
  }

  private apply(operation: number, key: Bytes, value?: Uint8Array): void {
    native().apply(this.handle, this.durability, operation, toKey(key), value);
  }

  private durabilityOf(options: WriteOptions | undefined): Durability {
    if (options === undefined) return this.durability;
    writeOptions(options, 'options');
    const { wal, sync } = options;
    if (wal === false && sync) refuseOption('options.sync', 'needs the log, but wal is false');
    if (wal === false) return 0;
    if (sync ?? this.durability === 2) return 2;
    return wal === true || this.durability > 0 ? 1 : 0;
  }
}

function packedOf(batch: unknown): Buffer {
  if (batch instanceof WriteBatch) return batch.packed();
  throw new StreambedError('INVALID_ARGUMENT', 'The batch must be a WriteBatch');
}
