// Gives a topology the names under which a manifest keeps its state.
import type { StoreSpec } from '../../state/partition/store-spec';
import { type Graph, type GraphNode, type TopicRef, storesOf } from '../../topology/graph';
import { storedOwnerOf } from '../../topology/stored-owner';
import { planTime } from '../time/time-plan';
import { Flow } from './describe';
import { type Manifest, hashOf, isGenerated } from './manifest';

/**
 * By node, a name that no edit elsewhere shifts, for the nodes that commit times: sinks, and the
 * users' processors that have generated names.
 */
export function stableNamesOf(
  graph: Graph,
  { stores, repartitionTopics }: Pick<Manifest, 'stores' | 'repartitionTopics'>,
): Map<string, string> {
  const flow = new Flow(graph);
  const names = new Map<string, string>();
  const counts = new Map<string, number>();
  for (const node of graph.subtopologies.flatMap(({ nodes }) => nodes)) {
    let base;
    if (node.kind === 'sink') {
      const { name, internal } = node.topic;
      base = `to:${internal ? repartitionTopics.find((topic) => topic.name === name)!.storedName : name}`;
    } else if (node.kind === 'processor' && node.isCustom && isGenerated(node.name)) {
      const own = stores.filter(({ name }) => storesOf(node).includes(name));
      const marks =
        own.length > 0 ? own.map(({ storedName }) => storedName) : flow.inputsOf([node]);
      base = `process:${marks.sort().join()}`;
    } else continue;
    counts.set(base, (counts.get(base) ?? 0) + 1);
    names.set(node.name, `${base}:${counts.get(base)!}`);
  }
  return names;
}

type Naming = Pick<Manifest, 'release' | 'stores' | 'repartitionTopics' | 'processors'>;

/**
 * A sink's name includes the release's id. Its watermark says what the operators above it have sent,
 * so another release's would mean something else.
 */
export function withStoredNames(graph: Graph, manifest: Naming): Graph {
  const stable = stableNamesOf(graph, manifest);
  const topics = new Map(manifest.repartitionTopics.map((topic) => [topic.name, topic]));
  const stored = (ref: TopicRef): TopicRef =>
    ref.internal ? { ...ref, name: topics.get(ref.name)!.storedName } : ref;
  const renamed = (node: GraphNode): GraphNode => {
    const name = stable.get(node.name);
    if (node.kind === 'source') return { ...node, topics: node.topics.map(stored) };
    if (node.kind === 'sink')
      return { ...node, topic: stored(node.topic), storedName: `${manifest.release}:${name!}` };
    return name === undefined ? node : { ...node, storedName: manifest.processors[name] ?? name };
  };
  const flow = new Flow(graph);
  const subtopologies = graph.subtopologies.map((subtopology) => {
    const stores = subtopology.stores.map((spec) => {
      const { storedName, firstGraceMs } = manifest.stores.find(({ name }) => name === spec.name)!;
      const serdes = storedName !== spec.name && spec.serdesFor?.(storedName);
      return { ...spec, ...serdes, storedName, firstGraceMs };
    });
    const withClock = ({ expiry, ...spec }: StoreSpec): StoreSpec => ({
      ...spec,
      expiry: expiry && {
        ...expiry,
        storedClock: storedOwnerOf({ ...subtopology, stores }, expiry.clock),
      },
    });
    return { ...subtopology, nodes: subtopology.nodes.map(renamed), stores: stores.map(withClock) };
  });
  return {
    ...graph,
    subtopologies,
    repartitionTopics: new Map(
      [...graph.repartitionTopics].map(([name, given]) => {
        const { storedName, partitions } = topics.get(name)!;
        return [
          storedName,
          partitions === undefined || flow.placesState(name) ? given : { partitions },
        ];
      }),
    ),
    copartitionGroups: graph.copartitionGroups.map((group) => group.map(stored)),
    placingTopics: new Map(
      manifest.stores.flatMap(({ name, partitions }) =>
        Object.entries(partitions?.sources ?? {}).map(
          ([topic, count]) => [topic, { store: name, partitions: count }] as const,
        ),
      ),
    ),
  };
}

/** A hash of all that instances which share tasks must agree on to read each other's times. */
export function timingOf(graph: Graph, applicationId: string): string {
  const plan = planTime(graph, applicationId);
  return hashOf(
    [...plan.subtopologies.values()].map(({ feeders, clocks, needsSnapshots }) => [
      needsSnapshots,
      feeders.map(({ storedName, topics }) => hashOf([storedName, topics.toSorted()])).sort(),
      clocks.flatMap(({ storedName, spansTasks }) => (spansTasks ? storedName : [])).sort(),
    ]),
  );
}
