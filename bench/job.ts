/**
 * Asks a contender to start an app. It answers "started" when the first record reaches the
 * topology. It closes the app at the next request, whatever that is, and answers "closed".
 */
export interface Job {
  /** A topology that both streambed-app.ts and java/JavaApp.java define. */
  readonly topology: 'keyed-count';
  readonly brokers: string;
  readonly applicationId: string;
  readonly input: string;
  readonly output: string;
  readonly stateDir: string;
  readonly commitIntervalMs: number;
  readonly memoryBudgetBytes: number;
  /** The producer's codec. */
  readonly compression: string;
}
