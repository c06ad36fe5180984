// Keeps the generated code for one topic's keys or values up to date with their shape.
import type { Site } from '../codec';
import { COPIER, type Copy, copyScalar } from './copier';
import { generate } from './generator';
import { READER, type Read } from './reader';
import { readScalar } from './scanner';
import { ShapeLearner } from './shape';
import { WRITER, type Write, writeScalar } from './writer';

/** New code takes a while to get fast, so each version waits for more misses than the one before. */
const FIRST_WAIT = 32;
const LONGEST_WAIT = 2 ** 16;
const LONGEST_SAMPLE_GAP = 4096;
const MAX_SHARED = 512;

/** The codecs of all tasks of a topic share its code. The oldest entry gives way to a new one. */
export const shared = new Map<string, Shortcuts>();

export class Shortcuts {
  read: Read = readScalar;
  write: Write = writeScalar;
  copy: Copy = copyScalar;
  private learner = new ShapeLearner();
  private version = 0;
  private misses = 0;
  private wait = FIRST_WAIT;
  private sampleGap = 1;
  private untilSample = 1;

  static of({ topic, isKey }: Site): Shortcuts {
    const id = `${isKey ? 'key' : 'value'} ${topic}`;
    let shortcuts = shared.get(id);
    if (!shortcuts) {
      if (shared.size === MAX_SHARED) shared.delete(shared.keys().next().value!);
      shared.set(id, (shortcuts = new Shortcuts()));
    }
    return shortcuts;
  }

  /** Takes a value that the code gave up on. Returns whether newer code is on its way. */
  learn(value: unknown): boolean {
    this.learner.learn(value);
    const isOutdated = this.learner.version !== this.version;
    if ((!isOutdated && !this.learner.isFull) || ++this.misses < this.wait) return isOutdated;
    this.misses = 0;
    this.wait = Math.min(this.wait * 2, LONGEST_WAIT);
    if (isOutdated) this.regenerate();
    else this.forget();
    return isOutdated;
  }

  /** Takes a value that the code has handled. A sample of those shows which objects are maps. */
  sample(value: unknown): void {
    if (--this.untilSample > 0) return;
    this.untilSample = this.sampleGap = Math.min(this.sampleGap + 1, LONGEST_SAMPLE_GAP);
    const { version } = this.learner;
    this.learner.learn(value);
    if (this.learner.version !== version) this.regenerate();
  }

  /** Each function is generated at its first call, since most topics need only one of them. */
  private regenerate(): void {
    const { root } = this.learner;
    this.version = this.learner.version;
    this.read = (...args) =>
      (this.read = (generate(READER, root) as Read | undefined) ?? readScalar)(...args);
    this.write = (...args) =>
      (this.write = (generate(WRITER, root) as Write | undefined) ?? writeScalar)(...args);
    this.copy = (...args) =>
      (this.copy = (generate(COPIER, root) as Copy | undefined) ?? copyScalar)(...args);
  }

  /** Makes room for the values of today, when those of the past have filled the shapes. */
  private forget(): void {
    this.learner = new ShapeLearner();
    this.version = 0;
  }
}
