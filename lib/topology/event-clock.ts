// Event time as an operator sees it. docs/time.md explains watermarks for users, and
// lib/runtime/time computes them.
import type { RecordCursor } from '../log/batch';

/** A timestamp that is further ahead of the wall clock is reported, and no later result inherits it. */
export const FAR_AHEAD_MS = 60_000;

/**
 * A timestamp that is further ahead than this never moves time. It is the default of a broker's
 * `log.message.timestamp.after.max.ms`, and no clock that merely drifts is so far off.
 */
export const MAX_CLOCK_SKEW_MS = 3_600_000;

/** Tells which timestamps are from the future. */
export interface FutureCheck {
  /** No timestamp counts as ahead, as with `trustFutureTimestamps` and in the test driver. */
  readonly trustsFuture: boolean;
  /** Whether the timestamp is more than `byMs` ahead. One from the past costs one comparison. */
  isAhead(timestamp: number, byMs: number): boolean;
}

/** Declares that a node closes, expires or drops by event time. Nodes that give one name share a clock. */
export interface ClockSpec {
  /** Names the clock's entry in the committed offsets' metadata, so it must not change. */
  readonly name: string;
  /**
   * `node`: the clock goes by the records that the operator observes. `task`: it goes by all input
   * of the task, as Java's stream time does.
   */
  readonly scope: 'node' | 'task';
  /** The operator keeps records until time has passed them, as final results and buffers do. */
  readonly holdsRecords?: boolean | undefined;
  /** Other nodes whose input must have reached a time before the clock does. */
  readonly waitsFor?: readonly string[] | undefined;
}

export interface EventClock {
  /**
   * The time by which the operator closes, expires and drops: `latest`, but no later than the
   * watermark. It is -1 at first, never goes back, and is committed with the input offsets.
   */
  readonly time: number;
  /** The highest timestamp that was observed and is not in the future, or -1. */
  readonly latest: number;
  /** Nothing can reorder the operator's records, so `time` is always `latest`. */
  readonly isOrdered: boolean;
  /** How far an idle timeout may move time without passing a record that is still on its way. */
  readonly idleLimit: number;
  /** Takes note of a record that has reached the operator, and returns `time`. */
  observe(timestamp: number): number;
  /**
   * `hook` runs between records when `time` may have risen without a call of `observe`. It may
   * write to stores and forward.
   */
  onAdvance(hook: (record: RecordCursor) => void): void;
}

/** Is told the timestamps of what a processor forwards, since it may move them into the past. */
export type ForwardObserver = (timestamp: number, causeTimestamp: number) => void;
