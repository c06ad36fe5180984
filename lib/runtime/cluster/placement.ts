// Which partitions of a store can hold a key, judged by the topics that its rows come from.
import { partitionForKey } from '../../serdes/partitioner';
import { type Graph, type Subtopology, parentsOf } from '../../topology/graph';
import { topicName } from '../topic-names';
import type { PlannedSubtopology } from '../topic-plan';

export class Placement {
  private readonly topics: string[];
  /** A lookup reads every partition: they are all local, or the user's partitioner fills them. */
  readonly asksAll: boolean;

  constructor(graph: Graph, { nodes, global }: Subtopology, store: string, applicationId: string) {
    // Parents come first, so the first node to use a store is the one that fills it.
    const writer = nodes.find((node) => node.kind === 'processor' && node.stores.includes(store));
    const upstream = new Set(writer ? [writer.name] : nodes.map(({ name }) => name));
    for (const node of nodes.toReversed())
      if (upstream.has(node.name)) for (const parent of parentsOf(node)) upstream.add(parent);
    this.topics = nodes
      .flatMap((node) => (node.kind === 'source' && upstream.has(node.name) ? node.topics : []))
      .map((ref) => topicName(applicationId, ref));
    this.asksAll =
      global ??
      graph.subtopologies
        .flatMap((subtopology) => subtopology.nodes)
        .some(
          (node) =>
            node.kind === 'sink' &&
            node.partitioner !== undefined &&
            this.topics.includes(topicName(applicationId, node.topic)),
        );
  }

  /** Where Java's partitioner puts the key, in the widest topic first. Usually one partition. */
  usualPartitions(key: Buffer, { sources }: PlannedSubtopology): number[] {
    const partitions = sources
      .filter(({ name }) => this.topics.includes(name))
      .map((source) => partitionForKey(key, 0, key.length, source.partitions));
    return [...new Set(partitions)];
  }
}
