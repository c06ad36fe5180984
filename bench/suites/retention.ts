// Runs each operator whose state expires for 200 retention periods, to see its costs level off.
import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { Program } from '../program';
import { Progress } from '../progress';
import { whole } from '../report';
import { BenchError, type Context, type Table } from '../suite';
import { createTopic, deleteTopic, fillTopic } from '../topics';
import { type Moment, bytesUnder, watch } from '../watch';
import type { RetentionJob } from './retention/app';
import { PERIODS, WORKLOADS, type Workload, recordsOf } from './retention/records';

const MIB = 2 ** 20;
const KEYS_PER_PERIOD = 5000;
const BUDGET_BYTES = 128 * MIB;
const PARTITIONS = 32;
const PARTS = 5;

interface Sample extends Moment {
  readonly rssBytes: number;
  readonly diskBytes: number;
  readonly cpuSeconds: number;
}

/** Each figure in each of PARTS equal spans of the input. */
function trends(samples: readonly Sample[], records: number): Record<string, string> {
  const reaching = (part: number): number =>
    samples.findIndex(({ committed }) => committed >= (part * records) / PARTS);
  const spans = Array.from({ length: PARTS }, (_, part) => {
    // A small run may commit several parts at once.
    const end = reaching(part + 1);
    const before = samples.findIndex(({ committed }) => committed === samples[end - 1]?.committed);
    return samples.slice(Math.max(0, Math.min(reaching(part), before)), end + 1);
  });
  const peaks = (figure: 'rssBytes' | 'diskBytes'): string =>
    spans.map((span) => whole(Math.max(...span.map((sample) => sample[figure])) / MIB)).join(' ');
  const microseconds = (clock: 'seconds' | 'cpuSeconds'): string =>
    spans
      .map((span) => {
        const [first, last] = [span[0]!, span.at(-1)!];
        return ((1e6 * (last[clock] - first[clock])) / (last.committed - first.committed)).toFixed(
          1,
        );
      })
      .join(' ');
  return {
    'Peak disk, MiB': peaks('diskBytes'),
    'Peak RSS, MiB': peaks('rssBytes'),
    'µs per record': microseconds('seconds'),
    'µs of CPU per record': microseconds('cpuSeconds'),
  };
}

async function measure(context: Context, workload: Workload, input: string, keys: number) {
  const brokers = await context.brokers();
  const applicationId = `app-${randomUUID()}`;
  const stateDir = path.join(context.scratch, applicationId);
  const options = {
    applicationId,
    brokers: [brokers],
    stateDir,
    guarantee: 'at-least-once' as const,
    memoryBudgetBytes: BUDGET_BYTES,
  };
  const progress = await Progress.watch(brokers, applicationId);
  const app = new Program('the app', process.execPath, [path.join(__dirname, 'retention/app.js')]);
  try {
    await app.ask({ workload, input, options } satisfies RetentionJob);
    const { samples } = await watch(
      () => progress.committed(input, PARTITIONS),
      2 * keys,
      () => ({
        rssBytes: app.rssBytes(),
        diskBytes: bytesUnder(stateDir),
        cpuSeconds: app.cpuSeconds(),
      }),
    );
    // Each partition's last keys are still kept.
    const least = keys - 2 * Math.max(keys / PERIODS, 2 * PARTITIONS);
    const results = Number(await app.ask({}));
    if (results < least || results > keys)
      throw new BenchError(`${workload} gave ${results} results for ${keys} keys.`);
    return { Operator: workload, ...trends(samples, 2 * keys) };
  } finally {
    await app.end();
    await progress.close();
    fs.rmSync(stateDir, { recursive: true, force: true });
  }
}

/** One run of each, whatever `context.runs` says: its figures are trends within a run. */
export async function* retention(context: Context): AsyncIterable<Table> {
  const keysPerPeriod = Math.ceil(KEYS_PER_PERIOD * context.scale);
  const keys = PERIODS * keysPerPeriod;
  const brokers = await context.brokers();
  const input = `input-${randomUUID()}`;
  await createTopic(brokers, input, PARTITIONS);
  await fillTopic(brokers, input, recordsOf(keysPerPeriod));
  const rows = [];
  for (const workload of WORKLOADS) {
    rows.push(await measure(context, workload, input, keys));
    context.host.say(`retention: ${JSON.stringify(rows.at(-1))}`);
  }
  await deleteTopic(brokers, input);
  yield {
    workload: `${whole(2 * keys)} records over ${PERIODS} retention periods, in each fifth of the input`,
    rows,
  };
}
