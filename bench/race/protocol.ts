// What a race and its apps, app.ts and java/JavaApp.java, say to each other.
import type { Job } from '../job';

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
export interface RaceJob extends Omit<Job, 'input'> {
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
