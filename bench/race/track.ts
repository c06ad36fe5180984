// Runs one app of a workload on one contender, and measures it.
import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Program } from '../program';
import { Progress } from '../progress';
import { BenchError } from '../suite';
import { bytesUnder } from '../watch';
import type { Latency, Run } from './figures';
import type { RaceJob, Report } from './protocol';
import { type Input, PARTITIONS, type Pace, type Referee } from './referee';
import type { Workload } from './workloads';

const TERMS = {
  guarantee: 'at-least-once',
  commitIntervalMs: 1000,
  memoryBudgetBytes: 256 * 2 ** 20,
  compression: 'lz4',
} as const;
const POLL_MS = 5;
const GIVE_UP_MINUTES = 20;

export interface Contender {
  readonly name: string;
  readonly program: Program;
  readonly threads: number;
}

export const sum = (values: readonly number[]) => values.reduce((total, each) => total + each, 0);

export const termsOf = (workload: Workload) => ({ ...TERMS, ...workload.terms });

export class Track {
  constructor(
    private readonly workload: Workload,
    private readonly referee: Referee,
    private readonly brokers: string,
    private readonly scratch: string,
  ) {}

  /** Times a new app on the input, and checks its result. */
  run(contender: Contender, input: Input): Promise<Run> {
    return this.workload.shape === 'changelog'
      ? this.#restore(contender, input)
      : this.#process(contender, input);
  }

  /** Times an app that reads the input and does nothing with it. */
  ceiling(contender: Contender, input: Input): Promise<Run> {
    const tally = sum(input.sizes);
    return this.#withJob(contender, { topology: 'ceiling', inputs: input.topics, tally }, (job) =>
      this.#time(contender, job, input),
    );
  }

  /** Feeds a new app live records like those of the input. Only a table is read from the input. */
  latency(contender: Contender, input: Input, pace: Pace): Promise<Latency[]> {
    return this.#withJob(contender, { mode: 'live' }, async (job) => {
      const { applicationId: group, output } = job;
      const table = job.topology === 'table-join' ? input.topics.slice(1) : [];
      const streams = input.topics.filter((topic) => !table.includes(topic));
      const topics = streams.map((_, index) => `${group}-live-${index}`);
      await this.referee.create(topics);
      await start(contender, { ...job, inputs: [...topics, ...table] });
      await finish(contender);
      for (const topic of table) {
        const progress = await Progress.watch(this.brokers, group);
        await contender.program
          .during(reach(progress, topic, input.spec.keys))
          .finally(() => progress.close());
      }
      const route = { topics, repartitions: repartitions(job), output, group };
      const periods = await contender.program.during(this.referee.pace(route, input.spec, pace));
      await contender.program.ask({});
      return periods;
    });
  }

  #process(contender: Contender, input: Input): Promise<Run> {
    return this.#withJob(contender, { inputs: input.topics, tally: input.tally }, async (job) => {
      const run = await this.#time(contender, job, input);
      const isTable = !job.topology.endsWith('-join');
      check(contender, await this.referee.digest(job.output, isTable), input);
      return run;
    });
  }

  /** The app has no input to process, so the changelog stays as it is for the next. */
  #restore(contender: Contender, input: Input): Promise<Run> {
    return this.#withJob(contender, { mode: 'restore' }, async (job) => {
      // Streambed refuses a store whose input is another topic than in the last run.
      const inputs = [`${input.name}-no-input`];
      await this.referee.create(inputs);
      const restoring = { ...job, inputs, applicationId: input.name };
      const { digest, ...run } = await this.#time(contender, restoring, input);
      check(contender, digest, input);
      await this.referee.deleteStartingWith(inputs);
      return run;
    });
  }

  /** Gives a job an id, an output topic and a state directory, for as long as it runs. */
  async #withJob<T>(
    { name, threads }: Contender,
    parts: Partial<RaceJob>,
    use: (job: RaceJob) => Promise<T>,
  ): Promise<T> {
    const applicationId = `bench-app-${randomUUID()}`;
    const job: RaceJob = {
      ...termsOf(this.workload),
      topology: this.workload.topology,
      mode: 'process',
      brokers: this.brokers,
      applicationId,
      inputs: [],
      tally: 0,
      output: `${applicationId}-output`,
      stateDir: path.join(this.scratch, applicationId),
      threads,
      ...parts,
    };
    await this.referee.create([job.output]);
    const result = await withinLimit(name, use(job));
    await this.referee.deleteStartingWith([applicationId]);
    fs.rmSync(job.stateDir, { recursive: true, force: true });
    return result;
  }

  /**
   * A restore ends when the app runs. Processing ends when the broker shows all input committed, and
   * the app is told to close at its last record, so that it does not idle until its next commit.
   */
  async #time(contender: Contender, job: RaceJob, input: Input): Promise<Run & Report> {
    const { program } = contender;
    const progress = await Progress.watch(job.brokers, job.applicationId);
    try {
      await start(contender, job);
      const [startedAt, cpuAtStart] = [performance.now(), program.cpuSeconds()];
      program.resetPeakRss();
      await finish(contender);
      const finishedAt = performance.now();
      const closing = job.mode === 'process' ? program.ask({}) : undefined;
      // A failure is reported by `during`.
      closing?.catch(() => undefined);
      if (closing) await program.during(committed(progress, job, input));
      const endedAt = performance.now();
      const seconds = (endedAt - startedAt) / 1000;
      const records = sum(input.sizes);
      return {
        seconds,
        lastCommitSeconds: (endedAt - finishedAt) / 1000,
        recordsPerSecond: records / seconds,
        cpuSecondsPerMillion: (program.cpuSeconds() - cpuAtStart) / (records / 1e6),
        peakRssBytes: program.peakRssBytes(),
        ...(JSON.parse(await (closing ?? program.ask({}))) as Report),
        stateBytes: bytesUnder(job.stateDir),
      };
    } finally {
      await progress.close();
    }
  }
}

async function start({ name, program }: Contender, job: RaceJob): Promise<void> {
  const answer = await program.ask(job);
  const pid = /^started (\d+)$/.exec(answer)?.[1];
  if (pid === undefined) throw new BenchError(`${name} printed ${JSON.stringify(answer)}.`);
  program.follow(Number(pid));
}

async function finish({ name, program }: Contender): Promise<void> {
  const answer = await program.next();
  if (answer !== 'finished') throw new BenchError(`${name} printed ${JSON.stringify(answer)}.`);
}

/** The topics through which a job's records pass on their way to its last `peek`. */
function repartitions({ topology, applicationId }: RaceJob): string[] {
  return topology === 'word-count' ? [`${applicationId}-words-repartition`] : [];
}

async function committed(progress: Progress, job: RaceJob, input: Input): Promise<void> {
  for (const [index, topic] of input.topics.entries())
    await reach(progress, topic, input.sizes[index]!);
  for (const topic of repartitions(job)) await reach(progress, topic, input.tally);
}

async function reach(progress: Progress, topic: string, records: number): Promise<void> {
  while ((await progress.committed(topic, PARTITIONS)) < records) await sleep(POLL_MS);
}

function check({ name }: Contender, digest: string | undefined, input: Input): void {
  if (digest === input.digest) return;
  throw new BenchError(`${name} gave a wrong result: ${String(digest)}, and not ${input.digest}.`);
}

async function withinLimit<T>(name: string, work: Promise<T>): Promise<T> {
  const limit = new AbortController();
  const late = sleep(GIVE_UP_MINUTES * 60_000, undefined, limit).then(() => {
    throw new BenchError(`${name} did not finish a run in ${GIVE_UP_MINUTES} minutes.`);
  });
  try {
    return await Promise.race([work, late]);
  } finally {
    limit.abort();
  }
}
