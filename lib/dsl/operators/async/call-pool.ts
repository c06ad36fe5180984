// Runs one operator's calls for all tasks of an instance, within its concurrency and its timeout.
import type { Clock } from '../../../support/clock';
import { StreambedError, messageOf, quote } from '../../../support/errors';
import { Fifo } from './fifo';

const LEAST_READ_AHEAD = 256;

export interface PooledCall {
  /** The pool's own note. */
  deadline: number;
  /** Its task has stopped, so it must not start. */
  readonly isCancelled: boolean;
  start(): unknown;
  abort(reason: StreambedError): void;
  /** At most one of these two follows `start`, and never from within it. */
  succeed(result: unknown): void;
  fail(error: StreambedError): void;
}

export class CallPool {
  private readonly waiting = new Fifo<PooledCall>();
  /** All have the same timeout, so their order is that of their deadlines, and one timer serves. */
  private readonly running = new Set<PooledCall>();
  private cancelTimer: (() => void) | undefined;

  /** `culprit` starts messages. */
  constructor(
    private readonly concurrency: number,
    private readonly timeoutMs: number,
    private readonly culprit: string,
    private readonly clock: Clock,
  ) {}

  /** Enough calls wait to keep every slot busy. More would only have to be stored. */
  get isSupplied(): boolean {
    return this.waiting.size >= Math.max(LEAST_READ_AHEAD, 2 * this.concurrency);
  }

  /** Queues a call, which starts in its turn at a later `fill`. */
  add(call: PooledCall): void {
    this.waiting.add(call);
  }

  readonly fill = (): void => {
    while (this.running.size < this.concurrency) {
      const call = this.waiting.take();
      if (!call) return;
      if (!call.isCancelled) this.start(call);
    }
  };

  /** Aborts the running calls that are cancelled, and ignores what they come to. */
  dropCancelled(): void {
    const reason = new StreambedError('CLOSED', 'The task of this call has stopped');
    for (const call of this.running) {
      if (!call.isCancelled) continue;
      this.running.delete(call);
      call.abort(reason);
    }
    if (this.running.size === 0) {
      this.cancelTimer?.();
      this.cancelTimer = undefined;
    }
    // Not at once: the other tasks may be stopping too.
    queueMicrotask(this.fill);
  }

  private start(call: PooledCall): void {
    call.deadline = this.clock.monotonicMs() + this.timeoutMs;
    this.running.add(call);
    this.cancelTimer ??= this.clock.setTimer(this.timeoutMs, this.expire, { keepsAlive: false });
    const onFailure = (cause: unknown): void => {
      if (!this.running.delete(call)) return;
      const message = `${this.culprit} failed: ${quote(messageOf(cause))}`;
      call.fail(new StreambedError('PROCESSING_FAILED', message, { cause }));
      this.fill();
    };
    try {
      Promise.resolve(call.start()).then((result) => {
        if (!this.running.delete(call)) return;
        call.succeed(result);
        this.fill();
      }, onFailure);
    } catch (cause) {
      queueMicrotask(() => {
        onFailure(cause);
      });
    }
  }

  private readonly expire = (): void => {
    const now = this.clock.monotonicMs();
    this.cancelTimer = undefined;
    for (const call of this.running) {
      if (call.deadline > now) {
        this.cancelTimer = this.clock.setTimer(Math.ceil(call.deadline - now), this.expire, {
          keepsAlive: false,
        });
        break;
      }
      this.running.delete(call);
      const message = `${this.culprit} took more than its timeoutMs of ${this.timeoutMs}`;
      const error = new StreambedError('TIMEOUT', message);
      call.abort(error);
      call.fail(error);
    }
    this.fill();
  };
}
