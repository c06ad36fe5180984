import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { parseArgs } from 'node:util';
import { toJson, toText } from './report';
import { BenchError, type Broker, type Host, type Result, type Suite, type Table } from './suite';
import { asyncCalls } from './suites/async';
import { failover } from './suites/failover';
import { keyedCount } from './suites/keyed-count';
import { memory } from './suites/memory';
import { retention } from './suites/retention';
import { rocksdb } from './suites/rocksdb';
import { statistics } from './suites/statistics';

const SUITES = new Map<string, Suite>([
  ['keyed-count', keyedCount],
  ['statistics', statistics],
  ['rocksdb', rocksdb],
  ['memory', memory],
  ['retention', retention],
  ['failover', failover],
  ['async', asyncCalls],
]);

const USAGE = `Usage: npm run bench -- [--quick] [--runs N] [--scale X] [--json FILE] [SUITE...]

Suites, all by default: ${[...SUITES.keys()].join(', ')}
  --runs N      runs of each contender (default 3)
  --scale X     multiplies the numbers of records and keys (default 1)
  --quick       the same as --runs 1 --scale 0.2
  --json FILE   also writes the figures to FILE`;

const BROKER_OPTIONS = {
  jvmFlags: ['-Xmx1g'],
  settings: {
    // All of an app's threads join in the first rebalance, which is not timed.
    'group.initial.rebalance.delay.ms': 1000,
    // Compacting one run's changelog would take CPU from the next run.
    'log.cleaner.backoff.ms': 2 ** 31 - 1,
    'log.segment.delete.delay.ms': 0,
  },
};

function readArguments(args: string[]) {
  try {
    const { values, positionals } = parseArgs({
      args,
      allowPositionals: true,
      options: {
        quick: { type: 'boolean' },
        runs: { type: 'string' },
        scale: { type: 'string' },
        json: { type: 'string' },
        help: { type: 'boolean', short: 'h' },
      },
    });
    const runs = Number(values.runs ?? (values.quick ? 1 : 3));
    const scale = Number(values.scale ?? (values.quick ? 0.2 : 1));
    if (!Number.isInteger(runs) || runs < 1) throw new Error('--runs takes a whole number from 1.');
    if (!Number.isFinite(scale) || scale <= 0) throw new Error('--scale takes a number above 0.');
    const suites = (positionals.length > 0 ? positionals : [...SUITES.keys()]).map((name) => {
      const suite = SUITES.get(name);
      if (suite === undefined) throw new Error(`There is no suite named ${JSON.stringify(name)}.`);
      return suite;
    });
    // A file that cannot be written should fail now, not after the runs.
    if (values.json !== undefined) fs.appendFileSync(values.json, '');
    return { ...values, runs, scale, suites };
  } catch (error) {
    throw new BenchError(`${(error as Error).message}\n\n${USAGE}`);
  }
}

async function run(args: string[], host: Host): Promise<void> {
  const { help, json, runs, scale, suites } = readArguments(args);
  if (help) {
    console.log(USAGE);
    return;
  }
  if (process.platform !== 'linux') throw new BenchError('the benchmarks need Linux, for /proc.');
  const scratch = fs.mkdtempSync(path.join(os.tmpdir(), 'streambed-bench-'));
  // Exiting is the whole clean-up: the broker and the contenders end with this process.
  for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(130));
  process.on('exit', () => {
    fs.rmSync(scratch, { recursive: true, force: true, maxRetries: 3 });
  });
  let broker: Promise<Broker> | undefined;
  const brokers = async () => (await (broker ??= host.startBroker(BROKER_OPTIONS))).address;
  const results: (Result | Table)[] = [];
  try {
    for (const suite of suites) {
      for await (const result of suite({ host, brokers, scratch, scale, runs })) {
        results.push(result);
        if (json !== undefined) fs.writeFileSync(json, toJson(results));
      }
    }
  } finally {
    await (await broker)?.destroy();
  }
  console.log(toText(results));
}

/** @returns The exit status. */
export async function runBenchmarks(args: string[], host: Host): Promise<number> {
  try {
    await run(args, host);
    return 0;
  } catch (error) {
    if (!(error instanceof BenchError)) throw error;
    host.say(error.message);
    return 1;
  }
}
