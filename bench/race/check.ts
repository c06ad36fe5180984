// Runs each workload once on each engine, only to check its result.
import type { Context, Table } from '../suite';
import type { Input } from './referee';
import { type Contender, Track, type Venue } from './track';
import { Processes } from './venue';
import { type Size, type Workload, sizeOf } from './workloads';

/** Nothing is timed, so the JVMs spend little on compiling. */
const JAVA_FLAGS = ['-XX:TieredStopAtLevel=1'];

/** An engine's process with a referee of its own, so that engines can run side by side. */
interface Lane {
  readonly venue: Venue;
  readonly contender: Contender;
}

/** Has one process of each engine for all workloads. */
export class Checker {
  private constructor(
    readonly processes: Processes,
    readonly lanes: readonly Lane[],
  ) {}

  static async start(context: Context, workloads: readonly Workload[]): Promise<Checker> {
    const { alone, threads = 1 } = context.race;
    const processes = new Processes(context, JAVA_FLAGS);
    const lanes = [];
    for (const name of alone ? (['streambed'] as const) : (['streambed', 'java'] as const)) {
      const venue = await processes.venue(workloads);
      lanes.push({ venue, contender: { name, threads, program: await processes.engine(name) } });
    }
    return new Checker(processes, lanes);
  }

  load(workload: Workload, size: Size): Promise<Input> {
    return this.lanes[0]!.venue.referee.load(workload, size);
  }

  /** Rejects if an engine gives a wrong result or drops a record. */
  async check(workload: Workload, input: Input): Promise<void> {
    const run = ({ venue, contender }: Lane) => new Track(workload, venue).run(contender, input);
    // Apps that restore one changelog have one application id, and so would share its tasks.
    if (workload.shape === 'changelog') for (const lane of this.lanes) await run(lane);
    else await Promise.all(this.lanes.map(run));
  }
}

export async function* check(
  context: Context,
  workloads: readonly Workload[],
): AsyncIterable<Table> {
  const checker = await Checker.start(context, workloads);
  try {
    const rows = [];
    for (const workload of workloads) {
      const size = sizeOf(workload, context.scale);
      context.host.say(`checking ${workload.title(size)}`);
      const input = await checker.load(workload, size);
      await checker.check(workload, input);
      rows.push({ Suite: workload.suite, Records: input.records, Result: input.digest });
    }
    const engines = checker.lanes.map(({ contender }) => contender.name).join(' and ');
    yield { workload: `Right, with no record dropped, on ${engines}`, rows };
  } finally {
    await checker.processes.close('kill');
  }
}
