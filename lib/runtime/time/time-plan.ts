// Works out from a topology alone which operators go by event time, and which topics and
// sub-topologies their watermarks have to pass through.
import type { StoreSpec } from '../../state/store-spec';
import type { ClockSpec } from '../../topology/clock';
import { type Graph, type GraphNode, type Subtopology, parentsOf } from '../../topology/graph';
import { sourceTopics, topicName } from '../topic-names';

export interface ClockPlan extends Pick<ClockSpec, 'name' | 'scope'> {
  /** The nodes whose input watermarks the clock waits for. */
  readonly nodes: readonly string[];
  /** The stores whose rows expire by it. */
  readonly stores: readonly StoreSpec[];
  /** The topics of its own sub-topology that feed those nodes. */
  readonly topics: readonly string[];
  /**
   * The clock goes by the records that have reached its operator in any task. Otherwise a task that
   * gets no more records would keep its windows open, and hold back the watermarks below it.
   */
  readonly spansTasks: boolean;
}

/** A sink whose watermark a reader of its topic needs. */
export interface Feeder {
  readonly subtopology: Subtopology;
  readonly sink: string;
  /** The topics of its sub-topology that feed the sink. */
  readonly topics: readonly string[];
}

/** The records of `topic` wait for the older ones of `awaited`, which the app writes. */
export interface WaitPlan {
  readonly topic: string;
  readonly awaited: string;
  /** `awaited` has the rows that the records of `topic` look up, and not the other way round. */
  readonly awaitsTable: boolean;
}

export interface SubtopologyTime {
  readonly waits: readonly WaitPlan[];
  readonly clocks: readonly ClockPlan[];
  /** The nodes whose watermarks a clock or a feeder needs, parents first. */
  readonly nodes: readonly GraphNode[];
  readonly feeders: readonly Feeder[];
  /** Its tasks need to know how far other tasks have come, or which partitions are idle. */
  readonly needsSnapshots: boolean;
}

export interface TimePlan {
  /** By the sub-topology's id. */
  readonly subtopologies: ReadonlyMap<number, SubtopologyTime>;
  /** By topic, for the topics that the app both writes and reads. */
  readonly feeders: ReadonlyMap<string, readonly Feeder[]>;
}

/** The name of the clock by which a store's rows expire, or undefined if they never do. */
export function clockNameOf({ name, kind, expiry }: StoreSpec): string | undefined {
  return kind.type === 'key-value' && kind.ttlMs === undefined
    ? undefined
    : (expiry?.clock ?? name);
}

/** These nodes, and all that can be reached from them by `next`. */
function closure(names: Iterable<string>, next: (name: string) => readonly string[]): Set<string> {
  const reached = new Set(names);
  for (const name of reached) for (const other of next(name)) reached.add(other);
  return reached;
}

/** The graph's nodes with the edges that watermarks follow, which also lead through topics. */
class WatermarkGraph {
  private readonly nodes: ReadonlyMap<string, GraphNode>;
  /** Sinks that write a user's topic from which they are fed. Waiting for one would never end. */
  private readonly feedbackSinks = new Set<string>();

  constructor(
    private readonly subtopologies: readonly Subtopology[],
    private readonly applicationId: string,
  ) {
    const nodes = subtopologies.flatMap((subtopology) => subtopology.nodes);
    this.nodes = new Map(nodes.map((node) => [node.name, node]));
    const loops = nodes.filter(
      (node) =>
        node.kind === 'sink' &&
        !node.topic.internal &&
        this.upstreamOf(node.parents).has(node.name),
    );
    for (const { name } of loops) this.feedbackSinks.add(name);
  }

  /** These nodes, and all whose watermarks reach them within their task. */
  ancestorsOf(names: Iterable<string>): Set<string> {
    return closure(names, (name) => parentsOf(this.nodes.get(name)!));
  }

  /** These nodes, and all whose watermarks reach them from any task. */
  upstreamOf(names: Iterable<string>): Set<string> {
    return closure(names, (name) => {
      const node = this.nodes.get(name)!;
      if (node.kind === 'source') return this.topicsOf([name]).flatMap((of) => this.sinksOf(of));
      const awaited = node.kind === 'processor' ? node.clock?.waitsFor : undefined;
      return [...node.parents, ...(awaited ?? [])];
    });
  }

  /** The topics that feed these nodes within their task. */
  topicsOf(names: Iterable<string>): string[] {
    return [...this.ancestorsOf(names)]
      .map((name) => this.nodes.get(name)!)
      .flatMap((node) => (node.kind === 'source' ? node.topics : []))
      .map((ref) => topicName(this.applicationId, ref));
  }

  /** Whether any of `others` is in a task that the tasks of these nodes get records from, or is one. */
  dependsOn(names: readonly string[], others: readonly GraphNode[]): boolean {
    const reached = closure(names, (name) => {
      const { nodes } = this.subtopologies.find((of) => of.nodes.includes(this.nodes.get(name)!))!;
      const all = nodes.map((node) => node.name);
      return [...all, ...this.topicsOf(all).flatMap((topic) => this.sinksOf(topic))];
    });
    return others.some(({ name }) => reached.has(name));
  }

  sinksOf(topic: string): string[] {
    return [...this.nodes.values()]
      .filter((node) => node.kind === 'sink' && topicName(this.applicationId, node.topic) === topic)
      .map(({ name }) => name)
      .filter((name) => !this.feedbackSinks.has(name));
  }
}

type DeclaredClock = Omit<ClockPlan, 'spansTasks' | 'topics'> & { readonly holdsRecords: boolean };

/** The clocks that operators declare, and one for each other store whose rows expire. */
function clocksOf({ nodes, stores }: Subtopology, graph: WatermarkGraph): DeclaredClock[] {
  const processors = nodes.filter((node) => node.kind === 'processor');
  const names = [
    ...processors.flatMap(({ clock }) => clock?.name ?? []),
    ...stores.flatMap((store) => clockNameOf(store) ?? []),
  ];
  return [...new Set(names)].map((name) => {
    const own = stores.filter((store) => clockNameOf(store) === name);
    const declaring = processors.filter(({ clock }) => clock?.name === name);
    const spec = declaring[0]?.clock;
    if (spec) {
      const members = declaring.flatMap((node) => [node.name, ...(node.clock!.waitsFor ?? [])]);
      const { scope, holdsRecords = false } = spec;
      return { name, scope, holdsRecords, stores: own, nodes: members };
    }
    // A node below another user of the store gets its records from that one, perhaps much later.
    const users = processors.filter((node) => node.stores.includes(own[0]!.name));
    const topmost = users.filter(({ parents }) => {
      const above = graph.ancestorsOf(parents);
      return !users.some((other) => above.has(other.name));
    });
    const members = topmost.map((node) => node.name);
    return { name, scope: 'task', holdsRecords: false, stores: own, nodes: members };
  });
}

/** Pairs the topics of each operator that looks rows up with those that its stores are made from. */
function waitsOf({ nodes }: Subtopology, graph: WatermarkGraph): WaitPlan[] {
  const processors = nodes.filter((node) => node.kind === 'processor');
  const pairs = processors
    .filter(({ looksUp }) => looksUp)
    .flatMap(({ name, stores }) => {
      // The first node that uses a store is the one that writes it.
      const writers = stores.map((store) => processors.find((of) => of.stores.includes(store))!);
      const streams = graph.topicsOf([name]);
      return graph
        .topicsOf(writers.map((writer) => writer.name))
        .filter((table) => !streams.includes(table))
        .flatMap((table) => streams.map((stream) => ({ stream, table })));
    });
  // A task cannot wait for a topic that depends on its own progress.
  const canAwait = (topic: string): boolean => {
    const sinks = graph.sinksOf(topic);
    return sinks.length > 0 && !graph.dependsOn(sinks, nodes);
  };
  // Two tables that look each other up would wait for each other.
  const isTable = (topic: string): boolean => pairs.some(({ table }) => table === topic);
  return pairs
    .flatMap(({ stream, table }) => [
      { topic: stream, awaited: table, awaitsTable: !isTable(stream) },
      { topic: table, awaited: stream, awaitsTable: false },
    ])
    .filter(({ awaited }) => canAwait(awaited));
}

export function planTime(
  { subtopologies: all }: Pick<Graph, 'subtopologies'>,
  applicationId: string,
): TimePlan {
  const subtopologies = all.filter(({ global }) => !global);
  const graph = new WatermarkGraph(subtopologies, applicationId);
  const declared = subtopologies.map((subtopology) => clocksOf(subtopology, graph));
  const waits = subtopologies.map((subtopology) => waitsOf(subtopology, graph));
  const waitingTopics = waits.flat().flatMap(({ topic, awaited }) => [topic, awaited]);
  const waitingSources = subtopologies
    .flatMap(({ nodes }) => nodes.filter(({ kind }) => kind === 'source').map(({ name }) => name))
    .filter((name) => graph.topicsOf([name]).some((topic) => waitingTopics.includes(topic)));
  const needed = graph.upstreamOf([
    ...declared.flat().flatMap(({ nodes }) => nodes),
    ...waitingSources,
  ]);
  const isFed = (topic: string): boolean => graph.sinksOf(topic).length > 0;

  // An operator that holds records above a topic would keep a window below it open for as long as
  // its own task gets no input. So it, and whatever closes above it, follows the other tasks too.
  const closing = declared.flat().filter(({ scope }) => scope === 'node');
  const fedTopics = graph.topicsOf(graph.upstreamOf(closing.flatMap(({ nodes }) => nodes)));
  const aboveSinks = graph.ancestorsOf(fedTopics.flatMap((topic) => graph.sinksOf(topic)));
  const blocking = closing
    .flatMap(({ holdsRecords, nodes }) => (holdsRecords ? nodes : []))
    .filter((node) => aboveSinks.has(node));
  const aboveBlocking = graph.ancestorsOf(blocking);

  const feeders = new Map<string, Feeder[]>();
  const times = subtopologies.map((subtopology, index): [number, SubtopologyTime] => {
    const nodes = subtopology.nodes.filter(({ name }) => needed.has(name));
    const own = nodes.flatMap((node) => {
      if (node.kind !== 'sink') return [];
      const feeder = { subtopology, sink: node.name, topics: graph.topicsOf([node.name]) };
      const topic = topicName(applicationId, node.topic);
      feeders.set(topic, [...(feeders.get(topic) ?? []), feeder]);
      return feeder;
    });
    const everyTopic = sourceTopics(subtopology).map((ref) => topicName(applicationId, ref));
    const clocks = declared[index]!.map((clock): ClockPlan => {
      const topics = graph.topicsOf(clock.nodes);
      const spansTasks =
        clock.scope === 'node' &&
        (topics.some(isFed) || clock.nodes.some((node) => aboveBlocking.has(node)));
      return { ...clock, topics, spansTasks };
    });
    const mixes = ({ topics }: Pick<Feeder, 'topics'>): boolean =>
      topics.length > 1 || topics.some(isFed);
    const needsSnapshots =
      waits[index]!.length > 0 ||
      [...own, ...clocks].some(mixes) ||
      clocks.some(
        ({ scope, spansTasks }) => spansTasks || (scope === 'task' && everyTopic.length > 1),
      );
    return [subtopology.id, { waits: waits[index]!, clocks, nodes, feeders: own, needsSnapshots }];
  });
  return { subtopologies: new Map(times), feeders };
}
