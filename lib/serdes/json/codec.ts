// The codec of Serdes.json(). It has fast paths for what streams mostly hold, small records of one
// shape, for which JSON.parse and JSON.stringify spend most of their time on setup and on strings.
import type { ByteWriter } from '../../support/bytes';
import { messageOf, quote } from '../../support/errors';
import { type Site, USE_WRITERS_SERDE, failRead, failWrite } from '../codec';
import type { Codec } from '../serde';
import { UnfitPart } from '../unfit';
import { readText } from '../utf8';
import { parseExactly } from './exact-reader';
import { stringifyExactly } from './exact-writer';
import { writePlain } from './plain-writer';
import { type Shape, shapeOf } from './shape';
import { readShaped } from './shaped-reader';

const MAX_BYTES = 1024;
const MAX_CREDIT = 32;
const MISS_COST = 4;
const FIRST_PAUSE = 16;
const LONGEST_PAUSE = 2 ** 16;

/**
 * Turns a fast path off for a number of records when it misses too often to pay. Hits earn credit
 * and misses spend it. Each pause is twice as long as the last, until the credit is full again.
 */
class FastPath {
  private credit = 0;
  private pause = 0;
  private nextPause = FIRST_PAUSE;

  isOpen(): boolean {
    return this.pause === 0 || --this.pause === 0;
  }

  hit(): void {
    if (this.credit < MAX_CREDIT && ++this.credit === MAX_CREDIT) this.nextPause = FIRST_PAUSE;
  }

  /** Returns whether a pause has begun. */
  miss(): boolean {
    if ((this.credit -= MISS_COST) >= 0) return false;
    this.credit = 0;
    this.pause = this.nextPause;
    this.nextPause = Math.min(this.nextPause * 2, LONGEST_PAUSE);
    return true;
  }
}

function refuseText(site: Site, cause: unknown): never {
  if (!(cause instanceof UnfitPart))
    failRead(site, `it is not JSON. ${USE_WRITERS_SERDE}`, { cause });
  failRead(
    site,
    `its JSON has ${cause.describe()}. Fix the producer, or read the text with Serdes.string ` +
      'and parse it yourself',
  );
}

function refuseValue(site: Site, cause: unknown): never {
  if (!(cause instanceof UnfitPart)) {
    const problem = `writing it as JSON threw ${quote(messageOf(cause))}`;
    failWrite(site, problem, 'Convert it to plain data, or pass another serde', { cause });
  }
  const expected = site.isInternal ? 'what it can read back equal' : 'what JSON can hold';
  failWrite(
    site,
    `Serdes.json() takes ${expected}, but got ${cause.describe()}`,
    `Convert it to plain data, or pass { ${site.isKey ? 'key' : 'value'}: Serdes.structured() }, ` +
      'which also holds Map, Set, Date, bigint, Buffer and non-finite numbers',
  );
}

export class JsonCodec implements Codec<unknown> {
  private shape: Shape | undefined = undefined;
  private isShapeStale = false;
  private readonly reading = new FastPath();
  private readonly writing = new FastPath();

  constructor(private readonly site: Site) {}

  read(bytes: Buffer, view: DataView, start: number, end: number): unknown {
    try {
      return this.parse(bytes, view, start, end);
    } catch (cause) {
      refuseText(this.site, cause);
    }
  }

  write(writer: ByteWriter, value: unknown): boolean {
    try {
      this.stringify(writer, value);
      return true;
    } catch (cause) {
      refuseValue(this.site, cause);
    }
  }

  private parse(bytes: Buffer, view: DataView, start: number, end: number): unknown {
    const { reading } = this;
    if (end - start > MAX_BYTES || !reading.isOpen()) return this.parseAny(bytes, start, end);
    if (!this.isShapeStale) {
      const value = readShaped(this.shape, bytes, view, start, end, this.site.isKey);
      if (value !== undefined) {
        reading.hit();
        return value;
      }
    }
    const value = this.parseAny(bytes, start, end);
    if (this.isShapeStale) this.shape = shapeOf(value);
    this.isShapeStale = !this.isShapeStale && reading.miss();
    return value;
  }

  /** If it throws, it has written nothing. */
  private stringify(writer: ByteWriter, value: unknown): void {
    const { writing } = this;
    if (typeof value === 'object' && value !== null && writing.isOpen()) {
      if (writePlain(writer, value, MAX_BYTES)) {
        writing.hit();
        return;
      }
      writing.miss();
    }
    writer.writeUtf8(stringifyExactly(value, this.site));
  }

  private parseAny(bytes: Buffer, start: number, end: number): unknown {
    const text = readText(bytes, start, end);
    if (text === undefined) throw new SyntaxError('The bytes are not UTF-8');
    return parseExactly(text, this.site.isKey);
  }
}
