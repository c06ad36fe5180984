// Streambed's side of a race, in a process of its own. java/JavaApp.java is the other side.
import readline from 'node:readline';
import { KafkaStreams, Serdes, StreamsBuilder } from 'streambed';
import type { Job } from './job';

const TOPOLOGIES = {
  'keyed-count'(builder: StreamsBuilder, job: Job, onRecord: () => void) {
    builder
      .stream(job.input, { key: Serdes.string, value: Serdes.string })
      .peek(onRecord)
      .groupByKey()
      .count({ store: 'counts' })
      .toStream()
      .to(job.output);
  },
};

function fail(error: unknown): never {
  console.error(error);
  process.exit(1);
}

async function start(job: Job): Promise<KafkaStreams> {
  const builder = new StreamsBuilder();
  let started = false;
  TOPOLOGIES[job.topology](builder, job, () => {
    if (started) return;
    started = true;
    console.log('started');
  });
  const app = new KafkaStreams(builder.build(), {
    applicationId: job.applicationId,
    brokers: [job.brokers],
    stateDir: job.stateDir,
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
  await app.start();
  return app;
}

async function serve(): Promise<void> {
  let app: KafkaStreams | undefined;
  for await (const request of readline.createInterface(process.stdin)) {
    if (app === undefined) {
      app = await start(JSON.parse(request) as Job);
    } else {
      await app.close();
      app = undefined;
      console.log('closed');
    }
  }
  await app?.close();
}

serve().catch(fail);
