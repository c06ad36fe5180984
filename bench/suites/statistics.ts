import fs from 'node:fs';
import path from 'node:path';
import { Program } from '../program';
import { whole } from '../report';
import type { StatisticsJob } from '../statistics-app';
import { BenchError, type Context, type Measurement, type Result, summarise } from '../suite';

async function measure(job: StatisticsJob): Promise<Measurement> {
  const script = path.join(__dirname, '..', 'statistics-app.js');
  const program = new Program('streambed', process.execPath, [script]);
  try {
    await program.ask(job);
    const [startedAt, cpuAtStart] = [performance.now(), program.cpuSeconds()];
    await program.ask({});
    const measurement = {
      recordsPerSecond: job.records / ((performance.now() - startedAt) / 1000),
      cpuSecondsPerMillion: (program.cpuSeconds() - cpuAtStart) / (job.records / 1e6),
      peakRssBytes: program.peakRssBytes(),
    };
    const sum = Number(await program.ask({}));
    if (sum !== job.records) throw new BenchError(`counted ${sum} of ${job.records} records.`);
    return measurement;
  } finally {
    await program.end();
    fs.rmSync(job.stateDir, { recursive: true, force: true });
  }
}

/** The cost of RocksDB's statistics at the default level, on a count that outgrows its cache. */
export async function* statistics({ host, scratch, scale, runs }: Context): AsyncIterable<Result> {
  const [records, keys] = [Math.ceil(3_000_000 * scale), Math.ceil(1_000_000 * scale)];
  const stateDir = path.join(scratch, 'statistics');
  const on = { name: 'default statistics', level: undefined, runs: [] as Measurement[] };
  const off = { name: 'no statistics', level: 'disableAll' as const, runs: [] as Measurement[] };
  for (let run = 1; run <= runs; run++) {
    for (const { name, level, runs: results } of run % 2 === 1 ? [on, off] : [off, on]) {
      const measurement = await measure({ stateDir, records, keys, level });
      results.push(measurement);
      host.say(`run ${run} of ${runs}, ${name}: ${whole(measurement.recordsPerSecond)} records/s`);
    }
  }
  yield {
    workload: `Count of ${whole(records)} records, ${whole(keys)} keys, 32 MiB, embedded log`,
    streambed: summarise(on.runs, on.name),
    peers: { [off.name]: summarise(off.runs) },
  };
}
