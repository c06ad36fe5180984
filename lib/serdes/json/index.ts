// JSON.parse and JSON.stringify, with shortcuts for what streams mostly hold: small records of one
// shape. For those the built-ins spend most of their time on setting up and on making strings.
import type { ByteWriter } from '../../support/bytes';
import { readText } from '../utf8';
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

  parse(bytes: Buffer, view: DataView, start: number, end: number): unknown {
    const { reading } = this;
    if (end - start > MOST_BYTES || !reading.isOpen())
      return JSON.parse(readText(bytes, start, end));
    if (!this.isShapeStale) {
      const value = readShaped(this.shape, bytes, view, start, end);
      if (value !== undefined) {
        reading.hit();
        return value;
      }
    }
    const value: unknown = JSON.parse(readText(bytes, start, end));
    if (this.isShapeStale) this.shape = shapeOf(value);
    this.isShapeStale = !this.isShapeStale && reading.miss();
    return value;
  }

  /** Returns false, having written nothing, for a value that has no JSON or whose JSON is null. */
  write(writer: ByteWriter, value: unknown): boolean {
    const { writing } = this;
    if (typeof value === 'object' && value !== null && writing.isOpen()) {
      if (writePlain(writer, value, MOST_BYTES)) {
        writing.hit();
        return true;
      }
      writing.miss();
    }
    const text: unknown = JSON.stringify(value);
    if (typeof text !== 'string' || text === 'null') return false;
    writer.writeUtf8(text);
    return true;
  }
}
