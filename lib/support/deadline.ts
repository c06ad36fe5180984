// The time that one operation has, with all of its attempts and the pauses between them.
import { setMaxListeners } from 'node:events';
import { type Clock, MAX_TIMER_MS } from './clock';
import { untilAborted } from './waiting';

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

  /**
   * As `backOff`, but if the next attempt would get less time than the pause before it, this waits
   * for the deadline and returns false. Such an attempt's own timeout would hide the real failure.
   */
  async backOffWithMargin(shortestPauseMs: number, longestPauseMs?: number): Promise<boolean> {
    this.pauseMs = Math.max(this.pauseMs, shortestPauseMs);
    if (this.remainingMs >= 2 * this.pauseMs) return this.backOff(longestPauseMs);
    await this.clock.sleep(this.remainingMs, this.signal);
    return false;
  }

  /** A deadline for one part of the operation. It ends no later, and has pauses of its own. */
  part(limitMs = Infinity): Deadline {
    return new Deadline(this.clock, Math.min(limitMs, this.remainingMs), this.signal);
  }

  /** Rejects with TIMEOUT at the deadline, or with the signal's reason. The work itself goes on. */
  race<T>(work: Promise<T>, message: string): Promise<T> {
    const { clock, signal } = this;
    return clock.within(this.attemptMs(), signal ? untilAborted(work, signal) : work, message);
  }
}

/**
 * Runs `work` with a deadline whose signal aborts when one of `signals` does. The signal also
 * aborts once `work` has settled, which cancels whatever it left under way.
 */
export async function withDeadline<T>(
  clock: Clock,
  timeoutMs: number,
  signals: readonly AbortSignal[],
  work: (deadline: Deadline, signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const ended = new AbortController();
  setMaxListeners(0, ended.signal);
  const follow = (): void => {
    const aborted = signals.find((signal) => signal.aborted);
    if (aborted) ended.abort(aborted.reason);
  };
  follow();
  for (const signal of signals) signal.addEventListener('abort', follow);
  try {
    return await work(new Deadline(clock, timeoutMs, ended.signal), ended.signal);
  } finally {
    for (const signal of signals) signal.removeEventListener('abort', follow);
    // The default reason is an error, whose stack trace is slow to make.
    ended.abort('settled');
  }
}
