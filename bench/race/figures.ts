// The figures of a race, as `--json` writes them.
import { type Measurement, type Result, median, summarise } from '../suite';

export interface Latency {
  readonly latencyP50Ms: number;
  readonly latencyP99Ms: number;
}

/** The figures that have a median. Only Streambed has an event loop, and a restore no latency. */
export interface Figures extends Measurement, Partial<Latency> {
  readonly eventLoopP99Ms?: number;
  readonly eventLoopMaxMs?: number;
  /** On disk, once the app has closed. */
  readonly stateBytes: number;
}

export interface Run extends Figures {
  readonly seconds: number;
  /** What Java's compiler threads spent meanwhile, which shows how warm it was. */
  readonly jitSeconds?: number;
}

export interface Side extends Figures {
  readonly threads: number;
  readonly runs: readonly Run[];
}

/** Streambed on some records, and on ten times as many with the same keys. */
export interface Scaling {
  readonly records: number;
  readonly once: Run;
  readonly tenfold: Run;
}

export interface RaceResult extends Result {
  readonly suite: string;
  readonly records: number;
  readonly memoryBudgetBytes: number;
  /** Of Streambed reading the input and doing nothing with it. */
  readonly ceilingRecordsPerSecond?: number;
  /** At which the latency was taken. */
  readonly liveRecordsPerSecond?: number;
  readonly scaling?: Scaling;
  /** Each engine with its faster number of threads. */
  readonly streambed: Side;
  readonly peers: { readonly java?: Side };
  /** Each engine with every number of threads that it ran with. */
  readonly byThreads: { readonly streambed: readonly Side[]; readonly java: readonly Side[] };
}

/** An element of the JSON file. */
export type RaceRow = Omit<RaceResult, 'peers'> & { readonly java?: Side };

export function isRace(result: object): result is RaceResult {
  return 'suite' in result;
}

export function toRow({ peers, ...ours }: RaceResult): RaceRow {
  return { ...ours, ...peers };
}

export function threadsOf({ threads }: { readonly threads: number }): string {
  return threads === 1 ? '1 thread' : `${threads} threads`;
}

export function summariseSide({ runs, threads }: Pick<Side, 'runs' | 'threads'>): Side {
  const medianOf = (figure: keyof Figures) => {
    const values = runs.flatMap((run) => run[figure] ?? []);
    return values.length > 0 ? median(values) : undefined;
  };
  return {
    ...summarise(runs),
    threads,
    latencyP50Ms: medianOf('latencyP50Ms'),
    latencyP99Ms: medianOf('latencyP99Ms'),
    eventLoopP99Ms: medianOf('eventLoopP99Ms'),
    eventLoopMaxMs: medianOf('eventLoopMaxMs'),
    stateBytes: median(runs.map((run) => run.stateBytes)),
    runs,
  };
}

export const withOneThread = ({ byThreads }: RaceRow) =>
  byThreads.streambed.find(({ threads }) => threads === 1);

export const withWorkers = ({ byThreads }: RaceRow) =>
  byThreads.streambed.find(({ threads }) => threads > 1);

/** Streambed's figure over Java's, each with its faster number of threads. */
export function ratio({ streambed, java }: RaceRow, figure: keyof Figures): number | undefined {
  const [ours, theirs] = [streambed[figure], java?.[figure]];
  return ours === undefined || theirs === undefined ? undefined : ours / theirs;
}

/** Streambed's rate with one thread, over Java's with two. */
export function oneThreadRatio(row: RaceRow): number | undefined {
  const ours = withOneThread(row);
  const theirs = row.byThreads.java.find(({ threads }) => threads === 2);
  return ours && theirs && ours.recordsPerSecond / theirs.recordsPerSecond;
}
