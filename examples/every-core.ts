// Counts a topic's records by key, with one process on each core of this host.
import cluster from 'node:cluster';
import os from 'node:os';
import path from 'node:path';
import { parseArgs } from 'node:util';
import { KafkaStreams, Serdes, StreamsBuilder } from 'streambed';

const USAGE =
  'Usage: every-core --brokers HOST:PORT [--processes N] [--state-dir DIR] [--application-id ID]';
const RESTART_DELAY_MS = 1000;

const { values: flags } = parseArgs({
  options: {
    brokers: { type: 'string' },
    processes: { type: 'string', default: String(os.availableParallelism()) },
    'state-dir': { type: 'string', default: 'streambed-state' },
    'application-id': { type: 'string', default: 'every-core' },
  },
});

/** Keeps one process in each numbered slot, and passes a stop on to them all. */
function supervise(processes: number): void {
  let stopping = false;
  const fill = (slot: number): void => {
    if (stopping) return;
    cluster.fork({ SLOT: String(slot) }).once('exit', () => {
      if (!stopping) setTimeout(fill, RESTART_DELAY_MS, slot);
    });
  };
  for (let slot = 0; slot < processes; slot++) fill(slot);
  for (const signal of ['SIGTERM', 'SIGINT']) {
    process.on(signal, () => {
      stopping = true;
      for (const worker of Object.values(cluster.workers ?? {})) worker?.process.kill('SIGTERM');
    });
  }
}

async function work(slot: string, brokers: string[]): Promise<void> {
  const applicationId = flags['application-id'];
  const topic = `${applicationId}-events`;
  const builder = new StreamsBuilder();
  builder
    .stream(topic, { key: Serdes.string, value: Serdes.bytes })
    .groupByKey()
    .count({ store: 'counts' });

  const app = new KafkaStreams(builder.build(), {
    applicationId,
    brokers,
    topics: { [topic]: { partitions: 12 } },
    // A restarted process keeps its slot, and so gets back its state directory and its tasks.
    stateDir: path.join(flags['state-dir'], slot),
    consumer: { 'group.instance.id': `${os.hostname()}-${slot}`, 'session.timeout.ms': 45_000 },
    // The budget is for each process, and its default assumes that there is one.
    memoryBudgetBytes: 256 * 2 ** 20,
  });
  app.on('error', fail);
  app.on('restore', ({ phase, partition, startOffset, endOffset }) => {
    if (phase !== 'end') return;
    console.log(
      `slot ${slot} (pid ${process.pid}): partition ${partition}, replayed ${endOffset - startOffset}`,
    );
  });
  for (const signal of ['SIGTERM', 'SIGINT']) {
    process.on(signal, () => void app.close().then(() => process.exit(0), fail));
  }
  await app.start().catch((error: unknown) => {
    if (app.state !== 'closed') throw error;
  });
}

function fail(error: unknown): never {
  console.error('every-core:', error instanceof Error ? error.message : error);
  process.exit(1);
}

if (flags.brokers === undefined || !/^[1-9]\d{0,2}$/.test(flags.processes)) fail(USAGE);
if (cluster.isPrimary) supervise(Number(flags.processes));
else work(process.env.SLOT ?? '0', flags.brokers.split(',')).catch(fail);
