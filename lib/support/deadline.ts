// The time that one operation has, with all of its attempts and the pauses between them.
import type { Clock } from './clock';

const FIRST_PAUSE_MS = 5;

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

  /** Pauses twice as long as the last time, and returns whether another attempt has time. */
  async backOff(longestPauseMs: number): Promise<boolean> {
    await this.clock.sleep(Math.min(this.pauseMs, this.remainingMs), this.signal);
    this.pauseMs = Math.min(this.pauseMs * 2, longestPauseMs);
    return this.remainingMs > 0;
  }
}
