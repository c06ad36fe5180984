// The messages between a race and its two apps, app.ts and java/JavaApp.java.

/**
 * Asks for a new app, which prints "started PID" and then "finished". At the next request, whatever
 * that is, it closes, and so commits, and answers with a Report.
 *
 * | Mode    | Started                             | Finished                      |
 * | ------- | ----------------------------------- | ----------------------------- |
 * | process | A first record reaches the topology | `tally` records have          |
 * | restore | A first store starts to restore     | The app is running            |
 * | live    | The app is running, or has a record | The app is running            |
 */
export interface RaceJob {
  /** Defined in topologies.ts and, except for the ceiling, in java/Topologies.java too. */
  readonly topology: 'word-count' | 'count' | 'window' | 'table-join' | 'stream-join' | 'ceiling';
  readonly brokers: string;
  readonly applicationId: string;
  readonly output: string;
  readonly stateDir: string;
  readonly commitIntervalMs: number;
  readonly memoryBudgetBytes: number;
  /** The producer's codec. */
  readonly compression: string;
  readonly mode: 'process' | 'restore' | 'live';
  readonly inputs: readonly string[];
  readonly tally: number;
  readonly guarantee: 'at-least-once' | 'exactly-once';
  /** Java's stream threads. */
  readonly threads: number;
}

export interface Report {
  /** Of the restored store. */
  readonly digest?: string;
  /** Streambed's event-loop delay from "started" to "finished". */
  readonly eventLoopP99Ms?: number;
  readonly eventLoopMaxMs?: number;
  /** Java's time in its JIT compiler, likewise. */
  readonly jitSeconds?: number;
}
