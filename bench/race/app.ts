// Streambed's side of a race, in a process of its own. java/JavaApp.java is the other side.
import { monitorEventLoopDelay } from 'node:perf_hooks';
import readline from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { KafkaStreams } from 'streambed';
import type { Outcome, RaceJob, Reading } from './protocol';
import defineTopology, { rocksdbConfigSetter } from './topologies/define';

/** Every reading of the event loop's delay includes this much. */
const DELAY_RESOLUTION_MS = 1;
const COMPACTION_POLL_MS = 10;

function fail(error: unknown): never {
  console.error(error);
  process.exit(1);
}

function createApp(job: RaceJob): KafkaStreams {
  const options = {
    applicationId: job.applicationId,
    brokers: job.brokers.split(','),
    stateDir: job.stateDir,
    commitIntervalMs: job.commitIntervalMs,
    memoryBudgetBytes: job.memoryBudgetBytes,
    producer: { 'compression.codec': job.compression },
    // The referee has written the changelog, so the group has none of the offsets that go with it.
    ...(job.mode === 'restore' && { consumer: { 'auto.offset.reset': 'earliest' } }),
  };
  const { threads } = job;
  if (threads === 1)
    return new KafkaStreams(defineTopology(job), { ...options, rocksdbConfigSetter });
  const module = require.resolve('./topologies/define');
  return new KafkaStreams({ module, data: job }, { ...options, threads });
}

/** One app, from its job until it is closed. */
class Entry {
  readonly #app: KafkaStreams;
  readonly #delay = monitorEventLoopDelay({ resolution: DELAY_RESOLUTION_MS });
  #isTimed = false;

  constructor(private readonly job: RaceJob) {
    this.#app = createApp(job).on('error', fail);
  }

  async start(): Promise<void> {
    const isRestore = this.job.mode === 'restore';
    if (isRestore) this.#app.on('restore', this.#startClock);
    await this.#app.start();
    this.#startClock();
    if (!isRestore) return;
    while (this.#isCompacting()) await sleep(COMPACTION_POLL_MS);
    console.log('settled');
  }

  read(): Reading {
    const delay = this.#delay;
    return { eventLoopP99Ms: delay.percentile(99) / 1e6, eventLoopMaxMs: delay.max / 1e6 };
  }

  async close(): Promise<Outcome> {
    this.#delay.disable();
    const { tasks } = this.#app.metrics();
    if (tasks.length === 0) throw new Error('The app has no metrics of tasks.');
    let dropped = 0;
    // Most late records count as dropped too.
    for (const task of tasks) dropped += Math.max(task.recordsLateTotal, task.recordsDroppedTotal);
    const digest = this.job.mode === 'restore' ? this.#digestCounts() : undefined;
    await this.#app.close();
    return { dropped, digest };
  }

  readonly #startClock = (): void => {
    if (this.#isTimed) return;
    this.#isTimed = true;
    this.#delay.enable();
    console.log(`started ${process.pid}`);
  };

  #isCompacting(): boolean {
    return this.#app
      .metrics()
      .stores.some((store) =>
        [
          store.memTableFlushPending,
          store.numRunningFlushes,
          store.compactionPending,
          store.numRunningCompactions,
        ].some((work) => work !== 0),
      );
  }

  /** As Digest.Counts in Java. */
  #digestCounts(): string {
    let [size, sum] = [0, 0];
    for (const [key, count] of this.#app.store<string, number>('counts').all()) {
      let hash = count;
      for (let at = 0; at < key.length; at++)
        hash = Math.imul(hash ^ key.charCodeAt(at), 0x01000193);
      size++;
      sum = (sum + hash) | 0;
    }
    return `${size} rows, hash ${sum}`;
  }
}

async function serve(): Promise<void> {
  let entry: Entry | undefined;
  for await (const line of readline.createInterface(process.stdin)) {
    const request = JSON.parse(line) as object;
    if (entry === undefined) {
      entry = new Entry(request as RaceJob);
      await entry.start();
    } else if ('action' in request && request.action === 'read') {
      console.log(JSON.stringify(entry.read()));
    } else {
      console.log(JSON.stringify(await entry.close()));
      entry = undefined;
    }
  }
  await entry?.close();
}

serve().catch(fail);
