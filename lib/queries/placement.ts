// Which partitions of a store can hold a key, judged by the topics that its rows come from.
import type { SubtopologyLayout } from '../runtime/topics/topic-layout';
import { topicName } from '../runtime/topics/topic-names';
import { isBuiltIn } from '../serdes/codec';
import { partitionForKey } from '../serdes/partitioner';
import { timeSizeOf } from '../serdes/windowed';
import type { StoreSpec } from '../state/partition/store-spec';
import { type Graph, type Subtopology, parentsOf } from '../topology/graph';

export class Placement {
  private readonly topics: string[];
  /** How many bytes at the end of a key are a window's, which does not count for its partition. */
  private readonly timeSize: number;
  /**
   * Every key is in its usual partition, because the topology itself has put it there. That is not
   * so if a user's producer or partitioner fills a topic, if the store has other keys than its input,
   * or if its key serde may write one key differently for the topic and for the store.
   */
  readonly isCertain: boolean;

  constructor(graph: Graph, { nodes }: Subtopology, spec: StoreSpec, applicationId: string) {
    const { name: store } = spec;
    this.timeSize = timeSizeOf(spec.key);
    // Parents come first, so the first node to use a store is the one that fills it.
    const writer = nodes.find((node) => node.kind === 'processor' && node.stores.includes(store));
    const upstream = new Set(
      graph.tableSources.get(store) ?? (writer ? [writer.name] : nodes.map(({ name }) => name)),
    );
    for (const node of nodes.toReversed())
      if (upstream.has(node.name)) for (const parent of parentsOf(node)) upstream.add(parent);
    const sources = nodes.flatMap((node) =>
      node.kind === 'source' && upstream.has(node.name) ? node : [],
    );
    this.topics = sources
      .flatMap(({ topics }) => topics)
      .map((ref) => topicName(applicationId, ref));
    this.isCertain =
      graph.tableSources.has(store) &&
      isBuiltIn(spec.key) &&
      sources.every(({ key, topics }) => key === spec.key && topics[0]!.internal) &&
      !graph.subtopologies
        .flatMap((subtopology) => subtopology.nodes)
        .some(
          (node) =>
            node.kind === 'sink' &&
            node.partitioner !== undefined &&
            this.topics.includes(topicName(applicationId, node.topic)),
        ) &&
      timeSizeOf(spec.key) === 0;
  }

  /** Where Java's partitioner puts the key, in the widest topic first. Usually one partition. */
  usualPartitions(key: Buffer, { sources }: SubtopologyLayout): number[] {
    const partitions = sources
      .filter(({ name }) => this.topics.includes(name))
      .map((source) => partitionForKey(key, 0, key.length - this.timeSize, source.partitions));
    return [...new Set(partitions)];
  }
}
