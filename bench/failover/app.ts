// Streambed's side of the failover benchmark. java/FailoverApp.java is the other side.
import { randomFillSync } from 'node:crypto';
import readline from 'node:readline';
import { KafkaStreams, Serdes, StreambedError, StreamsBuilder } from 'streambed';
import { CLOCK_KEYS, type FailoverJob, type Status } from './protocol';

const processedAtMs = CLOCK_KEYS.map(() => 0);

const countOf = (row: Buffer | null | undefined): number => (row?.length ? row.readInt32BE() : 0);

function fail(error: unknown): never {
  console.error(error);
  process.exit(1);
}

function start(job: FailoverJob): KafkaStreams {
  const update = (key: string, count: number, row: Buffer): Buffer => {
    if (countOf(row) !== count - 1) throw new Error(`${key} is at ${countOf(row)} for ${count}`);
    const next = randomFillSync(Buffer.allocUnsafe(job.rowBytes));
    next.writeInt32BE(count);
    const partition = CLOCK_KEYS.indexOf(key);
    if (partition >= 0) processedAtMs[partition] = Date.now();
    return next;
  };
  const builder = new StreamsBuilder();
  builder
    .stream(job.input, { key: Serdes.string, value: Serdes.int })
    .groupByKey()
    .aggregate<Buffer>(() => Buffer.alloc(0), update, { value: Serdes.bytes, store: 'rows' })
    .toStream()
    .mapValues(countOf, { value: Serdes.long })
    .to(job.output);
  const app = new KafkaStreams(builder.build(), {
    applicationId: job.applicationId,
    brokers: [job.brokers],
    stateDir: job.stateDir,
    guarantee: 'exactly-once',
    standbyReplicas: 1,
    commitIntervalMs: job.commitIntervalMs,
    memoryBudgetBytes: job.memoryBudgetBytes,
    consumer: { 'session.timeout.ms': job.sessionTimeoutMs },
    producer: { 'compression.codec': job.compression },
  });
  app.on('error', fail);
  app.start().catch(fail);
  return app;
}

async function clockOf(app: KafkaStreams, key: string): Promise<number> {
  try {
    return countOf(
      await app.query<string, Buffer>('rows', { stale: true, timeoutMs: 50 }).get(key),
    );
  } catch (error) {
    if (error instanceof StreambedError) return 0;
    throw error;
  }
}

async function statusOf(app: KafkaStreams): Promise<Status> {
  return { clocks: await Promise.all(CLOCK_KEYS.map((key) => clockOf(app, key))), processedAtMs };
}

async function serve(): Promise<never> {
  let app: KafkaStreams | undefined;
  for await (const request of readline.createInterface(process.stdin)) {
    app ??= start(JSON.parse(request) as FailoverJob);
    console.log(JSON.stringify(await statusOf(app)));
  }
  process.exit(0);
}

serve().catch(fail);
