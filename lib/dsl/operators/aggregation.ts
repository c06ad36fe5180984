// Aggregations without windows, and the naming and repartitioning that windowed ones share.
import { Serdes } from '../../serdes/serdes';
import type { StoreWriter } from '../../state/partition/store-spec';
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
import { type Aggregator, COUNTER, type Fold, writerOf } from './aggregator';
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

/** The serdes of an aggregation's store. */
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
 * Names an aggregation of a stream, and repartitions its input if need be. Java's `count()` uses up
 * an extra index for an unnamed `Materialized`. With `skipsIndex` we do too, so that later store
 * and topic names match.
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
  return { input, name, storeName, serdes, writer: writerOf(aggregator) };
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
  /** Whether `update` only adds one, which a store can do itself. Unset for a grouped table. */
  readonly counts?: boolean;
  /** The old row that a key's first change carries when no cache is in between. */
  readonly firstOldValue: () => unknown;
}

interface Aggregation {
  readonly name: string;
  readonly storeName: string;
  readonly writer: StoreWriter;
  readonly serdes: KnownSerdes;
}

/** Adds the aggregation's node and store, and returns the two parts of its table. */
export function addAggregation(
  input: StreamNode,
  aggregation: Aggregation & Updates,
  options: Options,
): [StreamNode, TableNode] {
  const { name, storeName, writer, serdes, counts } = aggregation;
  const stored = storeOptionsOf(options);
  const { ttlMs } = stored;
  const tableNode = new TableNode({ store: storeSpec(writer, storeName, serdes, stored) });
  const update = updating(tableNode, aggregation);
  const isRepartitioned = input.graph
    .sourcesOf([input.node])
    .some(({ topics }) => topics[0]!.internal);
  const changes =
    ttlMs !== undefined && counts !== undefined && isRepartitioned
      ? addExpiringAggregation(input, { name, tableNode, ttlMs, counts, update })
      : addChild(input, name, update, [tableNode]);
  return [withSerdes(changes, serdes), tableNode];
}

/** The handler that folds each record into its key's row. */
export function updating(
  tableNode: TableNode,
  { update, counts, firstOldValue }: Updates,
): CreateHandler {
  return (task, children) => {
    const { futureCheck } = task;
    const writer = new RowWriter(task, tableNode, children, { holdsTotals: true });
    // The store's fast count is deferred, so it is not used with a user's byte store, whose errors
    // must name the right record, or with a TTL, which needs each row's true timestamp.
    const { byteStore, kind } = tableNode.store!;
    const expires = kind.type === 'key-value' && kind.ttlMs !== undefined;
    const countsInStore = counts === true && writer.isCached && !byteStore && !expires;
    return (key, input, record) => {
      if (key === null || input === null) {
        task.countDropped();
        return;
      }
      if (countsInStore) {
        writer.store.add(key, 1, record, futureCheck.trustsFuture);
        return;
      }
      // The old row is read separately, because a callback may change the total in place.
      const oldValue = writer.needsOldValue ? (writer.read(key, record) ?? firstOldValue()) : null;
      const stored = writer.read(key, record);
      const latest = resultTimestamp(futureCheck, record.timestamp, writer.store.lastTimestamp);
      writer.write(key, update(key, input, stored, record), record, oldValue, latest);
    };
  };
}
