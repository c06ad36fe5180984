import { randomUUID } from 'node:crypto';
import path from 'node:path';
import { Program } from '../program';
import { whole } from '../report';
import { BenchError, type Context, type Measurement, type Table, summarise } from '../suite';
import { createTopic, fillTopic } from '../topics';
import type { AsyncJob } from './async/app';

const TERMS = { callMs: 10, concurrency: 500 };
const KEYS = 100_000;
const VARIANTS = [
  { guarantee: 'at-least-once', usesSignal: false },
  { guarantee: 'exactly-once', usesSignal: false },
  { guarantee: 'exactly-once', usesSignal: true },
] as const;

function* inputOf(records: number): Generator<[string, Buffer]> {
  for (let index = 0; index < records; index++)
    yield [`key-${index % KEYS}`, Buffer.from(String(index).padStart(64, '.'))];
}

/** Times an app from its first call until it has committed its last result. */
async function measure(job: AsyncJob, records: number): Promise<Measurement> {
  const program = new Program('streambed', process.execPath, [
    path.join(__dirname, 'async/app.js'),
  ]);
  try {
    await program.ask(job);
    const began = { atMs: performance.now(), cpuSeconds: program.cpuSeconds() };
    await program.ask({});
    const recordsPerSecond = (1000 * records) / (performance.now() - began.atMs);
    const cpuSecondsPerMillion = (1e6 * (program.cpuSeconds() - began.cpuSeconds)) / records;
    const peakRssBytes = program.peakRssBytes();
    const results = Number(await program.ask({}));
    if (results !== records) throw new BenchError(`${records} calls gave ${results} results.`);
    return { recordsPerSecond, cpuSecondsPerMillion, peakRssBytes };
  } finally {
    await program.end();
  }
}

/** mapValuesAsync from topic to topic. The calls' own time allows 50,000 records a second. */
export async function* asyncCalls(context: Context): AsyncIterable<Table> {
  const records = Math.ceil(1_000_000 * context.scale);
  const brokers = await context.brokers();
  const input = `input-${randomUUID()}`;
  await createTopic(brokers, input, 4);
  await fillTopic(brokers, input, inputOf(records));
  const rows = [];
  for (const variant of VARIANTS) {
    const runs = [];
    while (runs.length < context.runs) {
      const applicationId = `app-${randomUUID()}`;
      const places = { input, output: `${applicationId}-output`, stateDir: context.scratch };
      runs.push(
        await measure({ ...TERMS, ...variant, ...places, brokers, applicationId }, records),
      );
    }
    const { recordsPerSecond, cpuSecondsPerMillion, peakRssBytes } = summarise(runs);
    rows.push({
      Guarantee: variant.guarantee,
      'Uses the signal': variant.usesSignal ? 'yes' : 'no',
      'Records/s': Math.round(recordsPerSecond),
      'CPU s per million': Math.round(cpuSecondsPerMillion),
      'Peak RSS, MiB': Math.round(peakRssBytes / 2 ** 20),
    });
  }
  const workload = `${whole(records)} async calls of ${TERMS.callMs} ms, concurrency ${TERMS.concurrency}`;
  yield { workload, rows };
}
