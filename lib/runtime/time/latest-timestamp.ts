// Keeps a record with a future timestamp from advancing event time for all other records.
import type { Clock } from '../../support/clock';
import { MAX_CLOCK_SKEW_MS, type FutureCheck } from '../../topology/event-clock';
import type { CommittedNumber } from '../../topology/task-services';

/** Compares timestamps with the wall clock, which it rereads only for one past its last reading. */
export class WallClockCheck implements FutureCheck {
  private nowMs: number;

  /** With `trustsFuture`, every timestamp counts as reached. */
  constructor(
    readonly trustsFuture: boolean,
    private readonly clock: Clock,
  ) {
    this.nowMs = trustsFuture ? Infinity : -1;
  }

  isAhead(timestamp: number, byMs: number): boolean {
    return timestamp - byMs > this.nowMs && this.leadOf(timestamp) > byMs;
  }

  /** How far the timestamp is ahead of the wall clock, or 0. */
  leadOf(timestamp: number): number {
    if (timestamp <= this.nowMs) return 0;
    this.nowMs = this.clock.wallMs();
    return Math.max(0, timestamp - this.nowMs);
  }
}

/**
 * The highest timestamp that the wall clock has reached. One that is a little ahead counts as soon
 * as the clock gets there, so that time still moves behind a producer whose clock is fast.
 */
export class LatestTimestamp {
  /** The wall-clock time at which `catchUp` will raise the value. */
  dueAtMs = Infinity;
  private furthestAhead = -1;

  constructor(
    readonly saved: CommittedNumber,
    private readonly futureCheck: WallClockCheck,
  ) {}

  /** Returns how far the timestamp is ahead of the wall clock, or 0. */
  observe(timestamp: number): number {
    if (timestamp <= this.saved.value) return 0;
    const leadMs = this.futureCheck.leadOf(timestamp);
    if (leadMs === 0) {
      this.saved.value = timestamp;
    } else if (leadMs <= MAX_CLOCK_SKEW_MS) {
      this.dueAtMs = Math.min(this.dueAtMs, timestamp);
      this.furthestAhead = Math.max(this.furthestAhead, timestamp);
    }
    return leadMs;
  }

  /** Counts the timestamps that the wall clock has reached since they were observed. */
  catchUp(): void {
    while (this.dueAtMs !== Infinity && this.futureCheck.leadOf(this.dueAtMs) === 0) {
      this.saved.value = Math.max(this.saved.value, this.dueAtMs);
      this.dueAtMs = this.furthestAhead > this.dueAtMs ? this.furthestAhead : Infinity;
    }
  }
}
