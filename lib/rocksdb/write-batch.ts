import { ByteWriter, EMPTY_BYTES } from '../support/bytes';
import { StreambedError } from '../support/errors';
import { checkRoom, toKey, toOperand, toValue, writeField, type Bytes } from './fields';

/**
 * A packed operation is its code in one byte, a key field, and for the first three a value field.
 * `selectFamily` has a family's name as its key, or nothing for the family that is written to.
 * @internal
 */
export const Operation = {
  put: 0,
  merge: 1,
  deleteRange: 2,
  delete: 3,
  singleDelete: 4,
  selectFamily: 5,
} as const;

/** The codes and lengths of one operation, with the one that selects its family. */
const OVERHEAD_BYTES = 14;

/**
 * Changes that are applied all or none, in order. Each method copies its arguments, and takes the
 * name of a column family last; without one, the change goes to whichever `write` is called on.
 * A batch holds up to 1 GiB, and can be written more than once.
 */
export class WriteBatch {
  private readonly writer = new ByteWriter(1024);
  private family: string | undefined;
  private count = 0;

  /** The number of changes. */
  get length(): number {
    return this.count;
  }

  /** About how much memory the changes take. */
  get byteLength(): number {
    return this.writer.length;
  }

  put(key: Bytes, value: Bytes, family?: string): this {
    return this.add(Operation.put, toKey(key), toValue(value), family);
  }

  merge(key: Bytes, operand: Bytes | bigint, family?: string): this {
    return this.add(Operation.merge, toKey(key), toOperand(operand), family);
  }

  delete(key: Bytes, family?: string): this {
    return this.add(Operation.delete, toKey(key), undefined, family);
  }

  /** A cheaper delete, only for a key that was put once and never overwritten or merged. */
  singleDelete(key: Bytes, family?: string): this {
    return this.add(Operation.singleDelete, toKey(key), undefined, family);
  }

  /** Deletes from `gte` up to, but without, `lt`. */
  deleteRange(gte: Bytes, lt: Bytes, family?: string): this {
    return this.add(Operation.deleteRange, toKey(gte), toKey(lt), family);
  }

  /** Empties the batch for reuse. */
  clear(): this {
    this.writer.clear(2 ** 22);
    this.family = undefined;
    this.count = 0;
    return this;
  }

  /** @internal */
  packed(): Buffer {
    return this.writer.written();
  }

  private add(
    operation: number,
    key: Uint8Array,
    value: Uint8Array | undefined,
    family: string | undefined,
  ): this {
    checkRoom(this.writer, OVERHEAD_BYTES + key.length + (value?.length ?? 0));
    if (family !== this.family) this.select(family);
    this.start(operation, key);
    if (value) writeField(this.writer, value);
    this.count++;
    return this;
  }

  private select(family: unknown): void {
    if (family !== undefined && (typeof family !== 'string' || family === '')) {
      throw new StreambedError('INVALID_ARGUMENT', 'A column family must be given by its name');
    }
    this.start(Operation.selectFamily, family === undefined ? EMPTY_BYTES : toKey(family));
    this.family = family;
  }

  private start(operation: number, key: Uint8Array): void {
    const at = this.writer.skip(1);
    this.writer.buffer[at] = operation;
    writeField(this.writer, key);
  }
}
