// Reads and writes JSON, with shortcuts for what streams mostly hold: small records of one shape.
// For those JSON.parse and JSON.stringify spend most of their time on setting up and making strings.
import type { ByteWriter } from '../../support/bytes';
import type { Site } from '../codec';
import { readText } from '../utf8';
import { parseExactly } from './exact-reader';
import { stringifyExactly } from './exact-writer';
import { writePlain } from './plain-writer';
import { type Shape, shapeOf } from './shape';
import { readShaped } from './shaped-reader';

const MOST_BYTES = 1024;
const MOST_CREDIT = 32;
const MISS_COST = 4;
const FIRST_REST = 16;
const LONGEST_REST = 2 ** 16;

/** Rests a shortcut that misses too often to pay, for ever longer. */
class Shortcut {
  private credit = 0;
  private rest = 0;
  private nextRest = FIRST_REST;

  isOpen(): boolean {
    return this.rest === 0 || --this.rest === 0;
  }

  hit(): void {
    if (this.credit < MOST_CREDIT && ++this.credit === MOST_CREDIT) this.nextRest = FIRST_REST;
  }

  /** Returns whether it now rests. */
  miss(): boolean {
    if ((this.credit -= MISS_COST) >= 0) return false;
    this.credit = 0;
    this.rest = this.nextRest;
    this.nextRest = Math.min(this.nextRest * 2, LONGEST_REST);
    return true;
  }
}

/** For the keys or values of one topic or store. */
export class Json {
  private shape: Shape | undefined = undefined;
  private isShapeStale = false;
  private readonly reading = new Shortcut();
  private readonly writing = new Shortcut();

  constructor(private readonly site: Site) {}

  parse(bytes: Buffer, view: DataView, start: number, end: number): unknown {
    const { reading } = this;
    if (end - start > MOST_BYTES || !reading.isOpen()) return this.parseAny(bytes, start, end);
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
  write(writer: ByteWriter, value: unknown): void {
    const { writing } = this;
    if (typeof value === 'object' && value !== null && writing.isOpen()) {
      if (writePlain(writer, value, MOST_BYTES)) {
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
