// Gives an app twenty times more state than its memory budget, and watches it from outside.
import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { Program } from '../program';
import { Progress } from '../progress';
import { whole } from '../report';
import { BenchError, type Context, type Result, summarise } from '../suite';
import { createTopic, deleteTopic, fillTopic } from '../topics';
import { bytesUnder, watch } from '../watch';
import { Records } from './memory/records';

const MIB = 2 ** 20;
const STATE_BYTES = 5120 * MIB;
const STORES = 64;
const BUDGET_BYTES = 256 * MIB;
const RSS_LIMIT_BYTES = BUDGET_BYTES + 150 * MIB;
/** Memory is level if the last quarter's peak is within this factor of the peak before it. */
const LEVEL_FACTOR = 1.05;
/** The default `maxOpenFiles` of each store. */
const FILE_LIMIT = STORES * 256;
/** Five times the default commit interval. */
const GAP_LIMIT_SECONDS = 5;
const PARTS = 8;

interface Sample {
  readonly rssBytes: number;
  readonly openFiles: number;
}

/** The greatest value in each of PARTS equal spans of the run. */
function peaks(samples: Sample[], figure: 'rssBytes' | 'openFiles'): number[] {
  return Array.from({ length: PARTS }, (_, part) => {
    const span = samples.slice(
      Math.floor((part * samples.length) / PARTS),
      Math.ceil(((part + 1) * samples.length) / PARTS),
    );
    return Math.max(...span.map((sample) => sample[figure]));
  });
}

function findings(samples: Sample[], peakRssBytes: number, longestGapSeconds: number): string[] {
  const rss = peaks(samples, 'rssBytes');
  const files = peaks(samples, 'openFiles');
  const growth = Math.max(...rss.slice(-PARTS / 4)) / Math.max(...rss.slice(0, -PARTS / 4));
  const verdict = (claim: string, value: number, limit: number, show: (n: number) => string) =>
    `${claim}: ${value <= limit ? 'yes' : 'NO'} (${show(value)}, limit ${show(limit)})`;
  return [
    verdict(
      'Memory stays in bounds',
      peakRssBytes,
      RSS_LIMIT_BYTES,
      (n) => `${whole(n / MIB)} MiB`,
    ),
    verdict('Memory levels off', growth, LEVEL_FACTOR, (n) => `${n.toFixed(2)} times`),
    verdict('Open files stay in bounds', Math.max(...files), FILE_LIMIT, whole),
    verdict(
      'Commits never freeze',
      longestGapSeconds,
      GAP_LIMIT_SECONDS,
      (n) => `${n.toFixed(1)} s`,
    ),
    `Peak resident MiB in each eighth of the run: ${rss.map((n) => whole(n / MIB)).join(' ')}`,
    `Peak open files in each eighth of the run: ${files.map(whole).join(' ')}`,
  ];
}

/** One run, whatever `context.runs` says: it is long, and its figures are extremes. */
export async function* memory(context: Context): AsyncIterable<Result> {
  const stateBytes = Math.ceil(STATE_BYTES * context.scale);
  const workload = `${whole(stateBytes / MIB)} MiB of state in ${STORES} stores`;
  const brokers = await context.brokers();
  const applicationId = `app-${randomUUID()}`;
  const input = `${applicationId}-input`;
  const stateDir = path.join(context.scratch, applicationId);
  const records = new Records();

  context.host.say(`${workload}: loading the input`);
  await createTopic(brokers, input, STORES);
  await fillTopic(brokers, input, records.upTo(stateBytes));

  context.host.say(`${workload}: running the app`);
  const progress = await Progress.watch(brokers, applicationId);
  const app = new Program('the app', process.execPath, [path.join(__dirname, 'memory', 'app.js')]);
  let watched, measurement;
  try {
    const options = {
      applicationId,
      brokers: [brokers],
      stateDir,
      guarantee: 'at-least-once' as const,
      memoryBudgetBytes: BUDGET_BYTES,
    };
    await app.ask({ input, options });
    const cpuAtStart = app.cpuSeconds();
    watched = await watch(
      () => progress.committed(input, STORES),
      records.count,
      () => ({ rssBytes: app.rssBytes(), openFiles: app.openFiles() }),
    );
    measurement = {
      recordsPerSecond: records.count / watched.samples.at(-1)!.seconds,
      cpuSecondsPerMillion: (app.cpuSeconds() - cpuAtStart) / (records.count / 1e6),
      peakRssBytes: app.peakRssBytes(),
    };
    const { keys, expected } = records.sample();
    if ((await app.ask({ keys })) !== expected)
      throw new BenchError('the stores hold wrong values.');
  } finally {
    await app.end();
    await progress.close();
  }
  const diskBytes = bytesUnder(stateDir);
  fs.rmSync(stateDir, { recursive: true });
  for (const topic of [input, `${applicationId}-latest-changelog`])
    await deleteTopic(brokers, topic);

  yield {
    workload,
    streambed: summarise([measurement]),
    peers: {},
    notes: [
      ...findings(watched.samples, measurement.peakRssBytes, watched.longestGapSeconds),
      `The stores took ${whole(diskBytes / MIB)} MiB of disk`,
    ],
  };
}
