// Runs one workload on Streambed and on Java Kafka Streams, in turn and on equal terms.
import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Job } from './job';
import { Program } from './program';
import { Progress } from './progress';
import { whole } from './report';
import { BenchError, type Context, type Measurement, type Result, summarise } from './suite';

const PARTITIONS = 4;
const TERMS = { commitIntervalMs: 1000, memoryBudgetBytes: 256 * 2 ** 20, compression: 'lz4' };
/** Java's record cache takes several times its nominal size of heap. */
const JAVA_FLAGS = ['-XX:+UseParallelGC', `-Xmx${4 * TERMS.memoryBudgetBytes}`];
const JAVA_SOURCES = 'bench/java';
/** Each process first runs the topology, as another app, on this share of the records. */
const WARM_UP_SHARE = 0.2;
const POLL_MS = 25;
const STALL_MS = 120_000;

export interface Workload {
  readonly name: string;
  readonly topology: Job['topology'];
  readonly records: number;
  readonly keys: number;
}

interface Input {
  readonly topic: string;
  readonly records: number;
  /** The digest of the right final result. */
  readonly expected: string;
}

interface Contender {
  readonly name: string;
  readonly start: () => Program;
  readonly runs: Measurement[];
}

class Race {
  constructor(
    private readonly context: Context,
    private readonly workload: Workload,
    private readonly brokers: string,
    /** java/Topics.java */
    private readonly topics: Program,
  ) {}

  async preload(records: number): Promise<Input> {
    const topic = `input-${randomUUID()}`;
    await this.topics.ask({ action: 'create', topic, partitions: PARTITIONS });
    const expected = await this.topics.ask({
      action: 'load',
      topic,
      records,
      keys: this.workload.keys,
    });
    return { topic, records, expected };
  }

  /** Times a new app from its first record until it has committed its last, and checks its result. */
  async measure(name: string, program: Program, input: Input): Promise<Measurement> {
    const applicationId = `app-${randomUUID()}`;
    const job: Job = {
      ...TERMS,
      topology: this.workload.topology,
      brokers: this.brokers,
      applicationId,
      input: input.topic,
      output: `${applicationId}-output`,
      stateDir: path.join(this.context.scratch, applicationId),
    };
    await this.topics.ask({ action: 'create', topic: job.output, partitions: PARTITIONS });
    const measurement = await this.#time(name, program, job, input.records);
    await program.ask({});
    const result = await this.topics.ask({ action: 'digest', topic: job.output });
    if (result !== input.expected) {
      throw new BenchError(`${name} gave a wrong result: ${result}, and not ${input.expected}.`);
    }
    await this.topics.ask({ action: 'delete', topic: applicationId });
    fs.rmSync(job.stateDir, { recursive: true, force: true });
    return measurement;
  }

  async #time(name: string, program: Program, job: Job, records: number): Promise<Measurement> {
    const progress = await Progress.watch(job.brokers, job.applicationId);
    try {
      const answer = await program.ask(job);
      const startedAt = performance.now();
      const cpuAtStart = program.cpuSeconds();
      if (answer !== 'started') throw new BenchError(`${name} printed ${JSON.stringify(answer)}.`);
      let last = { committed: 0, at: startedAt, cpu: cpuAtStart };
      while (last.committed < records) {
        await sleep(POLL_MS);
        const committed = await progress.committed(job.input, PARTITIONS);
        const now = { committed, at: performance.now(), cpu: program.cpuSeconds() };
        if (committed > last.committed) last = now;
        else if (now.at - last.at > STALL_MS) throw new BenchError(`${name} stopped committing.`);
      }
      return {
        recordsPerSecond: records / ((last.at - startedAt) / 1000),
        cpuSecondsPerMillion: (last.cpu - cpuAtStart) / (records / 1e6),
        peakRssBytes: program.peakRssBytes(),
      };
    } finally {
      await progress.close();
    }
  }
}

/** The arguments with which `java` runs one of the benchmarks' classes. */
export function javaCommand({ host }: Context, mainClass: string): Promise<string[]> {
  return host.javaArguments(JAVA_SOURCES, mainClass, { jvmFlags: JAVA_FLAGS });
}

/** Java's figures are those of its faster thread count. */
export async function race(context: Context, workload: Workload): Promise<Result> {
  const { say } = context.host;
  const java = (mainClass: string) => javaCommand(context, mainClass);
  const contender = (name: string, command: string, args: string[]): Contender => ({
    name,
    start: () => new Program(name, command, args),
    runs: [],
  });
  const javaApp = await java('JavaApp');
  const ours = contender('streambed', process.execPath, [path.join(__dirname, 'streambed-app.js')]);
  const javas = ['1 thread', '2 threads'].map((variant, index) => ({
    variant,
    ...contender(`java, ${variant}`, 'java', [...javaApp, String(index + 1)]),
  }));
  const contenders = [ours, ...javas];

  const brokers = await context.brokers();
  const topics = new Program('the topic tool', 'java', [...(await java('Topics')), brokers]);
  try {
    const track = new Race(context, workload, brokers, topics);
    say(`${workload.name}: loading the input`);
    const warmUp = await track.preload(Math.ceil(workload.records * WARM_UP_SHARE));
    const input = await track.preload(workload.records);
    for (let run = 1; run <= context.runs; run++) {
      for (const { name, start, runs } of contenders) {
        const program = start();
        try {
          await track.measure(name, program, warmUp);
          const measurement = await track.measure(name, program, input);
          runs.push(measurement);
          say(
            `run ${run} of ${context.runs}, ${name}: ${whole(measurement.recordsPerSecond)} records/s`,
          );
        } finally {
          await program.end();
        }
      }
      // No contender always runs first, or always after the same one's leftovers.
      contenders.reverse();
    }
    await topics.ask({ action: 'delete', topic: 'input-' });
  } finally {
    await topics.end();
  }
  const fastestJava = javas
    .map(({ runs, variant }) => summarise(runs, variant))
    .reduce((best, other) => (other.recordsPerSecond > best.recordsPerSecond ? other : best));
  return { workload: workload.name, streambed: summarise(ours.runs), peers: { java: fastestJava } };
}
