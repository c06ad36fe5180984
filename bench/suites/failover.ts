import path from 'node:path';
import { type Contender, type Recoveries, type Recovery, TERMS, Trial } from '../failover/trial';
import { Program } from '../program';
import { javaCommand } from '../race';
import { whole } from '../report';
import { type Context, type Table, median } from '../suite';

const STATE_BYTES = 2 ** 30;

const CASES = { restart: 'Restart on its own files', standby: 'Promoted standby' } as const;

function figures(runs: readonly Recovery[]): Record<string, number> {
  const middle = (figure: (run: Recovery) => number) => Math.round(median(runs.map(figure)));
  return {
    'Assignment to processing, ms': middle((run) => run.assignmentToProcessingMs),
    'Open transaction, ms': middle((run) => run.openTransactionMs),
    'The rest, ms': middle((run) => run.assignmentToProcessingMs - run.openTransactionMs),
    'Kill to assignment, ms': middle((run) => run.killToAssignmentMs),
    'On disk, MiB': middle((run) => run.stateBytes / 2 ** 20),
  };
}

/** How soon a task with much state is processing again after its owner is killed. */
export async function* failover(context: Context): AsyncIterable<Table> {
  const keys = Math.ceil((STATE_BYTES * context.scale) / TERMS.rowBytes);
  const contender = (name: string, command: string, args: string[]) => {
    const start: Contender['start'] = () => new Program(name, command, args);
    return { name, start, runs: [] as Recoveries[] };
  };
  const javaApp = await javaCommand(context, 'FailoverApp');
  const contenders = [
    contender('streambed', process.execPath, [path.join(__dirname, '..', 'failover', 'app.js')]),
    contender('java', 'java', [...javaApp, 'false']),
    contender('java, transactional stores', 'java', [...javaApp, 'true']),
  ];
  const brokers = await context.brokers();
  const tool = await javaCommand(context, 'Topics');
  const topics = new Program('the topic tool', 'java', [...tool, brokers]);
  try {
    for (let run = 1; run <= context.runs; run++) {
      for (const each of contenders) {
        const result = await new Trial(context, each, brokers, topics).run(keys);
        each.runs.push(result);
        context.host.say(`run ${run} of ${context.runs}, ${each.name}: ${JSON.stringify(result)}`);
      }
    }
  } finally {
    await topics.end();
  }
  yield {
    workload: `Failover with ${whole(keys)} rows of ${whole(TERMS.rowBytes)} bytes, exactly-once`,
    rows: (['restart', 'standby'] as const).flatMap((kind) =>
      contenders.map(({ name, runs }) => ({
        Case: CASES[kind],
        Engine: name,
        ...figures(runs.map((run) => run[kind])),
      })),
    ),
  };
}
