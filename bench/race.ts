// Runs workloads on Streambed and on Java Kafka Streams, in turn and on equal terms.
import { type RaceResult, type Run, type Scaling, summariseSide, threadsOf } from './race/figures';
import type { Input } from './race/referee';
import { type Contender, Track, type Venue } from './race/track';
import { Processes } from './race/venue';
import { type Size, type Workload, budgetOf, sizeOf } from './race/workloads';
import { whole } from './report';
import { type Context, median } from './suite';

const WARM_UP_SHARE = 0.2;
const THREADS = [1, 2];
/** Of the latency phase, from a third of the full scale up. */
const LIVE = { leadInMs: 2000, periodMs: 3000 };

/** One engine with one number of threads. */
interface Entrant extends Contender {
  runs: Run[];
}

/** One workload's race. An entrant has one process for all its runs, and so stays warm. */
class Race {
  /** The names of the inputs that it has loaded. */
  readonly inputs: string[] = [];
  readonly processes: Processes;
  readonly #size: Size;
  readonly #title: string;
  readonly #track: Track;

  constructor(
    private readonly context: Context,
    private readonly workload: Workload,
    private readonly venue: Venue,
  ) {
    this.processes = new Processes(context);
    this.#size = sizeOf(workload, context.scale);
    this.#title = workload.title(this.#size);
    this.#track = new Track(workload, venue);
  }

  async run(): Promise<RaceResult> {
    const { alone, threads } = this.context.race;
    const counts = threads === undefined ? THREADS : [threads];
    this.#say('loading the input');
    // A JIT compiler needs as many records to warm up at any scale, so only the input caps them.
    const share = this.workload.warmUpShare ?? WARM_UP_SHARE;
    const records = Math.min(Math.ceil(this.workload.records * share), this.#size.records);
    const warmUp = await this.#load({ records, keys: Math.min(this.#size.keys, records) });
    const input = await this.#load(this.#size);

    const streambeds: Entrant[] = [];
    for (const count of counts) streambeds.push(await this.#warm('streambed', count, warmUp));
    const javas = alone ? [] : await this.#warmJava(counts, warmUp);
    // Each number of threads gets a whole run, and the faster is the engine's first. A short trial
    // would mislead, since a JIT compiler takes a core from the second thread.
    await this.#takeTurns([...streambeds, ...javas], input, 1);
    const ours = fastest(streambeds);
    const java = alone ? undefined : fastest(javas);
    const remaining = [
      ...streambeds.filter((each) => each === ours || each.threads === 1),
      ...(java ? [java] : []),
    ];
    // The order alternates, so that no entrant always runs first, or always after another.
    for (let number = 2; number <= this.context.runs; number++)
      await this.#takeTurns(remaining.reverse(), input, number);

    const isStudied = java !== undefined && this.workload.shape !== 'nexmark';
    const further = isStudied && {
      liveRecordsPerSecond: await this.#addLatency(ours, java, input),
      ceilingRecordsPerSecond: await this.#ceiling(ours, input),
      scaling: await this.#scaling(ours.threads, warmUp),
    };
    await this.processes.close('end');
    return {
      workload: this.#title,
      suite: this.workload.suite,
      records: input.records,
      memoryBudgetBytes: budgetOf(this.workload),
      ...further,
      streambed: summariseSide(ours),
      peers: java ? { java: summariseSide(java) } : {},
      byThreads: { streambed: streambeds.map(summariseSide), java: javas.map(summariseSide) },
    };
  }

  async #takeTurns(entrants: readonly Entrant[], input: Input, number: number): Promise<void> {
    for (const entrant of entrants) {
      const run = await this.#track.run(entrant, input);
      entrant.runs.push(run);
      const who = `${entrant.name}, ${threadsOf(entrant)}`;
      this.#say(`run ${number} of ${this.context.runs}, ${who}: ${describe(run)}`);
    }
  }

  /** Gives each run the latency of one period of live input. Resolves with that input's rate. */
  async #addLatency(ours: Entrant, java: Entrant, input: Input): Promise<number | undefined> {
    if (this.workload.shape === 'changelog') return undefined;
    const shortened = (ms: number) =>
      Math.round(ms * Math.min(1, Math.max(0.1, 3 * this.context.scale)));
    const pace = {
      recordsPerSecond: rateOf(java) / 2,
      leadInMs: shortened(LIVE.leadInMs),
      periodMs: shortened(LIVE.periodMs),
      periods: this.context.runs,
    };
    for (const entrant of [ours, java]) {
      const periods = await this.#track.latency(entrant, input, pace);
      entrant.runs = entrant.runs.map((run, index) => ({ ...run, ...periods[index] }));
      const shown = periods.map((each) => `${each.latencyP50Ms}/${each.latencyP99Ms}`);
      this.#say(`p50/p99 latency, ${entrant.name}: ${shown.join(', ')} ms`);
    }
    return pace.recordsPerSecond;
  }

  async #ceiling(ours: Contender, input: Input): Promise<number> {
    const run = await this.#track.ceiling(ours, input);
    this.#say(`ceiling: ${describe(run)}`);
    return run.recordsPerSecond;
  }

  /** In a new process, where no memory of a longer run can hide growth. */
  async #scaling(threads: number, warmUp: Input): Promise<Scaling | undefined> {
    if (this.workload.scalingRecords === undefined) return undefined;
    const records = Math.ceil(this.workload.scalingRecords * this.context.scale);
    const small = await this.#load({ ...this.#size, records });
    const large = await this.#load({ ...this.#size, records: 10 * records });
    const ours = await this.#warm('streambed', threads, warmUp);
    const once = await this.#track.run(ours, small);
    const tenfold = await this.#track.run(ours, large);
    this.#say(
      `ten times the records took ${(tenfold.seconds / once.seconds).toFixed(1)} times as long`,
    );
    return { records, once, tenfold };
  }

  async #warm(name: Contender['name'], threads: number, warmUp: Input): Promise<Entrant> {
    const entrant = { name, threads, program: await this.processes.engine(name), runs: [] };
    await this.#track.run(entrant, warmUp);
    return entrant;
  }

  /** Java's threads share their compiled code, so one JVM for all counts is the warmest. */
  async #warmJava(counts: readonly number[], warmUp: Input): Promise<Entrant[]> {
    const java = await this.#warm('java', counts.at(-1)!, warmUp);
    return counts.map((threads) => ({ ...java, threads, runs: [] }));
  }

  async #load(size: Size): Promise<Input> {
    const input = await this.venue.referee.load(this.workload, size);
    this.inputs.push(input.name);
    return input;
  }

  #say(progress: string): void {
    this.context.host.say(`${this.#title}: ${progress}`);
  }
}

const rateOf = ({ runs }: Entrant) => median(runs.map((run) => run.recordsPerSecond));

const fastest = (entrants: readonly Entrant[]) =>
  entrants.reduce((best, each) => (rateOf(each) > rateOf(best) ? each : best));

function describe(run: Run): string {
  const delay = run.eventLoopP99Ms?.toFixed(1);
  return [
    `${whole(run.recordsPerSecond)} records/s for ${run.seconds.toFixed(1)} s`,
    `${run.cpuSecondsPerMillion.toFixed(2)} CPU s/million`,
    `${whole(run.peakRssBytes / 2 ** 20)} MiB`,
    ...(delay === undefined ? [] : [`event loop p99 ${delay} ms`]),
    ...(run.jitSeconds === undefined ? [] : [`${run.jitSeconds.toFixed(1)} s in the JIT`]),
  ].join(', ');
}

export async function* race(
  context: Context,
  workloads: readonly Workload[],
): AsyncIterable<RaceResult> {
  const processes = new Processes(context);
  try {
    const venue = await processes.venue(workloads);
    const loaded = new Set<string>();
    for (const [index, workload] of workloads.entries()) {
      const each = new Race(context, workload, venue);
      try {
        yield await each.run();
      } finally {
        await each.processes.close('kill');
      }
      for (const name of each.inputs) loaded.add(name);
      // Nexmark's queries share their inputs, and a broker of the user's keeps them all.
      const isShared = workload.shape === 'nexmark' && workloads[index + 1]?.shape === 'nexmark';
      if (isShared || context.race.brokers !== undefined) continue;
      await venue.referee.deleteStartingWith([...loaded]);
      loaded.clear();
    }
  } finally {
    await processes.close('kill');
  }
}
