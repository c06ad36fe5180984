// The time that one operation has, with all of its attempts and the pauses between them.
import { type Clock, MAX_TIMER_MS } from './clock';

const FIRST_PAUSE_MS = 5;
const LONGEST_PAUSE_MS = 250;

export class Deadline {
  private readonly endMs: number;
  private pauseMs = FIRST_PAUSE_MS;

  /** When the signal aborts, a pause rejects with its reason. */
  constructor(
    private readonly clock: Clock,
    readonly timeoutMs: number,
    readonly signal?: AbortSignal,
  ) {
    this.endMs = clock.monotonicMs() + timeoutMs;
  }

  /** Zero once the deadline has passed. */
  get remainingMs(): number {
    return Math.max(0, this.endMs - this.clock.monotonicMs());
  }

  /** A timeout for the next attempt: the time left, as a whole number from 1 to `limitMs`. */
  attemptMs(limitMs = MAX_TIMER_MS): number {
    return Math.max(1, Math.min(limitMs, Math.ceil(this.remainingMs)));
  }

  /** Pauses twice as long as the last time, and returns whether another attempt has time. */
  async backOff(longestPauseMs = LONGEST_PAUSE_MS): Promise<boolean> {
    await this.clock.sleep(this.attemptMs(this.pauseMs), this.signal);
    this.pauseMs = Math.min(this.pauseMs * 2, longestPauseMs);
    return this.remainingMs > 0;
  }
}
