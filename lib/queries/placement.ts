// Which partitions of a store can hold a key, judged by the topics that its rows come from.
import { RecordCursor } from '../log/batch';
import { partitionForKey } from '../log/partitioner';
import type { AppConfig } from '../runtime/config/options';
import type { SubtopologyLayout } from '../runtime/topics/topic-layout';
import { topicName } from '../runtime/topics/topic-names';
import { isBuiltIn } from '../serdes/codec';
import { timeSizeOf } from '../serdes/windowed';
import type { StoreSpec } from '../state/partition/store-spec';
import { EVERY_ROW, sortKeyOf } from '../state/reads/row-order';
import { StreambedError, hasCode, quote } from '../support/errors';
import { type Graph, type Subtopology, parentsOf } from '../topology/graph';
import { MAX_PAGE_BYTES, type Page } from './http/protocol';
import type { LocalStores } from './local-stores';

const SAMPLE_ROWS_PER_PARTITION = 32;
/** A sample that has passed is not taken again for this long. */
const SAMPLE_LIFE_MS = 1000;

export class Placement {
  private readonly topics: string[];
  /** How many bytes at the end of a key hold its window. The partitioner ignores them. */
  private readonly timeSize: number;
  private samplePassedAtMs = -Infinity;
  /**
   * Whether every key is in its usual partition, because the topology itself has put it there. That
   * is not so if a user's producer or partitioner fills a topic, if the store has other keys than
   * its input, or if its key serde may write one key differently for the topic and for the store.
   */
  readonly isCertain: boolean;

  constructor(
    graph: Graph,
    { nodes }: Subtopology,
    private readonly spec: StoreSpec,
    private readonly config: AppConfig,
  ) {
    const { applicationId } = config;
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
      this.timeSize === 0;
  }

  /** Where Java's partitioner puts the key, in the widest topic first. Usually one partition. */
  usualPartitions(key: Buffer, { sources }: SubtopologyLayout): number[] {
    const partitions = sources
      .filter(({ name }) => this.topics.includes(name))
      .map((source) => partitionForKey(key, 0, key.length - this.timeSize, source.partitions));
    return [...new Set(partitions)];
  }

  /**
   * Throws if a sample of the local rows has a key that is not in its usual partition.
   * metadataForKey() only computes a key's partition, so its answers would then be wrong.
   */
  checkSample(localStores: LocalStores): void {
    const { name } = this.spec;
    const layout = localStores.layoutOf(name);
    if (this.isCertain || layout.subtopology.global || localStores.isOnWorkers(name)) return;
    const { clock } = this.config;
    if (clock.monotonicMs() - this.samplePassedAtMs < SAMPLE_LIFE_MS) return;
    let count = 0;
    for (let partition = 0; partition < localStores.partitionCount(name); partition++) {
      for (const key of this.firstKeys(localStores, partition)) {
        count++;
        if (this.usualPartitions(key, layout).includes(partition)) continue;
        throw new StreambedError(
          'PARTITION_MISMATCH',
          `Partition ${partition} of store ${quote(name)} has a key that murmur2 puts in another, ` +
            'so metadataForKey() would name wrong instances. Use app.query(), or pick the partition ' +
            'from metadataForStore(), or send the records through repartition() before the store',
        );
      }
    }
    if (count > 0) this.samplePassedAtMs = clock.monotonicMs();
  }

  /** Returns no keys if the partition does not run on this instance. */
  private firstKeys(localStores: LocalStores, partition: number): Buffer[] {
    const { name, kind } = this.spec;
    const keys = [];
    try {
      const { rows } = localStores.read({
        store: name,
        kind: kind.type,
        partition,
        partitionCount: localStores.partitionCount(name),
        range: EVERY_ROW,
        stale: false,
        maxRows: SAMPLE_ROWS_PER_PARTITION,
        maxBytes: MAX_PAGE_BYTES,
      }) as Page;
      for (const row = new RecordCursor().load(rows); row.next();)
        keys.push(sortKeyOf(row, kind, EVERY_ROW).key);
    } catch (error) {
      if (!hasCode(error, 'STORE_NOT_READY')) throw error;
    }
    return keys;
  }
}
