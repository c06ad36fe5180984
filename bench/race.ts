// Runs workloads on Streambed and on Java Kafka Streams, in turn and on equal terms.
import fs from 'node:fs';
import path from 'node:path';
import { Program } from './program';
import { type RaceResult, type Run, type Scaling, summariseSide } from './race/figures';
import { type Input, Referee } from './race/referee';
import { type Contender, Track, sum, termsOf } from './race/track';
import type { Size, Workload } from './race/workloads';
import { whole } from './report';
import { BenchError, type Context, median } from './suite';

/** Java's record cache takes several times its nominal size of heap. */
const JAVA_FLAGS = ['-XX:+UseParallelGC', '-Xmx1g'];
const JAVA_SOURCES = 'bench/java';
const WARM_UP_SHARE = 0.2;
/** Of the latency phase, from a third of the full scale up. */
const LIVE = { leadInMs: 2000, periodMs: 3000 };

interface Entrant extends Contender {
  runs: Run[];
}

/** The arguments with which `java` runs one of the benchmarks' classes. */
export function javaCommand({ host }: Context, mainClass: string): Promise<string[]> {
  return host.javaArguments(JAVA_SOURCES, mainClass, { jvmFlags: JAVA_FLAGS });
}

/** One workload's race. Each side has one process for all its runs, and so stays warm. */
class Race {
  readonly #size: Size;
  readonly #title: string;
  readonly #programs: Program[] = [];
  readonly #inputs: Input[] = [];

  constructor(
    private readonly context: Context,
    private readonly workload: Workload,
    private readonly referee: Referee,
    private readonly track: Track,
  ) {
    this.#size = { records: this.#scaled(workload.records), keys: this.#scaled(workload.keys) };
    this.#title = workload.title(this.#size);
  }

  async run(): Promise<RaceResult> {
    const { alone, brokers } = this.context.race;
    this.#say('loading the input');
    // A JIT compiler needs as many records to warm up at any scale, so only the input caps them.
    const share = this.workload.warmUpShare ?? WARM_UP_SHARE;
    const records = Math.min(Math.ceil(this.workload.records * share), this.#size.records);
    const warmUp = await this.#load({ records, keys: Math.min(this.#size.keys, records) });
    const input = await this.#load(this.#size);
    const ours: Entrant = { ...(await this.#warmStreambed(warmUp)), runs: [] };
    const java = alone ? undefined : await this.#warmJava(warmUp, input);
    await this.#takeTurns(java ? [ours, java] : [ours], input);
    const further = java && {
      liveRecordsPerSecond: await this.#addLatency(ours, java, input),
      ceilingRecordsPerSecond: await this.#ceiling(ours, input),
      scaling: await this.#scaling(warmUp),
    };
    await this.close('end');
    if (brokers === undefined)
      await this.referee.deleteStartingWith(this.#inputs.map(({ name }) => name));
    return {
      workload: this.#title,
      suite: this.workload.suite,
      records: sum(input.sizes),
      memoryBudgetBytes: termsOf(this.workload).memoryBudgetBytes,
      ...further,
      streambed: summariseSide(ours.runs),
      peers: java ? { java: summariseSide(java.runs, threadsOf(java)) } : {},
    };
  }

  /** Only a process that ends by itself writes its profile. */
  async close(how: 'end' | 'kill'): Promise<void> {
    for (const program of this.#programs.splice(0)) await program[how]();
  }

  async #takeTurns(entrants: Entrant[], input: Input): Promise<void> {
    const { runs } = this.context;
    for (let number = 1; number <= runs; number++) {
      for (const entrant of entrants.filter((each) => each.runs.length < number)) {
        const run = await this.track.run(entrant, input);
        entrant.runs.push(run);
        this.#say(`run ${number} of ${runs}, ${entrant.name}: ${describe(run)}`);
      }
      // The order alternates, so that no contender always runs first, or always after the other.
      entrants.reverse();
    }
  }

  /** Gives each run the latency of one period of live input. Resolves with that input's rate. */
  async #addLatency(ours: Entrant, java: Entrant, input: Input): Promise<number | undefined> {
    if (this.workload.shape === 'changelog') return undefined;
    const shortened = (ms: number) =>
      Math.round(ms * Math.min(1, Math.max(0.1, 3 * this.context.scale)));
    const pace = {
      recordsPerSecond: median(java.runs.map((run) => run.recordsPerSecond)) / 2,
      leadInMs: shortened(LIVE.leadInMs),
      periodMs: shortened(LIVE.periodMs),
      periods: this.context.runs,
    };
    for (const entrant of [ours, java]) {
      const periods = await this.track.latency(entrant, input, pace);
      entrant.runs = entrant.runs.map((run, index) => ({ ...run, ...periods[index] }));
      const shown = periods.map((each) => `${each.latencyP50Ms}/${each.latencyP99Ms}`);
      this.#say(`p50/p99 latency, ${entrant.name}: ${shown.join(', ')} ms`);
    }
    return pace.recordsPerSecond;
  }

  async #ceiling(ours: Contender, input: Input): Promise<number> {
    const run = await this.track.ceiling(ours, input);
    this.#say(`ceiling: ${describe(run)}`);
    return run.recordsPerSecond;
  }

  /** In a new process, where no memory of a longer run can hide growth. */
  async #scaling(warmUp: Input): Promise<Scaling | undefined> {
    if (this.workload.scalingRecords === undefined) return undefined;
    const records = this.#scaled(this.workload.scalingRecords);
    const small = await this.#load({ ...this.#size, records });
    const large = await this.#load({ ...this.#size, records: 10 * records });
    const ours = await this.#warmStreambed(warmUp);
    const [once, tenfold] = [await this.track.run(ours, small), await this.track.run(ours, large)];
    this.#say(
      `ten times the records took ${(tenfold.seconds / once.seconds).toFixed(1)} times as long`,
    );
    return { records, once, tenfold };
  }

  async #warmStreambed(warmUp: Input): Promise<Contender> {
    const app = path.join(__dirname, 'race', 'app.js');
    const ours = this.#start('streambed', [...this.context.race.node, app]);
    await this.track.run(ours, warmUp);
    return ours;
  }

  /**
   * One stream thread and two each get a whole run, and the faster is Java's first. A short trial
   * would mislead, since the JIT compiler takes a core from the second thread.
   */
  async #warmJava(warmUp: Input, input: Input): Promise<Entrant> {
    const { threads } = this.context.race;
    const one = this.#start('java', ['java', ...(await javaCommand(this.context, 'JavaApp'))]);
    const other = { ...one, threads: threads ?? 2 };
    await this.track.run(other, warmUp);
    if (threads !== undefined) return { ...other, runs: [] };
    const trial = async (contender: Contender) => {
      const run = await this.track.run(contender, input);
      this.#say(`trial of java, ${threadsOf(contender)}: ${describe(run)}`);
      return run;
    };
    const [ofOne, ofOther] = [await trial(one), await trial(other)];
    return ofOne.recordsPerSecond > ofOther.recordsPerSecond
      ? { ...one, runs: [ofOne] }
      : { ...other, runs: [ofOther] };
  }

  #start(name: string, [command, ...args]: string[]): Contender {
    const program = new Program(name, command!, args);
    this.#programs.push(program);
    return { name, program, threads: 1 };
  }

  async #load(size: Size): Promise<Input> {
    const input = await this.referee.load({ ...size, shape: this.workload.shape });
    this.#inputs.push(input);
    return input;
  }

  #scaled(count: number): number {
    return Math.ceil(count * this.context.scale);
  }

  #say(progress: string): void {
    this.context.host.say(`${this.#title}: ${progress}`);
  }
}

const threadsOf = ({ threads }: Contender) => (threads === 1 ? '1 thread' : `${threads} threads`);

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
  const { dictionary } = context.host;
  if (workloads.some(({ shape }) => shape === 'text') && !fs.existsSync(dictionary))
    throw new BenchError(`the word count reads ${dictionary}, from Debian's dict-gcide.`);
  const command = await javaCommand(context, 'Referee');
  const brokers = context.race.brokers ?? (await context.brokers());
  const program = new Program('the referee', 'java', [...command, brokers]);
  const referee = new Referee(context.host, program);
  try {
    for (const workload of workloads) {
      const track = new Track(workload, referee, brokers, context.scratch);
      const each = new Race(context, workload, referee, track);
      try {
        yield await each.run();
      } finally {
        await each.close('kill');
      }
    }
  } finally {
    await program.kill();
  }
}
