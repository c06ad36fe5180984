import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { parseArgs } from 'node:util';
import { race } from './race';
import { raceChart } from './race/chart';
import { check } from './race/check';
import { type RaceRow, isRace, toRow } from './race/figures';
import { raceTables } from './race/tables';
import { NEXMARK, OTHER_WORKLOADS, WORKLOADS, type Workload } from './race/workloads';
import { toJson, toText } from './report';
import {
  BenchError,
  type Broker,
  type Host,
  type RaceOptions,
  type Result,
  type Suite,
  type Table,
} from './suite';
import { assignor } from './suites/assignor';
import { asyncCalls } from './suites/async';
import { failover } from './suites/failover';
import { memory } from './suites/memory';
import { retention } from './suites/retention';
import { rocksdb } from './suites/rocksdb';
import { statistics } from './suites/statistics';

const RACES = new Map<string, readonly Workload[]>([
  ['race', WORKLOADS],
  ['nexmark', NEXMARK],
  ['others', OTHER_WORKLOADS],
  ...WORKLOADS.map((each): [string, Workload[]] => [each.suite, [each]]),
]);

const SUITES = new Map<string, Suite>([
  ['statistics', statistics],
  ['rocksdb', rocksdb],
  ['memory', memory],
  ['retention', retention],
  ['failover', failover],
  ['assignor', assignor],
  ['async', asyncCalls],
]);

const USAGE = `Usage: npm run bench -- [OPTION...] [SUITE...]

Races: ${[...RACES.keys()].join(', ')}
Further suites: ${[...SUITES.keys()].join(', ')}
The default is race, which is nexmark (q0 to q22) and others (word-count to restore).

  --runs N          runs of each contender (default 3)
  --scale X         multiplies the numbers of records and keys (default 1)
  --quick           the same as --runs 1 --scale 0.1
  --check           times nothing, and checks each workload of a race once on each engine
  --json FILE       also writes the figures to FILE, after each workload
  --render FILE     runs nothing, and prints the race in a FILE of --json
  --chart FILE      also draws the race in FILE, as SVG
  --only streambed  measures only Streambed, and in a race only its throughput
  --only java       measures only Java in the failover suite, or just "java, transactional stores"
  --threads N       gives each engine N threads in a race, and not the faster of 1 and 2
  --node COMMAND    runs Streambed's side of a race, as in "node --cpu-prof"
  --brokers ADDRESS races on that broker, and keeps the inputs on it for the next run`;

const BROKER_OPTIONS = {
  jvmFlags: ['-Xmx1g'],
  settings: {
    // All of an app's threads join in the first rebalance, which is not timed.
    'group.initial.rebalance.delay.ms': 250,
    // Compacting one run's changelog would take CPU from the next run.
    'log.cleaner.backoff.ms': 2 ** 31 - 1,
    'log.segment.delete.delay.ms': 0,
  },
};

function readRaceOptions(
  values: Partial<Record<'only' | 'threads' | 'node' | 'brokers', string>>,
): RaceOptions {
  const threads = values.threads === undefined ? undefined : Number(values.threads);
  if (threads !== undefined && !(Number.isInteger(threads) && threads >= 1))
    throw new Error('--threads takes a whole number from 1.');
  const node = values.node === undefined ? [process.execPath] : values.node.match(/\S+/g);
  if (node === null) throw new Error('--node takes a command.');
  return {
    alone: values.only !== undefined,
    node,
    threads,
    brokers: values.brokers,
  };
}

/** The workloads of all races come first, as one suite, so that they share their inputs. */
function readSuites(names: readonly string[], isCheck = false): Suite[] {
  const workloads = names.flatMap((name) => RACES.get(name) ?? []);
  const further = names
    .filter((name) => !RACES.has(name))
    .map((name) => {
      const suite = SUITES.get(name);
      if (suite === undefined) throw new Error(`There is no suite named ${JSON.stringify(name)}.`);
      if (isCheck) throw new Error(`--check takes only races, and ${name} is none.`);
      return suite;
    });
  const races: Suite = (context) => (isCheck ? check : race)(context, workloads);
  return workloads.length > 0 ? [races, ...further] : further;
}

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
        render: { type: 'string' },
        chart: { type: 'string' },
        only: { type: 'string' },
        threads: { type: 'string' },
        node: { type: 'string' },
        brokers: { type: 'string' },
        check: { type: 'boolean' },
        help: { type: 'boolean', short: 'h' },
      },
    });
    const runs = Number(values.runs ?? (values.quick ? 1 : 3));
    const scale = Number(values.scale ?? (values.quick ? 0.1 : 1));
    if (!Number.isInteger(runs) || runs < 1) throw new Error('--runs takes a whole number from 1.');
    if (!Number.isFinite(scale) || scale <= 0) throw new Error('--scale takes a number above 0.');
    const ofJava = positionals.join() === 'failover' ? ['java', 'java, transactional stores'] : [];
    const engines = ['streambed', ...ofJava];
    if (values.only !== undefined && !engines.includes(values.only))
      throw new Error('--only takes "streambed", or "java" for the failover suite alone.');
    const raceOptions = readRaceOptions(values);
    if (values.chart !== undefined && raceOptions.alone)
      throw new Error('--chart needs both sides, so not --only.');
    const suites = readSuites(positionals.length > 0 ? positionals : ['race'], values.check);
    // A file that cannot be written should fail now, not after the runs.
    for (const file of [values.json, values.chart]) {
      if (file !== undefined) fs.appendFileSync(file, '');
    }
    return { ...values, runs, scale, suites, raceOptions };
  } catch (error) {
    throw new BenchError(`${(error as Error).message}\n\n${USAGE}`);
  }
}

function readRace(file: string): RaceRow[] {
  try {
    const rows: unknown = JSON.parse(fs.readFileSync(file, 'utf8'));
    const races = Array.isArray(rows) ? (rows as object[]).filter(isRace) : [];
    if (races.length === 0) throw new Error('it holds no race');
    return races;
  } catch (error) {
    throw new BenchError(`cannot render ${JSON.stringify(file)}: ${(error as Error).message}`);
  }
}

function showRace(rows: readonly RaceRow[], chart: string | undefined): void {
  if (rows.length > 0) console.log(raceTables(rows));
  if (chart !== undefined) fs.writeFileSync(chart, raceChart(rows));
}

async function run(args: string[], host: Host): Promise<void> {
  const { help, json, render, chart, only, runs, scale, suites, raceOptions } = readArguments(args);
  if (help) {
    console.log(USAGE);
    return;
  }
  if (render !== undefined) {
    showRace(readRace(render), chart);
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
      for await (const result of suite({
        host,
        brokers,
        scratch,
        scale,
        runs,
        only,
        race: raceOptions,
      })) {
        results.push(result);
        if (json !== undefined) fs.writeFileSync(json, toJson(results));
      }
    }
  } finally {
    await (await broker)?.destroy();
  }
  const others = results.filter((result) => !isRace(result));
  if (others.length > 0) console.log(`${toText(others)}\n`);
  showRace(results.filter(isRace).map(toRow), chart);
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
