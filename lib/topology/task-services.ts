// What a task does for its operators besides handing them records: time, timers, saved numbers,
// and work that no input record starts. Every callback runs in the processing loop, between records.
import type { RecordCursor } from '../log/batch';
import type { Clock } from '../support/clock';
import type { EventClock, ForwardObserver, FutureCheck } from './event-clock';

/** A whole number that is committed with the input offsets. It is -1 at first. */
export interface CommittedNumber {
  value: number;
}

/** When a punctuator runs. */
export interface ScheduleOptions {
  readonly intervalMs: number;
  /** `stream-time` follows the timestamps of the task's input, and stands still without input. */
  readonly type: 'stream-time' | 'wall-clock';
}

/** A punctuator's schedule. */
export interface Cancellable {
  /** The punctuator is not called again. */
  cancel(): void;
}

/** What a record came too late for. */
export interface Lateness {
  readonly store: string;
  /** The time that the store's operator had reached. */
  readonly time: number;
  /** What that means for the record, and the remedy, as the end of a sentence. */
  readonly consequence: string;
}

/** Stands for one piece of a backlog. */
export interface Ticket {
  open: number;
}

/** Work that outlasts the commit of its input, which `app.drain()` waits for. */
export interface Backlog {
  add(): Ticket;
  remove(ticket: Ticket): void;
}

/**
 * A hook's `record` has no topic, offset or headers, and the wall clock's time. It may be given
 * another timestamp, and be used to write to stores and to forward.
 */
export interface TaskServices {
  /** As `0_3`. */
  readonly id: string;
  readonly partition: number;
  /** The same object for all tasks of one app or test driver. */
  readonly instance: object;
  /** Wall-clock time and timers. The test driver controls its wall-clock time. */
  readonly runtimeClock: Clock;
  readonly futureCheck: FutureCheck;
  /** The clock that a node has declared under this name, or that of the store with this name. */
  clock(name: string): EventClock;
  /**
   * For the operator that is being made: keeps the watermark below it from passing the records that
   * it has yet to forward. `earliest` gives a lower bound of their timestamps, or Infinity. Returns
   * false if nothing below the operator goes by time, in which case `earliest` is never called.
   */
  holdWatermark(earliest: () => number): boolean;
  /** For a processor that is being made. Undefined if nothing below it goes by time. */
  observeForwards(): ForwardObserver | undefined;
  /**
   * Counts a late record and asks the `late` error handler, which may throw. `dropped` is the number
   * of windows or stores that the record was left out of, which is 0 in a join.
   */
  handleLate(record: RecordCursor, lateness: Lateness, dropped: number): void;
  /** Under exactly this name, as Java's emit-final keeps it. Ask for it when the operator is made. */
  committedEntry(name: string): CommittedNumber;
  /** An operator's own time, under a short name that is made from `owner`, such as a store's name. */
  committedNumber(owner: string): CommittedNumber;

  /** Runs once all handlers exist, parents first. To forward from here, use `resume`. */
  onInit(hook: (record: RecordCursor) => void): void;
  /** Runs when the task stops, even before `onInit`. What it writes is dropped. */
  onStop(hook: () => void): void;
  /**
   * Runs in each commit just before that store's cache is flushed. It does a bounded piece and
   * returns whether it did anything; the commit goes on once no hook and no cache has work.
   */
  beforeCommit(store: string, hook: (record: RecordCursor) => boolean): void;
  /**
   * Runs once the inputs are at their end and no record has come for `afterMs` of wall clock. If it
   * returns true it runs again after as long, and otherwise only in the next quiet spell. It waits
   * for the backlogs of the operators before its own, and for caches to be flushed.
   */
  onIdle(afterMs: number, hook: (record: RecordCursor, quietMs: number) => boolean): void;
  /**
   * As Java's punctuation. The record's timestamp is the current time of that type, and stream time
   * is that of the named clock.
   */
  schedule(
    options: ScheduleOptions,
    callback: (record: RecordCursor) => void,
    clock: string,
  ): Cancellable;
  /**
   * Calls `step` until it returns false, with a copy of `record`, after the steps that were queued
   * earlier and before the next input record. Each call does a bounded piece. Commits fall between
   * the calls, unless `holdsCommits`: then they overtake the other kind, and a commit runs them
   * first, sending their output as it goes.
   */
  resume(
    record: RecordCursor,
    step: (record: RecordCursor) => boolean,
    options?: { readonly holdsCommits?: boolean },
  ): void;
  /**
   * For work that becomes ready outside the loop. After a call of the returned function, the loop
   * calls `step` until it returns false because there was nothing to do.
   */
  whenReady(step: () => boolean): () => void;
  /** Stops input and timers until the returned function is called, once. */
  holdInput(): () => void;
  backlog(): Backlog;
  requestCommit(): void;
  /** Asks the processing error handler: returns if the record is skipped, and throws otherwise. */
  handleError(error: unknown, record: RecordCursor): void;
  /** The topic that a store's serdes are told. */
  serdeTopicOf(store: string): string;
  /** A cursor's `origin` for this input topic, or -1. */
  originOf(topic: string): number;
}
