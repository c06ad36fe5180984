// Counts the words of text files into a persistent store, and prints the ten most frequent.
import path from 'node:path';
import { parseArgs } from 'node:util';
import { KafkaStreams, Serdes, StreambedError, StreamsBuilder } from 'streambed';
import { InputError, openText, wordsOf } from './text';

const USAGE = `Usage: npm start -- [--state-dir DIR] [--brokers HOST:PORT] [--application-id ID] [FILE...]

Adds the words of each FILE, or of the README, to the stored counts and prints the top ten.
Each FILE must be UTF-8 text.
  --state-dir DIR       where the counts are kept (default ./streambed-state)
  --brokers HOST:PORT   Kafka brokers, separated by commas (default: the embedded log)
  --application-id ID   the prefix of the topics (default word-count)`;

type Count = readonly [word: string, count: number];

function readArguments() {
  try {
    return parseArgs({
      allowPositionals: true,
      options: {
        'state-dir': { type: 'string' },
        brokers: { type: 'string' },
        'application-id': { type: 'string' },
        help: { type: 'boolean', short: 'h' },
      },
    });
  } catch (error) {
    throw new InputError(`${(error as Error).message}\n\n${USAGE}`);
  }
}

/** The most frequent first. Equal counts go in the order of the words' code points. */
function byRank([word, count]: Count, [otherWord, otherCount]: Count): number {
  return otherCount - count || Buffer.compare(Buffer.from(word), Buffer.from(otherWord));
}

/** Holds eleven entries at most, since a store may be larger than memory. */
function topTen(counts: Iterable<Count>): Count[] {
  let top: Count[] = [];
  for (const entry of counts) {
    const last = top[9];
    if (last === undefined || byRank(entry, last) < 0)
      top = [...top, entry].sort(byRank).slice(0, 10);
  }
  return top;
}

async function main(): Promise<void> {
  const { values: flags, positionals } = readArguments();
  if (flags.help) {
    console.log(USAGE);
    return;
  }
  const names =
    positionals.length > 0 ? positionals : [path.join(__dirname, '..', '..', 'README.md')];
  const files = [];
  for (const name of names) files.push(await openText(name));

  const applicationId = flags['application-id'] ?? 'word-count';
  const linesTopic = `${applicationId}-lines`;
  const totalsTopic = `${applicationId}-totals`;
  const text = { key: Serdes.string, value: Serdes.nullable(Serdes.string) };

  const builder = new StreamsBuilder();
  const counts = builder
    .stream(linesTopic, text)
    .flatMapValues((line) => wordsOf(line ?? ''))
    .groupBy((_key, word) => word, { key: Serdes.string })
    .count({ store: 'counts' });
  counts.toStream().to(totalsTopic);

  const app = new KafkaStreams(builder.build(), {
    applicationId,
    ...(flags.brokers !== undefined && { brokers: flags.brokers.split(',') }),
    ...(flags['state-dir'] !== undefined && { stateDir: flags['state-dir'] }),
    memoryBudgetBytes: 128 * 2 ** 20,
    topics: { [linesTopic]: { partitions: 4 }, [totalsTopic]: { partitions: 4 } },
  });
  app.on('error', report);
  try {
    await app.start();
    const input = app.input(linesTopic, text);
    for (const file of files) {
      // Sends made together travel as one batch, and waiting for it keeps memory bounded.
      for await (const lines of file)
        await Promise.all(lines.map((line) => input.send(null, line)));
    }
    await app.drain();
    for (const [word, count] of topTen(app.store(counts).all())) console.log(`${word}\t${count}`);
  } finally {
    await app.close();
  }
}

/** Only the first failure is shown, since those after it follow from it. */
function report(error: unknown): void {
  if (process.exitCode) return;
  process.exitCode = 1;
  const explained = error instanceof InputError || error instanceof StreambedError;
  console.error('word-count:', explained ? error.message : error);
}

main().catch(report);
