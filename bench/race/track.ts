// Runs one app of a workload on one contender, and measures it.
import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Program } from '../program';
import { BenchError } from '../suite';
import { bytesUnder } from '../watch';
import type { Latency, Run } from './figures';
import type { Outcome, RaceJob, Reading } from './protocol';
import type { Input, Pace, Referee, Route } from './referee';
import { type Workload, budgetOf } from './workloads';

/** The default of both engines under exactly-once. */
const COMMIT_INTERVAL_MS = 100;
const GIVE_UP_MINUTES = 20;

export interface Contender {
  readonly name: 'streambed' | 'java';
  readonly program: Program;
  readonly threads: number;
}

/** What the runs of all workloads share. */
export interface Venue {
  readonly referee: Referee;
  readonly brokers: string;
  readonly avro: RaceJob['avro'];
  readonly scratch: string;
  /** How long a settled app with a wrong output is given to write more. */
  readonly patienceMs: number;
}

/** Takes the figures of a run up to now. */
type Lap = () => Promise<Omit<Run, 'stateBytes'>>;

export class Track {
  readonly #referee: Referee;

  constructor(
    private readonly workload: Workload,
    private readonly venue: Venue,
  ) {
    this.#referee = venue.referee;
  }

  /** Times a new app on the input, and checks its result. */
  run(contender: Contender, input: Input): Promise<Run> {
    return this.workload.shape === 'changelog'
      ? this.#restore(contender, input)
      : this.#process(contender, input);
  }

  /** Times an app that reads the input and does nothing with it. */
  ceiling(contender: Contender, input: Input): Promise<Run> {
    return this.#withJob(contender, { topology: 'ceiling', inputs: input.topics }, async (job) => {
      const lap = await startClock(contender, job, input);
      await contender.program.during(this.#referee.awaitSettled(routeOf(job, input.consumed)));
      const figures = await lap();
      await close(contender);
      return { ...figures, stateBytes: 0 };
    });
  }

  /** Feeds a new app live records like those of the input. Only a table is read from the input. */
  latency(contender: Contender, input: Input, pace: Pace): Promise<Latency[]> {
    const { program } = contender;
    return this.#withJob(contender, { mode: 'live' }, async (job) => {
      const tables = job.topology === 'table-join' ? input.topics.slice(1) : [];
      const streams = input.topics.filter((topic) => !tables.includes(topic));
      const live = streams.map((_, index) => `${job.applicationId}-live-${index}`);
      await this.#referee.create(live);
      await start(contender, { ...job, inputs: [...live, ...tables] });
      if (tables.length > 0) await program.during(this.#referee.awaitSettled(routeOf(job, tables)));
      const periods = await program.during(
        this.#referee.pace(routeOf(job, live), input.spec, pace),
      );
      await close(contender);
      return periods;
    });
  }

  /** The run ends at the last time that the app settled, after which its output did not change. */
  #process(contender: Contender, input: Input): Promise<Run> {
    const { comparison } = this.workload;
    const { patienceMs } = this.venue;
    return this.#withJob(contender, { inputs: input.topics }, async (job) => {
      const lap = await startClock(contender, job, input);
      const laps: Awaited<ReturnType<Lap>>[] = [];
      const output = await contender.program.during(
        this.#referee.awaitResult(
          { ...routeOf(job, input.consumed), ...comparison, expected: input.digest, patienceMs },
          async () => void laps.push(await lap()),
        ),
      );
      await close(contender);
      check(contender, await this.#referee.finalDigest(job.output, comparison, output), input);
      return { ...laps.at(-1)!, stateBytes: bytesUnder(job.stateDir) };
    });
  }

  /** The app has no input to process, so the changelog stays as it is for the next. */
  #restore(contender: Contender, input: Input): Promise<Run> {
    return this.#withJob(contender, { mode: 'restore' }, async (job) => {
      // Streambed refuses a store whose input is another topic than in the last run.
      const inputs = [`${input.name}-no-input`];
      await this.#referee.deleteStartingWith(inputs);
      await this.#referee.create(inputs);
      const lap = await startClock(contender, { ...job, inputs, applicationId: input.name }, input);
      match(contender, await contender.program.next(), /^settled$/);
      const figures = await lap();
      check(contender, (await close(contender)).digest, input);
      return { ...figures, stateBytes: bytesUnder(job.stateDir) };
    });
  }

  /** Gives a job an id, an output topic and a state directory, for as long as it runs. */
  async #withJob<T>(
    { name, threads }: Contender,
    parts: Partial<RaceJob>,
    use: (job: RaceJob) => Promise<T>,
  ): Promise<T> {
    const { brokers, avro, scratch } = this.venue;
    const applicationId = `bench-app-${randomUUID()}`;
    const job: RaceJob = {
      topology: this.workload.topology,
      mode: 'process',
      brokers,
      avro,
      applicationId,
      inputs: [],
      output: `${applicationId}-output`,
      stateDir: path.join(scratch, applicationId),
      commitIntervalMs: COMMIT_INTERVAL_MS,
      memoryBudgetBytes: budgetOf(this.workload),
      compression: 'lz4',
      threads,
      ...parts,
    };
    fs.mkdirSync(job.stateDir, { recursive: true });
    await this.#referee.create([job.output]);
    const result = await withinLimit(name, use(job));
    await this.#referee.deleteStartingWith([applicationId]);
    fs.rmSync(job.stateDir, { recursive: true, force: true });
    return result;
  }
}

function routeOf({ applicationId, output }: RaceJob, topics: readonly string[]): Route {
  return { group: applicationId, topics, output };
}

async function start(contender: Contender, job: RaceJob): Promise<void> {
  const [, pid] = match(contender, await contender.program.ask(job), /^started (\d+)$/);
  contender.program.follow(Number(pid));
}

async function startClock(contender: Contender, job: RaceJob, { records }: Input): Promise<Lap> {
  const { program } = contender;
  await start(contender, job);
  const [startedAt, cpuAtStart] = [performance.now(), program.cpuSeconds()];
  program.resetPeakRss();
  return async () => {
    const seconds = (performance.now() - startedAt) / 1000;
    return {
      seconds,
      recordsPerSecond: records / seconds,
      cpuSecondsPerMillion: (program.cpuSeconds() - cpuAtStart) / (records / 1e6),
      peakRssBytes: program.peakRssBytes(),
      ...(JSON.parse(await program.ask({ action: 'read' })) as Reading),
    };
  };
}

/** An app that drops records has less to do, so its run does not count. */
async function close({ name, program }: Contender): Promise<Outcome> {
  const outcome = JSON.parse(await program.ask({ action: 'close' })) as Outcome;
  if (outcome.dropped === 0) return outcome;
  throw new BenchError(`${name} dropped records, as late or otherwise: ${outcome.dropped}.`);
}

function match({ name }: Contender, line: string, expected: RegExp): string[] {
  const found = expected.exec(line);
  if (found === null) throw new BenchError(`${name} printed ${JSON.stringify(line)}.`);
  return found;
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
