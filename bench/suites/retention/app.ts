// The apps that the retention suite watches. Each keeps a record for one period.
import readline from 'node:readline';
import {
  type KStream,
  KafkaStreams,
  type KafkaStreamsOptions,
  Serdes,
  StreamsBuilder,
  Windows,
} from 'streambed';
import { PERIOD_MS, type Workload, isLeft, timeOf } from './records';

type Input = KStream<string | null, Buffer | null>;

const SCRAPE_MS = 250;
const bytes = { key: Serdes.string, value: Serdes.bytes };
const later = <T>(_earlier: T, value: T): T => value;

/** Each gives one result for each key, once the key's period is over or, in a join, at once. */
const OPERATORS: Record<Workload, (input: Input, onResult: () => void) => void> = {
  window(input, onResult) {
    input
      .groupByKey()
      .windowedBy(Windows.tumbling({ sizeMs: PERIOD_MS }), { emit: 'final' })
      .reduce(later)
      .toStream()
      .foreach(onResult);
  },
  join(input, onResult) {
    const window = { beforeMs: PERIOD_MS / 2, afterMs: PERIOD_MS / 2, graceMs: 0 };
    input
      .filter((_key, value) => isLeft(value!))
      .outerJoin(
        input.filterNot((_key, value) => isLeft(value!)),
        later,
        { window },
      )
      .foreach(onResult);
  },
  suppress(input, onResult) {
    input
      .groupByKey()
      .windowedBy(Windows.tumbling({ sizeMs: PERIOD_MS }))
      .reduce(later)
      .suppress({ until: 'window-closes' })
      .toStream()
      .foreach(onResult);
  },
  ttl(input, onResult) {
    input
      .toTable({ store: { name: 'rows', ttlMs: PERIOD_MS, caching: false } })
      .toStream()
      .filter((_key, value) => value === null)
      .foreach(onResult);
  },
};

export interface RetentionJob {
  readonly workload: Workload;
  readonly input: string;
  readonly options: KafkaStreamsOptions;
}

function fail(error: unknown): never {
  console.error(error);
  process.exit(1);
}

/** Answers the first request once started, and the second with the number of results. */
async function serve(): Promise<void> {
  const requests = readline.createInterface(process.stdin)[Symbol.asyncIterator]();
  const job = JSON.parse((await requests.next()).value as string) as RetentionJob;
  const builder = new StreamsBuilder();
  let results = 0;
  OPERATORS[job.workload](
    builder.stream(job.input, { ...bytes, timestamp: (_key, value) => timeOf(value) }),
    () => {
      results++;
    },
  );
  const app = new KafkaStreams(builder.build(), job.options).on('error', fail);
  await app.start();
  setInterval(() => app.metrics(), SCRAPE_MS).unref();
  console.log('started');
  await requests.next();
  await app.drain();
  await app.close();
  console.log(results);
}

serve().catch(fail);
