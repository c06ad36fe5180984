import type { Clock } from './clock';
import type { Logger } from './logger';

/** Logs one kind of warning at most once in an interval, and counts the occasions in between. */
export class RateLimitedWarning {
  private loggedAtMs = -Infinity;
  private unreported = 0;

  constructor(
    private readonly config: { readonly logger: Logger; readonly clock: Clock },
    private readonly intervalMs: number,
  ) {}

  /** Counts one occasion. If it returns true, the caller must `log` that occasion. */
  isDue(): boolean {
    if (this.config.clock.monotonicMs() - this.loggedAtMs >= this.intervalMs) return true;
    this.unreported++;
    return false;
  }

  log(summary: string, details: string): void {
    const others =
      this.unreported > 0 ? ` (and handled ${this.unreported} more since the last warning)` : '';
    this.config.logger.warn(`${summary}${others}: ${details}`);
    this.loggedAtMs = this.config.clock.monotonicMs();
    this.unreported = 0;
  }
}
