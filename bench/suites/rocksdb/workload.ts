// The data and the terms that every contender gets. native/rocksdb_loops.cc mirrors the constants.
import { createCipheriv } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';

const KEY_BYTES = 16;
export const VALUE_BYTES = 100;
const RECORD_BYTES = KEY_BYTES + VALUE_BYTES;
export const BATCH_RECORDS = 1000;
/** The size of libuv's pool. The C++ loops use as many threads. */
export const BATCHES_IN_FLIGHT = 4;
export const MEMORY_BUDGET_BYTES = 512 * 2 ** 20;
/** What that budget gives Streambed's block cache. */
export const CACHE_BYTES = 307 * 2 ** 20;
export const WRITE_BUFFER_BYTES = 32 * 2 ** 20;

/** A machine's speed drifts, so the contenders take this many turns at each operation. */
const TURNS = 10;

export type Operation =
  'batch-write' | 'compact' | 'scan' | 'get' | 'multi-get' | 'read-modify-write' | 'put';

/** A contender runs the operation on the records in the file, and answers with their checksum. */
export interface Step {
  readonly operation: Operation;
  readonly file: string;
  /** How many records the figures count. An untimed step has none. */
  readonly timedRecords?: number;
  readonly checksum: number;
}

/** What an entry that was read adds to a checksum, in 32-bit arithmetic. */
export function mark(key: Buffer, value: Buffer): number {
  return Math.imul(key.readInt32LE(KEY_BYTES - 4), value.readInt32LE(0) + value.length);
}

/** A scan's checksum also depends on the order. */
export function chain(checksum: number, key: Buffer, value: Buffer): number {
  return (Math.imul(checksum, 31) + mark(key, value)) | 0;
}

export function modify(value: Buffer): Buffer {
  value.writeInt32LE((value.readInt32LE(0) + 1) | 0, 0);
  return value;
}

/** What `subarray` constructs, but cheaper, so that the loops time the bindings. */
const View = (Buffer as unknown as Record<symbol, unknown>)[Symbol.species] as new (
  ...args: [memory: ArrayBufferLike, offset: number, length: number]
) => Buffer;

/** Records laid end to end. */
export class Records {
  readonly count: number;
  private readonly memory: ArrayBufferLike;
  private readonly start: number;

  constructor(readonly bytes: Buffer) {
    this.count = bytes.length / RECORD_BYTES;
    this.memory = bytes.buffer;
    this.start = bytes.byteOffset;
  }

  key(index: number): Buffer {
    return new View(this.memory, this.start + index * RECORD_BYTES, KEY_BYTES);
  }

  value(index: number): Buffer {
    return new View(this.memory, this.start + index * RECORD_BYTES + KEY_BYTES, VALUE_BYTES);
  }

  keys(): Buffer[] {
    const keys = [];
    for (let index = 0; index < this.count; index++) keys.push(this.key(index));
    return keys;
  }

  *batches(): IterableIterator<Records> {
    const size = BATCH_RECORDS * RECORD_BYTES;
    for (let at = 0; at < this.bytes.length; at += size) {
      yield new Records(this.bytes.subarray(at, at + size));
    }
  }
}

/**
 * Writes the steps' files. As in RocksDB's db_bench, keys are zero-padded numbers and values
 * compress to half. All keys are loaded in random order, and each later step has its own share.
 */
export function prepareSteps(directory: string, sampleRecords: number): Step[] {
  const count = 10 * sampleRecords;
  const cipher = createCipheriv('aes-128-ctr', Buffer.alloc(16), Buffer.alloc(16));
  const noise = (bytes: number) => cipher.update(Buffer.alloc(bytes));
  const model = new Records(Buffer.alloc(count * RECORD_BYTES));
  const all = Uint32Array.from({ length: count }, (_, index) => index);

  const shuffled = (): Uint32Array => {
    const [order, draws] = [all.slice(), noise(4 * count)];
    for (let last = count - 1; last > 0; last--) {
      const other = draws.readUInt32LE(4 * last) % (last + 1);
      [order[last], order[other]] = [order[other]!, order[last]!];
    }
    return order;
  };
  const giveNewValues = (indexes: Uint32Array): void => {
    const half = VALUE_BYTES / 2;
    const halves = noise(indexes.length * half);
    indexes.forEach((index, at) => {
      model.value(index).fill(halves.subarray(at * half, (at + 1) * half));
    });
  };
  const steps: Step[] = [];
  const add = (operation: Operation, indexes: Uint32Array, checksum: number, timed?: number) => {
    const file = path.join(directory, `step-${steps.length}`);
    const bytes = Buffer.alloc(indexes.length * RECORD_BYTES);
    indexes.forEach((index, at) => {
      model.bytes.copy(bytes, at * RECORD_BYTES, index * RECORD_BYTES, (index + 1) * RECORD_BYTES);
    });
    fs.writeFileSync(file, bytes);
    steps.push({ operation, file, checksum, timedRecords: timed });
  };
  const sumOf = (indexes: Uint32Array): number =>
    indexes.reduce((sum, index) => (sum + mark(model.key(index), model.value(index))) | 0, 0);

  const addTurns = (
    operation: Operation,
    indexes: Uint32Array,
    checksumOf = (_: Uint32Array) => 0,
  ) => {
    const size = Math.ceil(indexes.length / TURNS);
    for (let first = 0; first < indexes.length; first += size) {
      const some = indexes.subarray(first, first + size);
      add(operation, some, checksumOf(some), some.length);
    }
  };

  for (const index of all) model.key(index).write(String(index).padStart(KEY_BYTES, '0'));
  giveNewValues(all);
  const none = new Uint32Array();
  addTurns('batch-write', shuffled());
  add('compact', none, 0);
  const inOrder = all.reduce((sum, index) => chain(sum, model.key(index), model.value(index)), 0);
  add('scan', none, inOrder, count);

  const order = shuffled();
  const tenths = (from: number, to: number) =>
    order.subarray(from * sampleRecords, to * sampleRecords);
  addTurns('get', tenths(4, 7), sumOf);
  addTurns('multi-get', tenths(7, 10), sumOf);
  addTurns('read-modify-write', tenths(0, 2));
  for (const index of tenths(0, 2)) modify(model.value(index));
  giveNewValues(tenths(2, 4));
  addTurns('put', tenths(2, 4));
  add('multi-get', tenths(0, 4), sumOf(tenths(0, 4)));
  return steps;
}
