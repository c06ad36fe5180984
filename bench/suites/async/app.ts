// One run of the suite `async`, in a process of its own.
import readline from 'node:readline';
import { KafkaStreams, Serdes, StreamsBuilder } from 'streambed';

export interface AsyncJob {
  readonly brokers: string;
  readonly applicationId: string;
  readonly input: string;
  readonly output: string;
  readonly stateDir: string;
  readonly guarantee: 'at-least-once' | 'exactly-once';
  readonly callMs: number;
  readonly concurrency: number;
  /** Each call listens to its AbortSignal, as fetch() does. */
  readonly usesSignal: boolean;
}

/** Answers the first request at the first call, the second once drained, and the third with the count. */
async function serve(): Promise<void> {
  const requests = readline.createInterface(process.stdin)[Symbol.asyncIterator]();
  const job = JSON.parse((await requests.next()).value as string) as AsyncJob;
  const serdes = { key: Serdes.string, value: Serdes.string };
  const builder = new StreamsBuilder();
  let calls = 0;
  builder
    .stream(job.input, serdes)
    .mapValuesAsync(
      (value, _key, context) =>
        new Promise<string | null>((resolve, reject) => {
          if (calls++ === 0) console.log('started');
          if (job.usesSignal) context.signal.addEventListener('abort', reject);
          setTimeout(resolve, job.callMs, value);
        }),
      { value: Serdes.string, concurrency: job.concurrency },
    )
    .to(job.output);
  const { applicationId, stateDir, guarantee } = job;
  const app = new KafkaStreams(builder.build(), {
    applicationId,
    stateDir,
    guarantee,
    brokers: [job.brokers],
    topics: { [job.output]: { partitions: 4 } },
  });
  await app.start();
  await requests.next();
  await app.drain();
  console.log('drained');
  await requests.next();
  let results = 0;
  for await (const { value } of app.output(job.output, serdes, { follow: false }))
    if (value !== null) results++;
  await app.close();
  console.log(results);
}

void serve();
