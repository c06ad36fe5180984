import path from 'node:path';
import type { Contender } from '../failover/instances';
import { PARTITIONS } from '../failover/protocol';
import { type Figures, type Join, type Recovery, TERMS, Trial } from '../failover/trial';
import { Program } from '../program';
import { javaCommand } from '../race/venue';
import { whole } from '../report';
import { type Context, type Table, median } from '../suite';

const STATE_BYTES = 2 ** 30;

const CASES = { standby: 'Killed beside standbys', restart: 'Restarted on its own files' } as const;

function middle<Run>(runs: readonly Run[], figure: (run: Run) => number): number {
  return Math.round(median(runs.map(figure)));
}

function joinFigures(runs: readonly Join[]): Record<string, number> {
  return {
    'Longest pause of a moved task, ms': middle(runs, (run) => run.movedPauseMs),
    'Of another task, ms': middle(runs, (run) => run.otherPauseMs),
    'Before the join, ms': middle(runs, (run) => run.steadyPauseMs),
    'Tasks moved': middle(runs, (run) => run.movedTasks),
    'Start to settled, s': middle(runs, (run) => run.settledMs / 1000),
  };
}

function recoveryFigures(runs: readonly Recovery[], hasStandbys: boolean) {
  const sum = (figure: 'promotedTasks' | 'tasks') =>
    runs.reduce((total, run) => total + run[figure], 0);
  return {
    'Session timeout to output, ms': middle(runs, (run) => run.timeoutToOutputMs),
    'Of that, open transaction, ms': middle(runs, (run) => run.openTransactionMs),
    'Tasks to their standbys': hasStandbys ? `${sum('promotedTasks')} of ${sum('tasks')}` : '',
    'Kill to session timeout, ms': middle(runs, (run) => run.killToTimeoutMs),
    'On disk, MiB': middle(runs, (run) => run.stateBytes / 2 ** 20),
  };
}

/** How long tasks with much state give no output when an instance joins or is killed. */
export async function* failover(context: Context): AsyncIterable<Table> {
  const keys = Math.ceil((STATE_BYTES * context.scale) / TERMS.rowBytes);
  const contender = (name: string, command: string, args: string[]) => {
    const start: Contender['start'] = () => new Program(name, command, args);
    return { name, start, runs: [] as Figures[] };
  };
  const javaApp = await javaCommand(context, 'FailoverApp');
  const contenders = [
    contender('streambed', process.execPath, [path.join(__dirname, '..', 'failover', 'app.js')]),
    contender('java', 'java', [...javaApp, 'false']),
    contender('java, transactional stores', 'java', [...javaApp, 'true']),
  ].filter(({ name }) => name.startsWith(context.only ?? ''));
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
  const terms = `${whole(keys)} rows of ${whole(TERMS.rowBytes)} bytes in ${PARTITIONS.length} tasks, exactly-once`;
  yield {
    workload: `An instance joins two, with ${terms}`,
    rows: contenders.map(({ name, runs }) => ({
      Engine: name,
      ...joinFigures(runs.map((run) => run.join)),
    })),
  };
  yield {
    workload: `An instance is killed, with ${terms}`,
    rows: (['standby', 'restart'] as const).flatMap((kind) =>
      contenders.map(({ name, runs }) => ({
        Case: CASES[kind],
        Engine: name,
        ...recoveryFigures(
          runs.map((run) => run[kind]),
          kind === 'standby',
        ),
      })),
    ),
  };
}
