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
import { type Step, prepareSteps } from './rocksdb/workload';

/** The database has ten times as many keys. */
const SAMPLE_RECORDS = 100_000;
const LOOPS = 'bench/native/rocksdb_loops.cc';
const PEER_FILES = ['bench/peers/package.json', 'bench/peers/package-lock.json'];

interface Contender {
  readonly name: string;
  readonly command: string;
  readonly args: string[];
  readonly runs: Map<Step, Measurement>[];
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

async function measure({ name, command, args }: Contender, steps: Step[]) {
  const program = new Program(name, command, args);
  const measurements = new Map<Step, Measurement>();
  try {
    for (const step of steps) {
      const { operation, timedRecords } = step;
      await program.ask(['read', step.file]);
      const [cpuAtStart, startedAt] = [program.cpuSeconds(), performance.now()];
      const checksum = await program.ask([operation]);
      const seconds = (performance.now() - startedAt) / 1000;
      if (checksum !== String(step.checksum)) {
        throw new BenchError(
          `${name} gave ${checksum} for ${operation}, and not ${step.checksum}.`,
        );
      }
      if (timedRecords === undefined) continue;
      measurements.set(step, {
        recordsPerSecond: timedRecords / seconds,
        cpuSecondsPerMillion: (program.cpuSeconds() - cpuAtStart) / (timedRecords / 1e6),
        peakRssBytes: program.peakRssBytes(),
      });
    }
  } finally {
    await program.end();
  }
  return measurements;
}

export async function* rocksdb({ host, scratch, scale, runs }: Context): AsyncIterable<Result> {
  const [loops, peersDirectory] = [await compileLoops(host), await installPeers(host)];
  const directory = fs.mkdtempSync(path.join(scratch, 'rocksdb-'));
  const [database, model] = [path.join(directory, 'database'), path.join(directory, 'model')];
  await (await openStreambed(model)).close();
  const steps = prepareSteps(directory, Math.ceil(SAMPLE_RECORDS * scale));

  const inNode = (name: string): Contender => ({
    name,
    command: process.execPath,
    args: [path.join(__dirname, 'rocksdb', 'contender.js'), name, database, peersDirectory],
    runs: [],
  });
  const ours = inNode('streambed');
  const peers: Contender[] = [
    { name: 'c++', command: loops, args: [database, model], runs: [] },
    ...[WITH_DEFAULTS, ...Object.keys(PEERS)].map(inNode),
  ];
  const order = [ours, ...peers];
  for (let run = 1; run <= runs; run++, order.reverse()) {
    for (const contender of order) {
      host.say(`rocksdb: run ${run} of ${runs}, ${contender.name}`);
      contender.runs.push(await measure(contender, steps));
      fs.rmSync(database, { recursive: true });
    }
  }
  fs.rmSync(directory, { recursive: true });

  for (const step of steps) {
    if (step.timedRecords === undefined) continue;
    const summaryOf = (contender: Contender) =>
      summarise(contender.runs.map((run) => run.get(step)!));
    yield {
      workload: `${step.operation}, ${whole(step.timedRecords)} records`,
      streambed: summaryOf(ours),
      peers: Object.fromEntries(peers.map((peer) => [peer.name, summaryOf(peer)])),
    };
  }
}
