import type { Clock } from './clock';
import type { Logger } from './logger';

/** Logs one kind of warning at most once in an interval, and counts the occasions in between. */
export class RateLimitedWarning {
  private loggedAtMs = -Infinity;
  private unreported = 0;

  constructor(
    private readonly logger: Logger,
    private readonly intervalMs: number,
    private readonly clock: Clock,
  ) {}

  /** Counts one occasion. If it returns true, the caller must `log` that occasion. */
  isDue(): boolean {
    if (this.clock.monotonicMs() - this.loggedAtMs >= this.intervalMs) return true;
    this.unreported++;
    return false;
  }

  log(summary: string, details: string): void {
    const others =
      this.unreported > 0 ? ` (and handled ${this.unreported} more since the last warning)` : '';
    this.logger.warn(`${summary}${others}: ${details}`);
    this.loggedAtMs = this.clock.monotonicMs();
    this.unreported = 0;
  }
}
