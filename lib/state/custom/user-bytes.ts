// Makes a user's byte store the backend of a store, and checks all that it returns. Each key gets a
// first byte that keeps the rows apart from the checkpoint.
import { isPromise, isUint8Array } from 'node:util/types';
import { ORIGIN, RecordCursor } from '../../log/batch';
import { kindOf } from '../../serdes/codec';
import { StreambedError, messageOf, quote } from '../../support/errors';
import { ignore } from '../../support/waiting';
import { keyOf } from '../native/changelog-keys';
import type { ByteChange, ByteStore, ByteStoreSupplier } from './byte-store';
import type { SortedBytes } from './sorted-bytes';

const CHECKPOINT = 0;
const ROWS = 1;
/** Marks a record of `changesFor` that deletes a range. See native/store/user_backend.h. */
const RANGE_ORIGIN = 1;

const rowKey = (key: Uint8Array): Buffer => Buffer.concat([Buffer.of(ROWS), key]);

export class UserBytes implements SortedBytes {
  private readonly store: ByteStore;
  private readonly label: string;
  private closing: Promise<void> | undefined;

  constructor(open: ByteStoreSupplier, store: string, partition: number) {
    this.label = `The byteStore of ${quote(store)}, partition ${partition},`;
    const opened: unknown = this.callSync('open', () => open({ store, partition }));
    for (const method of ['get', 'range', 'write']) {
      if (typeof (opened as Record<string, unknown> | undefined)?.[method] !== 'function')
        this.refuse(`has no method ${method}(). Return an object with get, range and write`);
    }
    this.store = opened as ByteStore;
  }

  checkpoint(): Buffer | undefined {
    const stored = this.read(Buffer.of(CHECKPOINT));
    return stored && Buffer.from(stored);
  }

  get(key: Buffer): Uint8Array | undefined {
    return this.read(rowKey(key));
  }

  /** A row out of place could make a scan wrong or endless, so each is checked. */
  *range(range: Parameters<SortedBytes['range']>[0]): Generator<[Uint8Array, Uint8Array], void> {
    const { reverse } = range;
    const gte = rowKey(range.gte);
    const lt = range.lt ? rowKey(range.lt) : Buffer.of(ROWS + 1);
    const rows = this.callSync('range', () => this.store.range({ gte, lt, reverse }));
    let previous: Buffer | undefined;
    try {
      for (const [key, value] of rows) {
        const own = Buffer.from(this.checkedBytes('range', key));
        const isNext = !previous || own.compare(previous) === (reverse ? -1 : 1);
        if (!isNext || own.compare(gte) < 0 || own.compare(lt) >= 0)
          this.refuse('gave a key out of order or out of bounds from range()');
        previous = own;
        yield [own.subarray(1), this.checkedBytes('range', value)];
      }
    } catch (error) {
      throw error instanceof StreambedError ? error : this.failure('range', error);
    }
  }

  /** `changes` come from `NativeStore.changesFor`. */
  write(changes: Buffer, checkpoint: string): Promise<void> | undefined {
    const list: ByteChange[] = [];
    for (const row = new RecordCursor().load(changes); row.next();) {
      const key = rowKey(keyOf(row));
      const value = changes.subarray(row.valueStart, row.headersStart);
      if (row.valueLength < 0) list.push({ type: 'delete', key });
      else if (row.field(ORIGIN) === RANGE_ORIGIN)
        list.push({ type: 'deleteRange', gte: key, lt: rowKey(value) });
      else list.push({ type: 'put', key, value: Buffer.from(value) });
    }
    list.push({ type: 'put', key: Buffer.of(CHECKPOINT), value: Buffer.from(checkpoint) });
    return this.callAsync('write', () => this.store.write(list));
  }

  /** For the test driver. */
  writeSync(changes: Buffer, checkpoint: string): void {
    this.refusePromise(this.write(changes, checkpoint), 'write() in the test driver');
  }

  clear(): Promise<void> | undefined {
    const all = { gte: Buffer.of(CHECKPOINT), lt: Buffer.of(ROWS + 1) };
    return this.callAsync('write', () => this.store.write([{ type: 'deleteRange', ...all }]));
  }

  /** Calling it again is harmless. */
  async close(): Promise<void> {
    await (this.closing ??= Promise.resolve().then(() =>
      this.callAsync('close', () => this.store.close?.()),
    ));
  }

  private read(key: Buffer): Uint8Array | undefined {
    const value = this.callSync('get', () => this.store.get(key));
    return value === undefined ? value : this.checkedBytes('get', value);
  }

  private checkedBytes(method: string, given: unknown): Uint8Array {
    if (isUint8Array(given)) return given;
    return this.refuse(`gave ${kindOf(given)} from ${method}(), in place of a Uint8Array`);
  }

  private call<T>(method: string, body: () => T): T {
    try {
      return body();
    } catch (cause) {
      throw this.failure(method, cause);
    }
  }

  private callSync<T>(method: string, body: () => T): T {
    const result = this.call(method, body);
    this.refusePromise(result, `${method}()`);
    return result;
  }

  private callAsync(method: string, body: () => unknown): Promise<void> | undefined {
    const result = this.call(method, body) as Partial<PromiseLike<unknown>> | undefined;
    if (typeof result?.then !== 'function') return undefined;
    return Promise.resolve(result).then(ignore, (cause: unknown) => {
      throw this.failure(method, cause);
    });
  }

  private refusePromise(result: unknown, what: string): void {
    if (!isPromise(result)) return;
    result.catch(ignore);
    this.refuse(`returned a promise from ${what}. Make that synchronous`);
  }

  private refuse(problem: string): never {
    throw new StreambedError('IO_ERROR', `${this.label} ${problem}`);
  }

  private failure(method: string, cause: unknown): StreambedError {
    const message = `${this.label} failed in ${method}(): ${quote(messageOf(cause))}`;
    return new StreambedError('IO_ERROR', message, { cause });
  }
}
