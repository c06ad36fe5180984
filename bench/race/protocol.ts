// The messages between a race and its two apps, app.ts and java/JavaApp.java.

/**
 * Asks for a new app, which prints "started PID" when the clock is to start.
 *
 * | Mode    | Started                         | Then                                                 |
 * | ------- | ------------------------------- | ---------------------------------------------------- |
 * | process | The app begins to take records  | The referee tells from the broker when it is done    |
 * | restore | A first store starts to restore | It prints "settled" once it runs and RocksDB is idle |
 * | live    | The app is running              | The referee feeds it                                 |
 *
 * The app then answers `{ action: 'read' }` with a Reading, any number of times. It closes at
 * `{ action: 'close' }`, and answers with an Outcome.
 */
export interface RaceJob {
  /** Defined in topologies/ and, except for the ceiling, in java/Topologies.java too. */
  readonly topology: string;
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
  /** Java's stream threads. Streambed runs one on the main thread, and more as worker threads. */
  readonly threads: number;
  /** A schema registry, and the text of its schemas in the order of their ids. */
  readonly avro: { readonly url: string; readonly schemas: readonly string[] };
}

/** What an app has measured of itself since it printed "started". */
export interface Reading {
  /** The delay of the event loop of Streambed's main thread. */
  readonly eventLoopP99Ms?: number;
  readonly eventLoopMaxMs?: number;
  /** Java's time in its JIT compiler. */
  readonly jitSeconds?: number;
}

export interface Outcome {
  /** The records that the engine's own metrics count as late or otherwise dropped. */
  readonly dropped: number;
  /** Of the restored store. */
  readonly digest?: string;
}
