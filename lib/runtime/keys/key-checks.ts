// Checks that every key is in the partition, and has the bytes, that a lookup of it will use.
import { isDeepStrictEqual } from 'node:util';
import type { RecordCursor } from '../../log/batch';
import { whenPrepared } from '../../serdes/preparation';
import type { LocalStore } from '../../state/local-store';
import { ReadMode } from '../../state/native/addon';
import { serializeKey } from '../../state/native/changelog-keys';
import { EVERY_ROW, sortKeyOf, rowsIn } from '../../state/reads/row-order';
import { viewOf } from '../../support/bytes';
import { StreambedError, hasCode, quote } from '../../support/errors';
import type { Graph, KeyGroup, SinkNode } from '../../topology/graph';
import { serdeTopicOf, topicName } from '../topics/topic-names';
import { GroupCheck, type GroupTopic } from './group-check';
import { InputCheck } from './input-check';

/** Checking all rows would make each start and rebalance take longer as the store grows. */
const ROWS_FROM_EACH_END = 128;
const BYTES_FROM_EACH_END = 1 << 20;

export class KeyChecks {
  private readonly checks = new Map<KeyGroup, { counts: string; check: GroupCheck }>();

  constructor(
    private readonly graph: Graph,
    private readonly applicationId: string,
    private readonly partitionCountOf: (topic: string) => number,
  ) {}

  /** The checks for the records of one partition of an input topic. */
  ofInput(topic: string): InputCheck[] {
    return this.graph.keyGroups
      .filter(({ sources }) => this.topicsOf(sources).some((input) => input.topic === topic))
      .flatMap((group) => {
        const checks = this.checkOf(group).ofTopic(topic);
        return checks.length > 0 ? new InputCheck(checks, group.entrances) : [];
      });
  }

  /** Checks a sample of a restored store's rows, which another topology or app may have written. */
  async checkRows(store: LocalStore, signal: AbortSignal): Promise<void> {
    const { spec, rows, settings } = store;
    const { keyGroups, tableSources, processorStores } = this.graph;
    const sources = tableSources.get(spec.name);
    if (!sources && !processorStores.has(spec.name)) return;
    const topics = this.topicsOf(sources ?? []).map(({ topic }) => topic);
    const checks = keyGroups
      .filter((group) => sources?.every((source) => group.sources.includes(source)))
      .flatMap((group) => this.checkOf(group).ofRows(spec.name, spec.key, topics));
    try {
      for (const reverse of [false, true]) {
        let [count, bytes] = [0, 0];
        for (const row of rowsIn(rows, { ...EVERY_ROW, reverse }, ReadMode.committed)) {
          const waiting = whenPrepared((): undefined => {
            const key = readStoredKey(store, row);
            if (key !== null) for (const check of checks) check(key, row, settings.partition)?.();
          }, signal);
          if (waiting) await waiting;
          bytes += row.end - row.start;
          if (++count === ROWS_FROM_EACH_END || bytes > BYTES_FROM_EACH_END) break;
        }
        if (count < ROWS_FROM_EACH_END && bytes <= BYTES_FROM_EACH_END) return;
      }
    } catch (error) {
      // Whoever reads that row next reports it, or has the store rebuilt.
      if (!hasCode(error, 'DESERIALIZATION_FAILED', 'SERIALIZATION_FAILED', 'CORRUPTION'))
        throw error;
    }
  }

  /** A group's check starts afresh when one of its topics gains partitions. */
  private checkOf(group: KeyGroup): GroupCheck {
    const { graph, applicationId } = this;
    const topics = this.topicsOf(group.sources);
    const counts = topics.map(({ partitionCount }) => partitionCount).join();
    const known = this.checks.get(group);
    if (known?.counts === counts) return known.check;
    const stores = graph.subtopologies
      .filter(({ nodes }) => nodes.some(({ name }) => group.sources.includes(name)))
      .flatMap((subtopology) => subtopology.stores)
      .map((spec) => ({ key: spec.key, topic: serdeTopicOf(applicationId, spec) }));
    const check = new GroupCheck(topics, stores);
    this.checks.set(group, { counts, check });
    return check;
  }

  private topicsOf(sources: readonly string[]): GroupTopic[] {
    const nodes = this.graph.subtopologies.flatMap((subtopology) => subtopology.nodes);
    return nodes.flatMap((node) => {
      if (node.kind !== 'source' || !sources.includes(node.name)) return [];
      return node.topics.map((ref) => {
        const topic = topicName(this.applicationId, ref);
        const writer = nodes.find(
          (sink): sink is SinkNode =>
            ref.internal &&
            sink.kind === 'sink' &&
            !sink.partitioner &&
            isDeepStrictEqual(sink.topic, ref),
        );
        const partitionCount = this.partitionCountOf(topic);
        return {
          topic,
          label: quote(topic),
          key: node.key,
          partitionCount,
          isPlacedByDefault: writer !== undefined,
          isPlacedByInnerKey: writer?.placesByInnerKey === true,
        };
      });
    });
  }
}

/** Returns a row's key without any window. Throws if a lookup of that key would miss the row. */
function readStoredKey({ spec, rows, settings }: LocalStore, row: RecordCursor): unknown {
  const read = (bytes: Buffer): unknown =>
    rows.innerKeyCodec.read(bytes, viewOf(bytes), 0, bytes.length, row);
  const stored = sortKeyOf(row, spec.kind, EVERY_ROW).key;
  const key = read(stored);
  const written = serializeKey(rows.innerKeyCodec, key);
  // A serde that cannot read back what it writes says nothing about the stored key.
  if (!written || written.equals(stored) || !isDeepStrictEqual(read(written), key)) return key;
  const rebuild =
    spec.changelog.kind === 'source'
      ? 'give the store a new name, which rebuilds it from its topic'
      : 'reset the app to process its input anew';
  throw new StreambedError(
    'KEY_MISMATCH',
    `Partition ${settings.partition} of store ${quote(spec.name)} has a key in other bytes than ` +
      'its key serde now writes for that key, so lookups would miss the row. The serde or its ' +
      `schema has changed, or another program wrote the store. Use a key serde that writes the stored bytes, or ${rebuild}`,
  );
}
