// Tells going back to the last commit now and then from doing so for ever.
import { keyOfPartition } from '../../log/log';
import type { Clock } from '../../support/clock';
import type { Task } from '../task/task';

const LEAST_ATTEMPTS = 3;

export class RollbackLimit {
  private count = 0;
  private sinceMs = 0;
  private hasCommitted = false;
  /** The inputs, with their committed offsets, that have lost work in each of those setbacks. */
  private stuck = new Set<string>();

  constructor(
    private readonly patienceMs: number,
    private readonly clock: Clock,
  ) {}

  noteCommit(): void {
    this.hasCommitted = true;
  }

  /** Setbacks before this moment, by the monotonic clock, have a cause that passes. */
  excuseUntil(atMs: number): void {
    this.sinceMs = Math.max(this.sinceMs, atMs);
  }

  /**
   * Before `tasks` go back. Returns whether to give up. A commit in between is no progress while an
   * input stays stuck, since timers and other tasks commit too.
   */
  add(tasks: readonly Task[]): boolean {
    const undone = tasks
      .flatMap(({ inputs }) => inputs)
      .filter(({ position, committed }) => position !== committed)
      .map((input) => `${keyOfPartition(input)}@${input.committed}`);
    const again = undone.filter((place) => this.stuck.has(place));
    if (this.hasCommitted && again.length === 0) this.count = 0;
    this.hasCommitted = false;
    this.stuck = new Set(again.length > 0 ? again : undone);
    if (this.count++ === 0) this.sinceMs = this.clock.monotonicMs();
    return this.count > LEAST_ATTEMPTS && this.clock.monotonicMs() - this.sinceMs > this.patienceMs;
  }
}
