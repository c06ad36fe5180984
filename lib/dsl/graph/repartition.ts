// Sends a flow through an internal topic, so that equal keys meet in one task.
import { refusePromise } from '../../serdes/synchronous';
import { type SinkNode, fanOut } from '../../topology/graph';
import { culpritOf } from './callback-results';
import type { CreateHandler, Plan } from './graph-builder';
import type { Options } from './options';
import { type Flow, type KnownSerdes, requireSerdes } from './stream-node';

const SUFFIX = '-repartition';
const GENERATED_NAME = /^KSTREAM.*-\d{10}$/;

export interface Route {
  readonly topic: string;
  /** Streams pass a filter of null keys first. */
  readonly filter?: string;
  readonly sink: string;
  readonly source: string;
}

export function partitionerFrom(
  { partitioner }: Options,
  operator: string,
): Pick<SinkNode, 'partitioner'> {
  if (!partitioner) return {};
  const culprit = culpritOf(operator, 'partitioner');
  return {
    partitioner: (key, value, count) =>
      refusePromise(partitioner(key, value, count), culprit) as number,
  };
}

const droppingNullKeys =
  (plan: Plan, name: string): CreateHandler =>
  (task, children) => {
    const forward = fanOut(children);
    if (plan.passesNullKeys(name)) return forward;
    return (key, value, record) => {
      if (key === null) task.countDropped();
      else forward(key, value, record);
    };
  };

/** Takes the three indexes of a stream's repartition, and names its topic after `base`. */
export function streamRoute({ plan }: Flow, base: string): Route {
  const topic = base.endsWith(SUFFIX) ? base : base + SUFFIX;
  const name = (prefix: string, role: string): string =>
    plan.nextName(prefix, GENERATED_NAME.test(base) ? undefined : `${topic}-${role}`);
  return {
    topic,
    sink: name('KSTREAM-SINK', 'sink'),
    filter: name('KSTREAM-FILTER', 'filter'),
    source: name('KSTREAM-SOURCE', 'source'),
  };
}

/** Returns the flow that leaves the topic. */
export function addRoute(
  flow: Flow,
  route: Route,
  { key, value }: KnownSerdes,
  options: Options = {},
): Flow {
  const { plan } = flow;
  const topic = { name: route.topic, internal: true };
  plan.addRepartitionTopic(topic.name, options.partitions);
  const { filter } = route;
  const parent = filter
    ? plan.addProcessor(filter, [flow.node], droppingNullKeys(plan, filter))
    : flow.node;
  plan.addSink({
    kind: 'sink',
    name: route.sink,
    parents: [parent],
    topic,
    key,
    value,
    ...partitionerFrom(options, 'repartition'),
  });
  const node = plan.addSource({ kind: 'source', name: route.source, topics: [topic], key, value });
  return { ...flow, node, needsRepartition: false };
}

export function repartitionStream(
  flow: Flow,
  operator: string,
  base: string,
  options?: Options,
): Flow {
  const serdes = requireSerdes(flow, operator);
  return addRoute(flow, streamRoute(flow, base), serdes, options);
}

const lastForJoin = new WeakMap<Flow, Flow>();

/** Repartitions a stream if its keys have changed. As in Java, its unnamed joins share a topic. */
export function repartitionForJoin(flow: Flow, operator: string, name: string | undefined): Flow {
  if (!flow.needsRepartition) return flow;
  const serdes = requireSerdes(flow, operator);
  const route = streamRoute(flow, name ?? flow.node);
  const shared = name === undefined ? lastForJoin.get(flow) : undefined;
  const repartitioned = shared ?? addRoute(flow, route, serdes);
  lastForJoin.set(flow, repartitioned);
  return repartitioned;
}

/** The repartitions of one `groupBy`: one for each aggregation, or a shared one if it is named. */
export class Grouping {
  private shared: { readonly first: string; readonly flow: Flow } | undefined;

  constructor(
    readonly flow: Flow,
    readonly name: string | undefined,
  ) {}

  repartition(route: Route, serdes: KnownSerdes): Flow {
    if (this.shared) {
      // Java places a shared repartition at its last use, which decides the sub-topology numbers.
      this.flow.plan.postpone(this.shared.first);
      return this.shared.flow;
    }
    const flow = addRoute(this.flow, route, serdes);
    if (this.name !== undefined) this.shared = { first: route.filter ?? route.sink, flow };
    return flow;
  }
}
