// Detects a rollback loop. The app fails if rollbacks go on for `requestTimeoutMs` with no progress.
import { keyOfPartition } from '../../log/log';
import type { AppConfig } from '../config/options';
import type { RunningTask } from '../task/running-task';

const LEAST_ATTEMPTS = 3;

export class RollbackLimit {
  private count = 0;
  private sinceMs = 0;
  private hasCommitted = false;
  /** The inputs, with their committed offsets, that lost work in each of the counted rollbacks. */
  private stuck = new Set<string>();

  constructor(private readonly config: AppConfig) {}

  noteCommit(): void {
    this.hasCommitted = true;
  }

  /** Time before this monotonic moment does not count, since those rollbacks had a retriable cause. */
  excuseUntil(atMs: number): void {
    this.sinceMs = Math.max(this.sinceMs, atMs);
  }

  /**
   * Counts a rollback of these tasks before it is done, and returns whether to give up. A commit
   * in between is no progress while an input stays stuck, since timers and other tasks commit too.
   */
  add(tasks: readonly RunningTask[]): boolean {
    const { clock, requestTimeoutMs } = this.config;
    const undone = tasks
      .flatMap(({ inputs }) => inputs)
      .filter(({ position, committed }) => position !== committed)
      .map((input) => `${keyOfPartition(input)}@${input.committed}`);
    const again = undone.filter((input) => this.stuck.has(input));
    if (this.hasCommitted && again.length === 0) this.count = 0;
    this.hasCommitted = false;
    this.stuck = new Set(again.length > 0 ? again : undone);
    if (this.count++ === 0) this.sinceMs = clock.monotonicMs();
    return this.count > LEAST_ATTEMPTS && clock.monotonicMs() - this.sinceMs > requestTimeoutMs;
  }
}
