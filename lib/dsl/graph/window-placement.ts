// Decides which repartition topics partition a windowed key by its inner key, the key without the
// window. Java hashes the whole key there. But a window's row is in the partition of its inner key,
// so a lookup that is sent by the whole key would miss it.
import { timeSizeOf } from '../../serdes/windowed';
import { isWindowedKind } from '../../state/native/store-kind';
import { type Graph, type GraphNode, type SinkNode, parentsOf } from '../../topology/graph';

/**
 * Marks the sinks whose records only look up rows that are partitioned by inner key. A topic that
 * feeds a store keeps Java's partitioning, because the stored keys are already placed that way.
 */
export function placeWindowLookups(graph: Graph): Graph {
  const nodes = graph.subtopologies.flatMap((subtopology) => subtopology.nodes);
  const byInnerKey = sourcesPlacedByInnerKey(graph, nodes);
  const movable = new Map<string, SinkNode>();
  for (const { name } of nodes) {
    const sink = windowedSinkFor(name, nodes);
    if (sink?.topic.internal && !feedsState(name, nodes)) movable.set(name, sink);
  }
  const mustStay = (name: string): boolean => {
    const groups = graph.keyGroups.filter(({ sources }) => sources.includes(name));
    return (
      !groups.some(({ sources }) => sources.some((other) => byInnerKey.has(other))) ||
      groups.some(({ sources }) =>
        sources.some((other) => !byInnerKey.has(other) && !movable.has(other)),
      )
    );
  };
  for (let name; (name = [...movable.keys()].find(mustStay)) !== undefined;) movable.delete(name);

  const moved = new Set<GraphNode>(movable.values());
  const subtopologies = graph.subtopologies.map((subtopology) => ({
    ...subtopology,
    nodes: subtopology.nodes.map((node) =>
      moved.has(node) ? { ...node, placesByInnerKey: true } : node,
    ),
  }));
  return { ...graph, subtopologies };
}

/** The inputs of windowed aggregations, and the user's topics that `to()` fills with windows. */
function sourcesPlacedByInnerKey(graph: Graph, nodes: readonly GraphNode[]): Set<string> {
  const aggregated = graph.subtopologies
    .flatMap(({ stores }) => stores)
    .filter(({ kind, key }) => isWindowedKind(kind) && timeSizeOf(key) === 0)
    .flatMap(({ name }) => graph.tableSources.get(name) ?? []);
  const written = nodes
    .map(({ name }) => name)
    .filter((name) => windowedSinkFor(name, nodes)?.topic.internal === false);
  return new Set([...aggregated, ...written]);
}

/** The sink, if any, that hashes windowed keys into the only topic of the source `name`. */
function windowedSinkFor(name: string, nodes: readonly GraphNode[]): SinkNode | undefined {
  const source = nodes.find((node) => node.name === name);
  if (source?.kind !== 'source' || source.topics.length > 1) return undefined;
  const topic = source.topics[0]!;
  return nodes
    .filter((node) => node.kind === 'sink')
    .find(
      (sink) =>
        sink.topic.name === topic.name &&
        sink.topic.internal === topic.internal &&
        !sink.partitioner &&
        timeSizeOf(sink.key) > 0,
    );
}

function feedsState(source: string, nodes: readonly GraphNode[]): boolean {
  const reached = new Set([source]);
  for (const node of nodes) {
    if (!parentsOf(node).some((parent) => reached.has(parent))) continue;
    reached.add(node.name);
    if (node.kind === 'processor' && node.stores.length > 0 && (!node.looksUp || node.isCustom))
      return true;
  }
  return false;
}
