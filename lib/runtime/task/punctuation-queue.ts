// The punctuation schedules of one kind of time. The queue is a plain binary heap, like Java's, so
// that schedules that are due at the same time run in Java's order.
import { StreambedError } from '../../support/errors';
import type { Cancellable } from '../../topology/task-services';

const MOST_CANCELLED = 64;
const MOST_ADDED_IN_A_RUN = 100_000;

interface Entry {
  dueAt: number;
  readonly intervalMs: number;
  /** Undefined once cancelled. */
  run: ((time: number) => void) | undefined;
}

export class PunctuationQueue {
  /** Nothing is due before this. */
  dueAt = Infinity;
  private heap: Entry[] = [];
  private cancelled = 0;
  /** The time of the `run` that is under way, and how many schedules were added and due in it. */
  private runningAt = -Infinity;
  private addedInRun = 0;

  add(dueAt: number, intervalMs: number, run: (time: number) => void): Cancellable {
    if (dueAt <= this.runningAt && ++this.addedInRun > MOST_ADDED_IN_A_RUN) {
      throw new StreambedError(
        'INVALID_STATE',
        `Punctuators have called schedule() ${MOST_ADDED_IN_A_RUN} times with no record between. A new ` +
          'stream-time schedule is due at once, so keep one schedule, and return early from its punctuator',
      );
    }
    const entry: Entry = { dueAt, intervalMs, run };
    if (this.cancelled > Math.max(MOST_CANCELLED, this.heap.length / 2)) {
      this.heap = this.heap.filter((kept) => kept.run).sort((a, b) => a.dueAt - b.dueAt);
      this.cancelled = 0;
    }
    this.push(entry);
    return {
      cancel: () => {
        if (entry.run) this.cancelled++;
        entry.run = undefined;
      },
    };
  }

  /** Runs each schedule that is due, once, however many intervals it has missed. */
  run(time: number): void {
    this.runningAt = time;
    this.addedInRun = 0;
    while (this.dueAt <= time) {
      const entry = this.pop();
      entry.run?.(time);
      if (entry.run) {
        entry.dueAt = time - ((time - entry.dueAt) % entry.intervalMs) + entry.intervalMs;
        this.push(entry);
      } else {
        this.cancelled--;
      }
    }
    this.runningAt = -Infinity;
  }

  private push(entry: Entry): void {
    const { heap } = this;
    let at = heap.length;
    for (let up = (at - 1) >> 1; at > 0 && heap[up]!.dueAt > entry.dueAt; up = (at - 1) >> 1) {
      heap[at] = heap[up]!;
      at = up;
    }
    heap[at] = entry;
    this.dueAt = heap[0]!.dueAt;
  }

  private pop(): Entry {
    const { heap } = this;
    const first = heap[0]!;
    const last = heap.pop()!;
    let at = 0;
    for (let down = 1; down < heap.length; down = 2 * at + 1) {
      if ((heap[down + 1]?.dueAt ?? Infinity) < heap[down]!.dueAt) down++;
      if (last.dueAt <= heap[down]!.dueAt) break;
      heap[at] = heap[down]!;
      at = down;
    }
    if (heap.length > 0) heap[at] = last;
    this.dueAt = heap[0]?.dueAt ?? Infinity;
    return first;
  }
}
