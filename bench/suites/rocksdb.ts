// Runs the same loops through Streambed's binding, in C++, and through other bindings.
import fs from 'node:fs';
import path from 'node:path';
import { Program } from '../program';
import { whole } from '../report';
import {
  BenchError,
  type Context,
  type Host,
  type Measurement,
  type Result,
  summarise,
} from '../suite';
import { PEERS } from './rocksdb/peers';
import { WITH_DEFAULTS, openStreambed } from './rocksdb/streambed';
import { type Operation, type Step, prepareSteps } from './rocksdb/workload';

/** The database has ten times as many keys. */
const SAMPLE_RECORDS = 100_000;
const LOOPS = 'bench/native/rocksdb_loops.cc';
const PEER_FILES = ['bench/peers/package.json', 'bench/peers/package-lock.json'];

interface Contender {
  readonly name: string;
  readonly command: string;
  readonly args: (database: string) => string[];
  readonly runs: Map<Operation, Totals>[];
}

/** Of all the turns at one operation. */
interface Totals {
  readonly records: number;
  readonly seconds: number;
  readonly cpuSeconds: number;
  readonly peakRssBytes: number;
}

/** @returns The program. */
async function compileLoops({ cached, fingerprint, step, vendorPrefix }: Host): Promise<string> {
  const vendor = vendorPrefix();
  const libraries = ['rocksdb', 'snappy', 'lz4', 'zstd'].map(
    (name) => `${vendor}/lib/lib${name}.a`,
  );
  const flags = ['-std=c++17', '-O2', '-DNDEBUG', '-pthread', `-I${vendor}/include`];
  const name = `loops-${path.basename(vendor)}-${fingerprint([LOOPS])}`;
  const directory = await cached(['bench', name], (target) =>
    step('compiling the C++ loops, once', 'c++', [
      ...flags,
      LOOPS,
      ...libraries,
      '-ldl',
      '-o',
      path.join(target, 'loops'),
    ]),
  );
  return path.join(directory, 'loops');
}

/** With no install script run, each peer uses the prebuilt binary in its package. */
function installPeers({ cached, fingerprint, root, step }: Host): Promise<string> {
  return cached(['bench', `peers-${process.arch}-${fingerprint(PEER_FILES)}`], (cwd) => {
    for (const file of PEER_FILES) {
      fs.copyFileSync(path.join(root, file), path.join(cwd, path.basename(file)));
    }
    const args = ['ci', '--prefix', cwd, '--ignore-scripts', '--no-audit', '--no-fund'];
    return step('installing the other bindings, once', 'npm', args, { cwd });
  });
}

/** One contender's process in one run. It is paused except during its turns. */
class Runner {
  readonly totals = new Map<Operation, Totals>();
  readonly program: Program;

  constructor(
    readonly contender: Contender,
    database: string,
  ) {
    this.program = new Program(contender.name, contender.command, contender.args(database));
  }

  async takeTurn({ operation, file, timedRecords, checksum }: Step): Promise<void> {
    const { program } = this;
    program.resume();
    await program.ask(['read', file]);
    const [cpuAtStart, startedAt] = [program.cpuSeconds(), performance.now()];
    const answer = await program.ask([operation]);
    const seconds = (performance.now() - startedAt) / 1000;
    program.pause();
    if (answer !== String(checksum)) {
      const { name } = this.contender;
      throw new BenchError(`${name} gave ${answer} for ${operation}, and not ${checksum}.`);
    }
    if (timedRecords === undefined) return;
    const before = this.totals.get(operation) ?? { records: 0, seconds: 0, cpuSeconds: 0 };
    this.totals.set(operation, {
      records: before.records + timedRecords,
      seconds: before.seconds + seconds,
      cpuSeconds: before.cpuSeconds + program.cpuSeconds() - cpuAtStart,
      peakRssBytes: program.peakRssBytes(),
    });
  }
}

async function runAll(contenders: Contender[], steps: Step[], directory: string): Promise<void> {
  fs.mkdirSync(directory);
  const runners = contenders.map((each, at) => new Runner(each, path.join(directory, `${at}`)));
  try {
    // None is still starting while another is timed.
    for (const { program } of runners) await program.ask(['read', steps[0]!.file]);
    for (const { program } of runners) program.pause();
    for (const step of steps) {
      for (const runner of runners) await runner.takeTurn(step);
      runners.reverse();
    }
  } finally {
    for (const { program } of runners) await program.end();
  }
  for (const { contender, totals } of runners) contender.runs.push(totals);
  fs.rmSync(directory, { recursive: true });
}

function toMeasurement({ records, seconds, cpuSeconds, peakRssBytes }: Totals): Measurement {
  return {
    recordsPerSecond: records / seconds,
    cpuSecondsPerMillion: cpuSeconds / (records / 1e6),
    peakRssBytes,
  };
}

export async function* rocksdb({ host, scratch, scale, runs }: Context): AsyncIterable<Result> {
  const [loops, peersDirectory] = [await compileLoops(host), await installPeers(host)];
  const directory = fs.mkdtempSync(path.join(scratch, 'rocksdb-'));
  const model = path.join(directory, 'model');
  await (await openStreambed(model)).close();
  const steps = prepareSteps(directory, Math.ceil(SAMPLE_RECORDS * scale));

  const inNode = (name: string): Contender => ({
    name,
    command: process.execPath,
    args: (database) => [
      path.join(__dirname, 'rocksdb', 'contender.js'),
      name,
      database,
      peersDirectory,
    ],
    runs: [],
  });
  const ours = inNode('streambed');
  const peers: Contender[] = [
    { name: 'c++', command: loops, args: (database) => [database, model], runs: [] },
    ...[WITH_DEFAULTS, ...Object.keys(PEERS)].map(inNode),
  ];
  for (let run = 1; run <= runs; run++) {
    host.say(`rocksdb: run ${run} of ${runs}`);
    await runAll([ours, ...peers], steps, path.join(directory, 'databases'));
  }
  fs.rmSync(directory, { recursive: true });

  for (const [operation, { records }] of ours.runs[0]!) {
    const summaryOf = (contender: Contender) =>
      summarise(contender.runs.map((run) => toMeasurement(run.get(operation)!)));
    yield {
      workload: `${operation}, ${whole(records)} records`,
      streambed: summaryOf(ours),
      peers: Object.fromEntries(peers.map((peer) => [peer.name, summaryOf(peer)])),
    };
  }
}
