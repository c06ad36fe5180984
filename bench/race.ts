// Runs workloads on Streambed and on Java Kafka Streams, in turn and on equal terms.
import fs from 'node:fs';
import path from 'node:path';
import { Program } from './program';
import { type Input, Referee } from './race/referee';
import { type Contender, type Run, Track } from './race/track';
import type { Size, Workload } from './race/workloads';
import { whole } from './report';
import { BenchError, type Context, type Result, summarise } from './suite';

/** Java's record cache takes several times its nominal size of heap. */
const JAVA_FLAGS = ['-XX:+UseParallelGC', '-Xmx1g'];
const JAVA_SOURCES = 'bench/java';
const WARM_UP_SHARE = 0.2;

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

  async run(): Promise<Result> {
    const { race: options, runs } = this.context;
    this.#say('loading the input');
    const records = Math.ceil(this.#size.records * (this.workload.warmUpShare ?? WARM_UP_SHARE));
    const warmUp = await this.#load({ records, keys: Math.min(this.#size.keys, records) });
    const input = await this.#load(this.#size);
    const ours = await this.#warmStreambed(warmUp);
    const java = options.alone ? undefined : await this.#warmJava(warmUp);

    const [ourRuns, javaRuns]: [Run[], Run[]] = [[], []];
    const turns = [{ contender: ours, done: ourRuns }];
    if (java !== undefined) turns.push({ contender: java, done: javaRuns });
    for (let number = 1; number <= runs; number++) {
      for (const { contender, done } of turns) {
        const run = await this.track.run(contender, input);
        done.push(run);
        this.#say(`run ${number} of ${runs}, ${contender.name}: ${describe(run)}`);
      }
      // No contender always runs first, or always after the other's leftovers.
      turns.reverse();
    }
    if (!options.keepInputs)
      await this.referee.deleteStartingWith(this.#inputs.map(({ name }) => name));
    return {
      workload: this.#title,
      streambed: summarise(ourRuns),
      peers: java ? { java: summarise(javaRuns, threadsOf(java)) } : {},
    };
  }

  /** Only a process that ends by itself writes its profile. */
  async close(how: 'end' | 'kill'): Promise<void> {
    for (const program of this.#programs.splice(0)) await program[how]();
  }

  async #warmStreambed(warmUp: Input): Promise<Contender> {
    const app = path.join(__dirname, 'race', 'app.js');
    const ours = this.#start('streambed', [...this.context.race.node, app]);
    await this.track.run(ours, warmUp);
    return ours;
  }

  /** After a first warm-up, two more are the trial between one stream thread and two. */
  async #warmJava(warmUp: Input): Promise<Contender> {
    const { threads } = this.context.race;
    const one = this.#start('java', ['java', ...(await javaCommand(this.context, 'JavaApp'))]);
    const other = { ...one, threads: threads ?? 2 };
    await this.track.run(other, warmUp);
    if (threads !== undefined) return other;
    const trial = async (contender: Contender) => {
      const run = await this.track.run(contender, warmUp);
      this.#say(`trial of java, ${threadsOf(contender)}: ${describe(run)}`);
      return run.recordsPerSecond;
    };
    return (await trial(one)) > (await trial(other)) ? one : other;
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
  ].join(', ');
}

export async function* race(
  context: Context,
  workloads: readonly Workload[],
): AsyncIterable<Result> {
  const { dictionary } = context.host;
  if (workloads.some(({ shape }) => shape === 'text') && !fs.existsSync(dictionary))
    throw new BenchError(`the word count reads ${dictionary}, from Debian's dict-gcide.`);
  const command = await javaCommand(context, 'Referee');
  const brokers = await context.brokers();
  const program = new Program('the referee', 'java', [...command, brokers]);
  const referee = new Referee(context.host, program);
  try {
    for (const workload of workloads) {
      const track = new Track(workload, referee, brokers, context.scratch);
      const each = new Race(context, workload, referee, track);
      try {
        const result = await each.run();
        await each.close('end');
        yield result;
      } finally {
        await each.close('kill');
      }
    }
  } finally {
    await program.kill();
  }
}
