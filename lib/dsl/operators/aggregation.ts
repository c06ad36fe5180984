// What the aggregations of a grouped stream and of a grouped table share.
import { Serdes } from '../../serdes/serdes';
import type { CreateHandler } from '../graph/graph-builder';
import type { Options } from '../graph/options';
import { type Grouping, streamRoute } from '../graph/repartition';
import { isMaterializedUnnamed, storeOptionsOf, storeSpec } from '../graph/store-specs';
import {
  type KnownSerdes,
  type StreamNode,
  addChild,
  guessingValueSerde,
  requireSerde,
  requireSerdes,
  withSerdes,
} from '../graph/stream-node';
import { TableNode } from '../graph/table-node';
import { type Aggregator, COUNTER, type Fold } from './aggregator';
import { addExpiringAggregation } from './expiring-aggregation';
import { RowWriter } from './table';
import { resultTimestamp } from './timestamps';

/** The serdes of the repartition topic in front of an aggregation. */
export function inputSerdes(
  grouped: StreamNode,
  { operator }: Aggregator,
  options: Options,
): KnownSerdes {
  const stream = withSerdes(grouped, { key: grouped.key.serde ?? options.key });
  return requireSerdes(operator === 'count' ? guessingValueSerde(stream) : stream, operator);
}

export function resultSerdes(
  grouped: StreamNode,
  { operator }: Aggregator,
  options: Options,
): KnownSerdes {
  const stream = withSerdes(grouped, options);
  return {
    key: requireSerde(stream, 'key', operator),
    value: operator === 'count' ? Serdes.long : requireSerde(stream, 'value', operator),
  };
}

/**
 * Names an aggregation of a stream, and repartitions its input if need be. With `skipsIndex`, a count
 * takes an index for nothing where Java's does.
 */
export function prepareAggregation(
  grouping: Grouping,
  aggregator: Aggregator,
  options: Options,
  skipsIndex = true,
): Aggregation & { readonly input: StreamNode } {
  const { stream } = grouping;
  const { operator } = aggregator;
  const carried = stream.needsRepartition ? inputSerdes(stream, aggregator, options) : undefined;
  const serdes = resultSerdes(stream, aggregator, options);
  const prefix = operator === 'reduce' ? 'KSTREAM-REDUCE' : 'KSTREAM-AGGREGATE';
  if (skipsIndex && operator === 'count' && isMaterializedUnnamed(options))
    stream.graph.nextName(prefix);
  const storeName = stream.graph.nextStoreName(prefix, storeOptionsOf(options).name);
  const name = stream.graph.nextName(prefix, options.name);
  const input = carried
    ? grouping.repartition(streamRoute(stream, grouping.name ?? storeName), carried)
    : stream;
  return { input, name, storeName, serdes };
}

/** How a stream's records update a table that has no windows. */
export function folding({ initialize, add }: Omit<Aggregator, 'operator'>): Updates {
  return {
    counts: add === COUNTER.add,
    update: (key, value, stored, record) => add(key, value, stored ?? initialize(), record),
    firstOldValue: initialize,
  };
}

interface Updates {
  readonly update: Fold;
  /** For a stream: whether `update` only adds one to a Long, which a store can do by itself. */
  readonly counts?: boolean;
  /** The old row that a key's first change carries when no cache is in between. */
  readonly firstOldValue: () => unknown;
}

interface Aggregation {
  readonly name: string;
  readonly storeName: string;
  readonly serdes: KnownSerdes;
}

export function addAggregation(
  input: StreamNode,
  aggregation: Aggregation & Updates,
  options: Options,
): [StreamNode, TableNode] {
  const { name, storeName, serdes, counts } = aggregation;
  const stored = storeOptionsOf(options);
  const { ttlMs } = stored;
  const tableNode = new TableNode({ store: storeSpec(storeName, serdes, stored) });
  const update = updating(tableNode, aggregation);
  const isMixed = input.graph.sourcesOf([input.node]).some(({ topics }) => topics[0]!.internal);
  const changes =
    ttlMs !== undefined && counts !== undefined && isMixed
      ? addExpiringAggregation(input, { name, tableNode, ttlMs, counts, update })
      : addChild(input, name, update, [tableNode]);
  return [withSerdes(changes, serdes), tableNode];
}

export function updating(
  tableNode: TableNode,
  { update, counts, firstOldValue }: Updates,
): CreateHandler {
  return (task, children) => {
    const { futureCheck } = task;
    const writer = new RowWriter(task, tableNode, children);
    // What a user's byte store throws must be laid at the right record, and expiry must hear of
    // each row's true timestamp.
    const { byteStore, kind } = tableNode.store!;
    const expires = kind.type === 'key-value' && kind.ttlMs !== undefined;
    const storeCounts = counts === true && writer.isCached && !byteStore && !expires;
    return (key, input, record) => {
      if (key === null || input === null) {
        task.countDropped();
        return;
      }
      if (storeCounts) {
        writer.store.add(key, 1, record, futureCheck.trustsFuture);
        return;
      }
      // The old row is a read of its own, because a callback may change the total in place.
      const oldValue = writer.needsOldValue ? (writer.read(key, record) ?? firstOldValue()) : null;
      const stored = writer.read(key, record);
      const latest = resultTimestamp(futureCheck, record.timestamp, writer.store.lastTimestamp);
      writer.write(key, update(key, input, stored, record), record, oldValue, latest);
    };
  };
}
