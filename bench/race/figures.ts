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
  /** The part of them from the last record until the broker showed it committed. */
  readonly lastCommitSeconds: number;
  /** What Java's compiler threads spent meanwhile, which shows how warm it was. */
  readonly jitSeconds?: number;
}

export interface Side extends Figures {
  readonly variant?: string;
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
  readonly streambed: Side;
  readonly peers: { readonly java?: Side };
}

/** An element of the JSON file. */
export type RaceRow = Omit<RaceResult, 'peers'> & { readonly java?: Side };

export function isRace(result: object): result is RaceResult {
  return 'suite' in result;
}

export function toRow({ peers, ...ours }: RaceResult): RaceRow {
  return { ...ours, ...peers };
}

export function summariseSide(runs: readonly Run[], variant?: string): Side {
  const medianOf = (figure: keyof Figures) => {
    const values = runs.flatMap((run) => run[figure] ?? []);
    return values.length > 0 ? median(values) : undefined;
  };
  return {
    ...summarise(runs, variant),
    latencyP50Ms: medianOf('latencyP50Ms'),
    latencyP99Ms: medianOf('latencyP99Ms'),
    eventLoopP99Ms: medianOf('eventLoopP99Ms'),
    eventLoopMaxMs: medianOf('eventLoopMaxMs'),
    stateBytes: median(runs.map((run) => run.stateBytes)),
    runs,
  };
}
