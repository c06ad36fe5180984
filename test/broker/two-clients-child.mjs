// Runs one app after another, each adding a record to a count, and prints what became of them.
// The argument is JSON:
//
//   options   of every app
//   apps      for each, the package to pass as kafkaClient, or null
//   beside    a package whose own consumer is connected meanwhile
//   reloads   each app gets a new copy of Streambed's JavaScript, on the same addon
import { createRequire } from 'node:module';
import { promisify } from 'node:util';

const require = createRequire(import.meta.url);
const { options, apps, beside, reloads } = JSON.parse(process.argv[2]);

async function runApp(name) {
  const { KafkaStreams, Serdes, StreamsBuilder } = require('streambed');
  const text = { key: Serdes.string, value: Serdes.string };
  const topic = options.applicationId;
  const builder = new StreamsBuilder();
  const counts = builder.stream(topic, text).groupByKey().count({ store: 'counts' });
  const versions = new Set();
  const hear = (line) => line.match(/(?<=librdkafka v)[\d.]+/)?.forEach((v) => versions.add(v));
  const app = new KafkaStreams(builder.build(), {
    ...options,
    kafkaClient: name === null ? undefined : await import(name),
    guarantee: 'exactly-once',
    topics: { [topic]: { partitions: 1 } },
    kafka: { debug: 'generic' },
    logger: { info: hear, warn: hear },
  });
  try {
    await app.start();
    await app.input(topic, text).send('key', 'value');
    await app.drain();
    return { versions: [...versions], count: app.store(counts).get('key') };
  } catch ({ code, message }) {
    return { code, message };
  } finally {
    await app.close();
  }
}

const settings = { 'bootstrap.servers': options.brokers.join(), 'group.id': 'beside' };
const consumer = beside && new (require(beside).KafkaConsumer)(settings, {});
const call = (method, ...args) => consumer && promisify(consumer[method]).apply(consumer, args);

await call('connect', {});
const outcomes = [];
for (const name of apps) {
  outcomes.push(await runApp(name));
  if (!reloads) continue;
  for (const file of Object.keys(require.cache)) {
    if (/[\\/]dist[\\/].*\.js$/.test(file)) Reflect.deleteProperty(require.cache, file);
  }
}
await call('queryWatermarkOffsets', options.applicationId, 0, 60_000);
await call('disconnect');
console.log(JSON.stringify(outcomes));
