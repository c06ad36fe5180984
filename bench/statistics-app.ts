// One run of the suite `statistics`, in a process of its own: it loads the input, and then counts it.
import readline from 'node:readline';
import { KafkaStreams, type RocksDBOptions, Serdes, StreamsBuilder } from 'streambed';

export interface StatisticsJob {
  readonly stateDir: string;
  readonly records: number;
  readonly keys: number;
  /** Undefined leaves the default. */
  readonly level: RocksDBOptions['statisticsLevel'] | undefined;
}

const text = { key: Serdes.string, value: Serdes.string };
const SENDS_AT_ONCE = 10_000;

async function startApp(job: StatisticsJob, applicationId: string, builder: StreamsBuilder) {
  const app = new KafkaStreams(builder.build(), {
    applicationId,
    stateDir: job.stateDir,
    guarantee: 'at-least-once',
    // Its record cache holds few of the keys, so most records read RocksDB.
    memoryBudgetBytes: 32 * 2 ** 20,
    logger: { info: () => undefined, warn: console.error },
    rocksdbConfigSetter: {
      setConfig(_storeName, options) {
        options.statisticsLevel = job.level ?? options.statisticsLevel;
      },
    },
  });
  await app.start();
  return app;
}

async function load(job: StatisticsJob): Promise<void> {
  const builder = new StreamsBuilder();
  builder.stream('nothing', text).foreach(() => undefined);
  const app = await startApp(job, 'loader', builder);
  const input = app.input('input', text);
  for (let index = 0; index < job.records; index++) {
    // A prime stride visits the keys far apart.
    const sent = input.send(`key-${(index * 104_729) % job.keys}`, '');
    if (index % SENDS_AT_ONCE === 0) await sent;
  }
  await app.close();
}

async function count(job: StatisticsJob): Promise<KafkaStreams> {
  const builder = new StreamsBuilder();
  builder.stream('input', text).groupByKey().count({ store: 'counts' });
  const app = await startApp(job, 'counter', builder);
  await app.drain();
  return app;
}

/** Answers the first request once loaded, the second once counted, and the third with the sum. */
async function serve(): Promise<void> {
  const requests = readline.createInterface(process.stdin)[Symbol.asyncIterator]();
  const job = JSON.parse((await requests.next()).value as string) as StatisticsJob;
  await load(job);
  console.log('loaded');
  await requests.next();
  const app = await count(job);
  console.log('counted');
  await requests.next();
  let sum = 0;
  for (const [, counted] of app.store<string, number>('counts').all()) sum += counted;
  await app.close();
  console.log(sum);
}

void serve();
