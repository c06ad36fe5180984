// Small tools for waiting: signals, deferred promises, cancellation and a concurrency limit.

/** The part of the clock that a `Signal` needs. */
interface Timers {
  setTimer(delayMs: number, callback: () => void): () => void;
}

/** Lets one waiter sleep until something happens. A `notify` with nobody waiting is remembered. */
export class Signal {
  private notified = false;
  private release: (() => void) | undefined;

  constructor(private readonly clock: Timers) {}

  readonly notify = (): void => {
    this.notified = true;
    this.release?.();
  };

  /** Resolves with true when notified or aborted, or with false if the timeout comes first. */
  async wait(timeoutMs: number, abort?: AbortSignal): Promise<boolean> {
    if (abort?.aborted) return true;
    if (!this.notified) {
      abort?.addEventListener('abort', this.notify);
      let cancel!: () => void;
      await new Promise<void>((resolve) => {
        this.release = resolve;
        cancel = this.clock.setTimer(timeoutMs, resolve);
      });
      cancel();
      abort?.removeEventListener('abort', this.notify);
      this.release = undefined;
    }
    const { notified } = this;
    this.notified = false;
    return notified;
  }
}

export interface Deferred<T = void> {
  readonly promise: Promise<T>;
  readonly resolve: (value: T) => void;
  readonly reject: (error: unknown) => void;
}

export function deferred<T = void>(): Deferred<T> {
  let settlers!: Omit<Deferred<T>, 'promise'>;
  const promise = new Promise<T>((resolve, reject) => (settlers = { resolve, reject }));
  return { promise, ...settlers };
}

export function ignore(): undefined {
  return undefined;
}

/** Rejects as soon as the signal aborts. The work itself goes on. */
export async function untilAborted<T>(work: Promise<T>, signal: AbortSignal): Promise<T> {
  const aborted = deferred<never>();
  const abort = (): void => {
    aborted.reject(signal.reason);
  };
  if (signal.aborted) abort();
  signal.addEventListener('abort', abort);
  try {
    return await Promise.race([aborted.promise, work]);
  } finally {
    signal.removeEventListener('abort', abort);
  }
}

/** Runs at most `limit` pieces of work at once, in the order of the calls. */
export class Limiter {
  private readonly waiting = new Set<Deferred>();
  private readonly admitted = new Set<Deferred>();

  constructor(private readonly limit: number) {}

  /** The signal ends the wait for a turn. Work that has begun must watch it itself. */
  async run<T>(signal: AbortSignal, work: () => Promise<T>): Promise<T> {
    const turn = deferred();
    this.waiting.add(turn);
    try {
      this.admit();
      await untilAborted(turn.promise, signal);
      return await work();
    } finally {
      this.waiting.delete(turn);
      this.admitted.delete(turn);
      this.admit();
    }
  }

  private admit(): void {
    for (const turn of this.waiting) {
      if (this.admitted.size >= this.limit) return;
      this.waiting.delete(turn);
      this.admitted.add(turn);
      turn.resolve();
    }
  }
}
