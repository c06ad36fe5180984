// The messages between the failover benchmark and its two apps, app.ts and java/FailoverApp.java.
import type { RaceJob } from '../race/protocol';

/**
 * One key of each partition, in their order. Each is updated at every tick of the input, so that its
 * count tells how far a copy of the store has come.
 */
export const CLOCK_KEYS = ['clock-0', 'clock-4', 'clock-17', 'clock-1', 'clock-7', 'clock-2'];

export const PARTITIONS = [...CLOCK_KEYS.keys()];

/**
 * The first request. The app counts each key's records in rows of `rowBytes` random bytes. A record's
 * value is the count that it must lead to, and the app exits if its store disagrees.
 */
export interface FailoverJob extends Omit<
  RaceJob,
  'topology' | 'mode' | 'inputs' | 'threads' | 'avro'
> {
  readonly input: string;
  readonly clockKeys: readonly string[];
  readonly rowBytes: number;
  readonly sessionTimeoutMs: number;
}

/** The answer to every request. Each list has an entry for each partition. */
export interface Status {
  /** When this instance last processed the partition's clock key, by the wall clock, or 0. */
  readonly processedAtMs: readonly number[];
  /** That key's count in its own copy of the store, active or standby. 0 if it can read none. */
  readonly clocks: readonly number[];
}
