// Adds users' processors and their stores to a plan.
import { quote } from '../../support/errors';
import { optional, rule } from '../../support/options';
import { type CreateHandler, type Plan, type StoreHolder, refuseTopology } from '../graph/graph-builder';
import { SERDES, VALUE, checkArgument, checkCall } from '../graph/options';
import { type Flow, changing, withSerdes } from '../graph/stream-node';
import { Forwarding } from './forwarding';
import { ProcessorHost, type ProcessorSettings, clockNameOf } from './host';
import type { StoreReference } from './processor';
import { StoreDefinition, nameOfStore } from './stores';

export interface WithStores {
  /** The stores that the processor uses. Processors that share one run in the same task. */
  readonly stores?: readonly StoreReference[] | undefined;
}

export const STORES = { stores: optional(rule('an array of stores', Array.isArray)) };

const aStateStore = rule('a store from Stores', (value) => value instanceof StoreDefinition);

export function addStateStore(plan: Plan, store: StoreDefinition<unknown>): void {
  checkArgument(aStateStore, store, 'The argument of addStateStore()');
  plan.addStore(store.spec);
}

function holdersOf(
  plan: Plan,
  processor: string,
  stores: readonly StoreReference[],
): StoreHolder[] {
  const names = stores.map((store) => {
    if (store instanceof StoreDefinition) plan.addStore(store.spec);
    return nameOfStore(store, `Each store of ${quote(processor)}`);
  });
  // A global table is in no task, and every processor can read it.
  return [...new Set(names)]
    .filter((name) => !plan.isGlobalStore(name))
    .map(
      (name) =>
        plan.holderOf(name) ??
        refuseTopology(
          `${quote(processor)} uses the store ${quote(name)}, which this builder does not have yet. Call addStateStore() first`,
        ),
    );
}

export function addProcessor(
  plan: Plan,
  parents: readonly string[],
  processor: Pick<ProcessorSettings, 'name' | 'keepsKey'> & { readonly supplier: unknown },
  { stores = [] }: WithStores = {},
): string {
  const { name } = processor;
  const holders = holdersOf(plan, name, stores);
  const settings: ProcessorSettings = {
    ...processor,
    supplier: processor.supplier as ProcessorSettings['supplier'],
    stores: () => holders.map(({ store }) => store!),
    isGlobalStore: (store) => plan.isGlobalStore(store),
  };
  const create: CreateHandler = (task, children, childNames) =>
    new ProcessorHost(
      task,
      settings,
      new Forwarding(name, children, childNames, task.observeForwards()),
    ).handler;
  const clock = { name: clockNameOf(name), scope: 'task' } as const;
  const traits = { clock, looksUp: true, isCustom: true };
  return plan.addProcessor(name, parents, create, holders, traits);
}

/** Unlike other operators, these take an index only if they are not named. */
export function processStream(
  flow: Flow,
  operator: 'process' | 'processValues',
  supplier: unknown,
  options: WithStores | undefined,
): Flow {
  const keepsKey = operator === 'processValues';
  const fields = { ...(keepsKey ? VALUE : SERDES), ...STORES };
  const checked = checkCall(operator, { supplier }, options, fields);
  const { plan } = flow;
  const name =
    checked.name ?? plan.nextName(keepsKey ? 'KSTREAM-PROCESSVALUES' : 'KSTREAM-PROCESSOR');
  const node = addProcessor(plan, [flow.node], { name, supplier, keepsKey }, options);
  const changed = keepsKey
    ? changing(flow, operator, 'value')
    : changing(flow, operator, 'key', 'value');
  return { ...withSerdes(changed, checked), node };
}
