// The messages between the failover benchmark and its two apps, app.ts and java/FailoverApp.java.
import type { RaceJob } from '../race/protocol';

/** Updated at every tick of the input, so that its count tells how far a copy of the store has come. */
export const CLOCK_KEY = 'clock';

/**
 * The first request. The app counts each key's records in rows of `rowBytes` random bytes. A record's
 * value is the count that it must lead to, and the app exits if its store disagrees.
 */
export interface FailoverJob extends Omit<
  RaceJob,
  'topology' | 'mode' | 'inputs' | 'tally' | 'guarantee' | 'threads'
> {
  readonly input: string;
  readonly rowBytes: number;
  readonly sessionTimeoutMs: number;
}

/** The answer to every request. Times are the wall clock's, and 0 until there is one. */
export interface Status {
  /** When the group last gave this instance the task. */
  readonly assignedAtMs: number;
  /** When it first updated a row after that. */
  readonly processingAtMs: number;
  /** The count of CLOCK_KEY in its own copy of the store, active or standby. 0 if unreadable. */
  readonly clock: number;
}
