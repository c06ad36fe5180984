// Streambed's side of a race, in a process of its own. java/JavaApp.java is the other side.
import { monitorEventLoopDelay } from 'node:perf_hooks';
import readline from 'node:readline';
import { KafkaStreams } from 'streambed';
import type { RaceJob, Report } from './protocol';
import { defineTopology } from './topologies';

/** Every reading of the event loop's delay includes this much. */
const DELAY_RESOLUTION_MS = 1;

/** Tells the race when the timed part starts and finishes, and watches the event loop meanwhile. */
class Stopwatch {
  readonly delay = monitorEventLoopDelay({ resolution: DELAY_RESOLUTION_MS });
  #started = false;
  #left: number;

  constructor(records: number) {
    this.#left = records;
  }

  readonly start = (): void => {
    if (this.#started) return;
    this.#started = true;
    this.delay.enable();
    console.log(`started ${process.pid}`);
  };

  readonly tally = (): void => {
    this.start();
    if (--this.#left === 0) this.finish();
  };

  finish(): void {
    this.delay.disable();
    console.log('finished');
  }
}

function fail(error: unknown): never {
  console.error(error);
  process.exit(1);
}

/** As Digest.Counts in Java. */
function digestCounts(app: KafkaStreams): string {
  let [size, sum] = [0, 0];
  for (const [key, count] of app.store<string, number>('counts').all()) {
    let hash = count;
    for (let at = 0; at < key.length; at++) hash = Math.imul(hash ^ key.charCodeAt(at), 0x01000193);
    size++;
    sum = (sum + hash) | 0;
  }
  return `${size} rows, hash ${sum}`;
}

/** @returns What closes the app. */
async function start(job: RaceJob): Promise<() => Promise<Report>> {
  const stopwatch = new Stopwatch(job.mode === 'process' ? job.tally : -1);
  const app = new KafkaStreams(defineTopology(job, stopwatch.start, stopwatch.tally), {
    applicationId: job.applicationId,
    brokers: job.brokers.split(','),
    stateDir: job.stateDir,
    guarantee: job.guarantee,
    commitIntervalMs: job.commitIntervalMs,
    memoryBudgetBytes: job.memoryBudgetBytes,
    producer: { 'compression.codec': job.compression },
    rocksdbConfigSetter: {
      // As Java Kafka Streams has it.
      setConfig(_storeName, options) {
        options.compression = 'none';
      },
    },
  });
  app.on('error', fail);
  if (job.mode === 'restore') app.on('restore', stopwatch.start);
  await app.start();
  if (job.mode === 'live') stopwatch.start();
  if (job.mode !== 'process') stopwatch.finish();
  return async () => {
    const digest = job.mode === 'restore' ? digestCounts(app) : undefined;
    await app.close();
    const { delay } = stopwatch;
    return { digest, eventLoopP99Ms: delay.percentile(99) / 1e6, eventLoopMaxMs: delay.max / 1e6 };
  };
}

async function serve(): Promise<void> {
  let close: (() => Promise<Report>) | undefined;
  for await (const request of readline.createInterface(process.stdin)) {
    if (close === undefined) {
      close = await start(JSON.parse(request) as RaceJob);
    } else {
      console.log(JSON.stringify(await close()));
      close = undefined;
    }
  }
  await close?.();
}

serve().catch(fail);
