// Prints a release's plan: a row for each store and repartition topic, and then the verdict.
import type { Plan } from '../runtime/release/plan';
import type { StoreOutcome } from '../runtime/release/plan-stores';
import type { Invocation } from './command';

const STORE_ACTIONS = {
  keep: 'kept',
  rename: 'renamed',
  create: 'new',
  'start afresh': 'afresh',
  drop: 'dropped',
  refuse: 'refused',
} as const satisfies Record<StoreOutcome['action'], string>;

const VERDICTS: Record<Plan['kind'], string> = {
  first: 'The app has no state yet.',
  adoption: 'The release adopts the state of an app that has no manifest.',
  current: 'The release has the same state as the last one, and shares tasks with it.',
  successor: 'The release takes over from the last one.',
  rollback: 'The release is an earlier one, and takes over from the last one.',
};

interface Row {
  readonly type: 'store' | 'topic';
  readonly name: string;
  readonly action: (typeof STORE_ACTIONS)[StoreOutcome['action']] | 'drained';
  readonly storedName?: string;
  readonly formerName?: string | undefined;
}

function rowsOf({ stores, manifest, inherited, drains, differences }: Plan, app: string): Row[] {
  const isRefused = (name: string): boolean => differences.some((it) => it.name === name);
  const old = inherited.repartitionTopics;
  const isIn = (topics: typeof old, name: string): boolean =>
    topics.some(({ storedName }) => storedName === name);
  const topicRow = (storedName: string, action: Row['action']): Row => ({
    type: 'topic',
    name: `${app}-${storedName}`,
    action,
  });
  return [
    ...stores.map((store): Row => ({
      type: 'store',
      ...store,
      action: STORE_ACTIONS[store.action],
    })),
    ...manifest.repartitionTopics.map(({ storedName }) =>
      topicRow(storedName, isIn(old, storedName) ? 'kept' : 'new'),
    ),
    ...old
      .filter(({ storedName }) => !isIn(manifest.repartitionTopics, storedName))
      .map(({ name, storedName }) => {
        const action = drains.includes(`${app}-${storedName}`) ? 'drained' : 'dropped';
        return topicRow(storedName, isRefused(name) ? 'refused' : action);
      }),
  ];
}

function detailOf({ name, storedName = name, formerName }: Row): string {
  const details = [
    formerName && `was ${formerName}`,
    storedName !== name && `stored as ${storedName}`,
  ];
  return details.filter(Boolean).join(', ');
}

export async function printPlan(
  plan: Plan,
  app: string,
  { options, terminal }: Invocation,
): Promise<void> {
  const { kind, manifest, differences, suggested, warnings, knowsPartitions, refusal } = plan;
  const rows = rowsOf(plan, app);
  if (options.json) {
    for (const row of rows) await terminal.printJson(row);
    for (const { name, problem, remedy } of differences)
      await terminal.printJson({ type: 'difference', name, problem, remedy });
    await terminal.printJson({
      type: 'release',
      ...(refusal ? { kind: 'refused', suggested } : { kind, id: manifest.release }),
      knowsPartitions,
      warnings,
    });
  } else {
    await terminal.printTable(rows.map((row) => [row.action, row.type, row.name, detailOf(row)]));
    if (rows.length > 0) await terminal.print();
    await terminal.printLines(refusal ? refusal.message.split('\n') : [VERDICTS[kind]]);
  }
  await terminal.flush();
  for (const warning of warnings) terminal.note(warning);
  if (!knowsPartitions)
    terminal.note('Partition counts were not compared, because those of the inputs are not known.');
}
