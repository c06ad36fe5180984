// Finds the stores that an input's records are written to, and that would therefore count them
// twice, or go back in time, if the input were read again.
import type { StoreSpec } from '../../state/partition/store-spec';
import { type Graph, type GraphNode, parentsOf } from '../../topology/graph';
import { sourceTopics, topicName } from '../topics/topic-names';

export interface Downstream {
  readonly stores: readonly StoreSpec[];
  /** The repartition topics that the input's records reach. */
  readonly repartitionTopics: readonly string[];
}

/** By input topic. Inputs that feed no such store are left out. */
export function storesFedByInputs(graph: Graph, applicationId: string): Map<string, Downstream> {
  const subtopologies = graph.subtopologies.filter(({ global }) => !global);
  const specs = new Map(subtopologies.flatMap(({ stores }) => stores.map((it) => [it.name, it])));
  const nodes = subtopologies.flatMap((subtopology) => subtopology.nodes);
  const children = new Map<string, GraphNode[]>(nodes.map(({ name }) => [name, []]));
  const readers = new Map<string, GraphNode>();
  for (const node of nodes) {
    for (const parent of parentsOf(node)) children.get(parent)!.push(node);
    if (node.kind !== 'source') continue;
    for (const ref of node.topics) readers.set(topicName(applicationId, ref), node);
  }

  const fed = new Map<string, Downstream>();
  for (const input of subtopologies.flatMap(sourceTopics)) {
    const reached = new Set([readers.get(topicName(applicationId, input))!]);
    const repartitionTopics = new Set<string>();
    for (const node of reached) {
      for (const child of children.get(node.name)!) reached.add(child);
      if (node.kind !== 'sink') continue;
      const topic = topicName(applicationId, node.topic);
      if (node.topic.internal) repartitionTopics.add(topic);
      if (readers.has(topic)) reached.add(readers.get(topic)!);
    }
    const stores = [...new Set([...reached].flatMap(storesWrittenBy))]
      .map((name) => specs.get(name)!)
      .filter(outlastsItsInput);
    if (stores.length > 0)
      fed.set(topicName(applicationId, input), {
        stores,
        repartitionTopics: [...repartitionTopics],
      });
  }
  return fed;
}

/** A lookup only reads. */
function storesWrittenBy(node: GraphNode): readonly string[] {
  if (node.kind !== 'processor') return [];
  return node.looksUp && !node.isCustom ? [] : node.stores;
}

/**
 * A table that reuses its source topic is restored to the offset, wherever that is, and the store of
 * async calls holds nothing but records on their way.
 */
function outlastsItsInput({ changelog, persistent, writer }: StoreSpec): boolean {
  if (writer === 'async calls') return false;
  return changelog.kind === 'own' || (changelog.kind === 'none' && persistent);
}
