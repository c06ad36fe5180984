// Ranges of keys, and the iterator that reads one from the addon a page at a time.
import { EMPTY_BYTES } from '../support/bytes';
import { StreambedError } from '../support/errors';
import { aBoolean, anInteger, optional, shape, type Rule } from '../support/options';
import { FieldReader, toKey, type Bytes } from './fields';
import { native, type Cursor, type View } from './native';

/** Keys sort by their unsigned bytes. A key must satisfy every bound that is given. */
export interface ByteRange {
  gt?: Bytes;
  gte?: Bytes;
  lt?: Bytes;
  lte?: Bytes;
  prefix?: Bytes;
}

export interface RangeOptions extends ByteRange {
  /** From the greatest key down. */
  reverse?: boolean;
  /** The most entries to give. */
  limit?: number;
}

export type Entry = [key: Buffer, value: Buffer];

/**
 * The entries as they were when `range()` was called, for `for…of`, or for `for await…of`, which
 * reads off the event loop. Reaching the end, leaving the loop or `return()` frees it at once.
 */
export interface RangeIterator extends IterableIterator<Entry>, AsyncIterable<Entry> {
  return(): IteratorResult<Entry>;
}

/** Shared by all objects that came from one `open` or `attach`, so that they see it close. */
export interface Session {
  closed: boolean;
}

const NO_ENTRIES = new FieldReader(EMPTY_BYTES);

const aBound: Rule = optional((value, path) => toKey(value, path));
const bounds = { gt: aBound, gte: aBound, lt: aBound, lte: aBound, prefix: aBound };
export const aKeyRange = shape(bounds);
const rangeOptions = shape({
  ...bounds,
  reverse: optional(aBoolean),
  limit: optional(anInteger(0)),
});

/** The least key that is greater than `key`. */
export function keyAfter(key: Uint8Array): Buffer {
  return Buffer.concat([key], key.length + 1);
}

/** The least key past all that have the prefix, if there is one. */
function keyAfterPrefix(prefix: Uint8Array): Uint8Array | undefined {
  const last = prefix.findLastIndex((byte) => byte !== 0xff);
  if (last < 0) return undefined;
  const key = Buffer.from(prefix.subarray(0, last + 1));
  key[last] = key.readUInt8(last) + 1;
  return key;
}

/** The same keys as one half-open interval. */
export function toInterval(range: ByteRange): [gte: Uint8Array, lt: Uint8Array | undefined] {
  const { gt, gte, lt, lte, prefix } = range;
  const lower: Uint8Array[] = [];
  const upper: Uint8Array[] = [];
  if (gte !== undefined) lower.push(toKey(gte));
  if (gt !== undefined) lower.push(keyAfter(toKey(gt)));
  if (lt !== undefined) upper.push(toKey(lt));
  if (lte !== undefined) upper.push(keyAfter(toKey(lte)));
  if (prefix !== undefined) {
    lower.push(toKey(prefix));
    const end = keyAfterPrefix(toKey(prefix));
    if (end) upper.push(end);
  }
  const inOrder = (keys: Uint8Array[]): Uint8Array[] => keys.sort((a, b) => Buffer.compare(a, b));
  return [inOrder(lower).at(-1) ?? EMPTY_BYTES, inOrder(upper)[0]];
}

export class PagedIterator implements RangeIterator {
  private cursor: Cursor | undefined;
  private page = NO_ENTRIES;
  private fetching = false;

  constructor(
    view: View,
    private readonly session: Session,
    options: RangeOptions,
  ) {
    rangeOptions(options, 'range');
    const { reverse = false, limit = Number.MAX_SAFE_INTEGER } = options;
    this.cursor = native().openCursor(view, ...toInterval(options), reverse, limit);
  }

  next(): IteratorResult<Entry> {
    if (this.page.done && this.cursor) {
      try {
        this.accept(this.fetch(this.cursor, false));
      } catch (error) {
        this.return();
        throw error;
      }
    }
    const { page } = this;
    if (page.done) return this.return();
    if (this.session.closed) throw new StreambedError('CLOSED', 'The database is closed');
    return { done: false, value: [page.next(), page.next()] as Entry };
  }

  return(): IteratorResult<Entry> {
    this.page = NO_ENTRIES;
    this.closeCursor();
    return { done: true, value: undefined };
  }

  [Symbol.iterator](): this {
    return this;
  }

  async *[Symbol.asyncIterator](): AsyncIterator<Entry> {
    try {
      for (;;) {
        if (this.page.done && this.cursor) {
          const page = this.fetch(this.cursor, true);
          this.fetching = true;
          this.accept(await page.finally(() => (this.fetching = false)));
        }
        const result = this.next();
        if (result.done) return;
        yield result.value;
      }
    } finally {
      this.return();
    }
  }

  private fetch<A extends boolean>(cursor: Cursor, async: A) {
    if (this.fetching) {
      throw new StreambedError('INVALID_STATE', 'Two loops are reading one iterator at once');
    }
    return native().nextPage(cursor, async);
  }

  private accept(page: Buffer): void {
    if (!this.cursor) return;
    const length = page.length - 1;
    this.page = new FieldReader(page, length);
    if (page[length] === 0) this.closeCursor();
  }

  private closeCursor(): void {
    if (this.cursor) native().closeCursor(this.cursor);
    this.cursor = undefined;
  }
}
