/** The terms on which a benchmark's app runs, on Streambed or on Java. */
export interface Job {
  /** One that race/topologies.ts defines and, but for the ceiling, java/Topologies.java too. */
  readonly topology: 'word-count' | 'count' | 'window' | 'table-join' | 'stream-join' | 'ceiling';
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
