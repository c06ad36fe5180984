// The app that the memory suite watches. Only its budget differs from the defaults.
import readline from 'node:readline';
import { KafkaStreams, type KafkaStreamsOptions, Serdes, StreamsBuilder } from 'streambed';
import { digest } from './records';

/** The first starts the app. The others are answered with the digest of their keys' values. */
type Request = { input: string; options: KafkaStreamsOptions } | { keys: string[] };

function fail(error: unknown): never {
  console.error(error);
  process.exit(1);
}

async function serve(): Promise<void> {
  let app: KafkaStreams | undefined;
  for await (const line of readline.createInterface(process.stdin)) {
    const request = JSON.parse(line) as Request;
    if ('keys' in request) {
      await app!.drain();
      const store = app!.store<string, Buffer>('latest');
      console.log(digest(request.keys.map((key) => store.get(key))));
      continue;
    }
    const builder = new StreamsBuilder();
    builder
      .stream(request.input, { key: Serdes.string, value: Serdes.bytes })
      .groupByKey()
      .reduce((_earlier, later) => later, { store: 'latest' });
    app = new KafkaStreams(builder.build(), request.options);
    app.on('error', fail);
    await app.start();
    console.log('started');
  }
  await app?.close();
}

serve().catch(fail);
