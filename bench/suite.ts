// What a suite of benchmarks is given, and what it gives back.

export interface Broker {
  readonly address: string;
  destroy(): Promise<void>;
}

/** The parts of scripts/lib that the benchmarks use. scripts/bench.js passes them in. */
export interface Host {
  readonly javaArguments: (
    sources: string,
    mainClass: string,
    options: { jvmFlags: string[] },
  ) => Promise<string[]>;
  readonly say: (progress: string) => void;
  readonly startBroker: (options: {
    settings: Record<string, number>;
    jvmFlags: string[];
  }) => Promise<Broker>;
  readonly cached: (parts: string[], fill: (directory: string) => Promise<void>) => Promise<string>;
  readonly fingerprint: (paths: string[]) => string;
  readonly root: string;
  /** The file of English text that the word count reads. */
  readonly dictionary: string;
  readonly step: (
    label: string,
    command: string,
    args: string[],
    options?: { cwd: string },
  ) => Promise<void>;
  readonly vendorPrefix: () => string;
}

export interface RaceOptions {
  /** Measures Streambed's throughput and nothing else. */
  readonly alone: boolean;
  /** The command, with its arguments, that runs Streambed's app. */
  readonly node: readonly string[];
  /** For each engine. By default each gets the faster of one and two. */
  readonly threads: number | undefined;
  /** A running broker, in place of the run's own. The inputs stay on it, for the next run. */
  readonly brokers: string | undefined;
}

export interface Context {
  readonly host: Host;
  /** The address of the run's broker, which starts on first use. */
  readonly brokers: () => Promise<string>;
  /** A directory that is removed when the run ends. */
  readonly scratch: string;
  /** Multiplies every count of records and keys. */
  readonly scale: number;
  readonly runs: number;
  /** The one engine that the failover suite is to run. */
  readonly only: string | undefined;
  readonly race: RaceOptions;
}

export interface Measurement {
  readonly recordsPerSecond: number;
  readonly cpuSecondsPerMillion: number;
  readonly peakRssBytes: number;
}

/** The median of each figure, and the runs behind it. */
export interface Summary extends Measurement {
  readonly variant?: string;
  readonly runs: readonly Measurement[];
}

export interface Result {
  readonly workload: string;
  readonly streambed: Summary;
  /** By the name of what we are compared with, such as `java`. */
  readonly peers: Readonly<Record<string, Summary>>;
  /** Findings that have no column in the table. */
  readonly notes?: readonly string[];
}

/** Figures other than throughput. Every row has the same columns. */
export interface Table {
  readonly workload: string;
  readonly rows: readonly Readonly<Record<string, string | number>>[];
}

export type Suite = (context: Context) => AsyncIterable<Result | Table>;

export function median(values: number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return (sorted[Math.floor(middle)]! + sorted[Math.ceil(middle)]!) / 2;
}

export function summarise(runs: readonly Measurement[], variant?: string): Summary {
  return {
    recordsPerSecond: median(runs.map((run) => run.recordsPerSecond)),
    cpuSecondsPerMillion: median(runs.map((run) => run.cpuSecondsPerMillion)),
    peakRssBytes: median(runs.map((run) => run.peakRssBytes)),
    variant,
    runs,
  };
}

/** A failure whose message says all that the user needs. */
export class BenchError extends Error {}
