// One wait of a query: it tries again until its time is up, its caller aborts or the app stops.
import { setMaxListeners } from 'node:events';
import type { Clock } from '../support/clock';
import { StreambedError, hasCode } from '../support/errors';
import { ignore } from '../support/waiting';

const FIRST_PAUSE_MS = 10;
const LONGEST_PAUSE_MS = 250;

export class Patience {
  private readonly deadline: number;
  private readonly ended = new AbortController();

  /** Whatever `work` leaves under way is cancelled when it settles. */
  static async run<T>(
    clock: Clock,
    timeoutMs: number,
    signals: readonly AbortSignal[],
    work: (patience: Patience) => Promise<T>,
  ): Promise<T> {
    const patience = new Patience(clock, timeoutMs);
    const follow = (): void => {
      const aborted = signals.find((signal) => signal.aborted);
      if (aborted) patience.ended.abort(aborted.reason);
    };
    follow();
    for (const signal of signals) signal.addEventListener('abort', follow);
    try {
      return await work(patience);
    } finally {
      for (const signal of signals) signal.removeEventListener('abort', follow);
      // A reason of our own spares the stack trace of the default one.
      patience.ended.abort('settled');
    }
  }

  private constructor(
    private readonly clock: Clock,
    readonly timeoutMs: number,
  ) {
    this.deadline = this.clock.monotonicMs() + timeoutMs;
    setMaxListeners(0, this.signal);
  }

  get signal(): AbortSignal {
    return this.ended.signal;
  }

  get remainingMs(): number {
    return this.deadline - this.clock.monotonicMs();
  }

  /**
   * Repeats `attempt` while it fails with STORE_NOT_READY or QUERY_REFUSED. A refusal is repeated
   * too, since it can come from a stranger that took over a dead instance's address.
   */
  async retry<T>(subject: string, attempt: () => T | Promise<T>): Promise<T> {
    const { signal } = this;
    for (let pauseMs = FIRST_PAUSE_MS; ; pauseMs = Math.min(pauseMs * 2, LONGEST_PAUSE_MS)) {
      signal.throwIfAborted();
      try {
        return await attempt();
      } catch (error) {
        signal.throwIfAborted();
        if (!hasCode(error, 'STORE_NOT_READY', 'QUERY_REFUSED')) throw error;
        // An attempt with no time left would hide this reason behind its own timeout.
        const isLast = this.remainingMs < pauseMs * 2;
        const waitMs = isLast ? Math.max(this.remainingMs, 0) : pauseMs;
        await this.clock.sleep(waitMs, signal).catch(ignore);
        signal.throwIfAborted();
        if (!isLast) continue;
        const message = `${subject} was not read within ${this.timeoutMs} ms. ${error.message}`;
        throw new StreambedError(error.code, message, { cause: error });
      }
    }
  }
}
