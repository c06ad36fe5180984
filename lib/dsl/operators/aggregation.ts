// What the aggregations of a grouped stream and of a grouped table share.
import type { RecordCursor } from '../../log/batch';
import { Serdes } from '../../serdes/serdes';
import type { CreateHandler } from '../graph/graph-builder';
import type { Options } from '../graph/options';
import { type Grouping, streamRoute } from '../graph/repartition';
import {
  type Flow,
  type KnownSerdes,
  guessingValueSerde,
  requireSerde,
  requireSerdes,
  withSerdes,
} from '../graph/stream-node';
import { RowWriter, Rows, isMaterializedUnnamed, storeOptionsOf, storeSpec } from '../graph/table-node';
import { KTable } from '../table';
import { type Aggregator, COUNTER } from './aggregator';
import { addExpiringAggregation } from './expiring-aggregation';
import { resultTimestamp } from './timestamps';

/** Returns a key's next total. `stored` is null if it has none. */
export type Update = (
  key: unknown,
  input: unknown,
  stored: unknown,
  record: RecordCursor,
) => unknown;

/** The serdes of the repartition topic in front of an aggregation. */
export function inputSerdes(
  grouped: Flow,
  { operator }: Aggregator,
  options: Options,
): KnownSerdes {
  const flow = withSerdes(grouped, { key: grouped.key.serde ?? options.key });
  return requireSerdes(operator === 'count' ? guessingValueSerde(flow) : flow, operator);
}

export function resultSerdes(
  grouped: Flow,
  { operator }: Aggregator,
  options: Options,
): KnownSerdes {
  const flow = withSerdes(grouped, options);
  return {
    key: requireSerde(flow, 'key', operator),
    value: operator === 'count' ? Serdes.long : requireSerde(flow, 'value', operator),
  };
}

/**
 * Names an aggregation of a stream, and repartitions its input if need be. With `skipsIndex`, a count
 * takes an index for nothing where Java's does.
 */
export function planAggregation(
  grouping: Grouping,
  aggregator: Aggregator,
  options: Options,
  skipsIndex = true,
): Pick<Aggregation, 'name' | 'storeName' | 'serdes'> & { readonly input: Flow } {
  const { flow } = grouping;
  const { operator } = aggregator;
  const carried = flow.needsRepartition ? inputSerdes(flow, aggregator, options) : undefined;
  const serdes = resultSerdes(flow, aggregator, options);
  const prefix = operator === 'reduce' ? 'KSTREAM-REDUCE' : 'KSTREAM-AGGREGATE';
  if (skipsIndex && operator === 'count' && isMaterializedUnnamed(options))
    flow.plan.nextName(prefix);
  const storeName = flow.plan.nextStoreName(prefix, storeOptionsOf(options).name);
  const name = flow.plan.nextName(prefix, options.name);
  const input = carried
    ? grouping.repartition(streamRoute(flow, grouping.name ?? storeName), carried)
    : flow;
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

type Updates = Pick<Aggregation, 'update' | 'counts' | 'firstOldValue'>;

export interface Aggregation {
  readonly name: string;
  readonly storeName: string;
  readonly serdes: KnownSerdes;
  readonly update: Update;
  /** For a stream: whether `update` only adds one to a Long, which a store can do by itself. */
  readonly counts?: boolean;
  /** The old row that a key's first change carries when no cache is in between. */
  readonly firstOldValue: () => unknown;
}

export function addAggregation<K, V>(
  input: Flow,
  aggregation: Aggregation,
  options: Options,
): KTable<K, V> {
  const { name, storeName, serdes, counts } = aggregation;
  const rows = new Rows({ store: storeSpec(storeName, serdes, storeOptionsOf(options)) });
  const { plan } = input;
  const update = updating(rows, aggregation);
  const { ttlMs } = storeOptionsOf(options);
  const isMixed = plan.sourcesOf([input.node]).some(({ topics }) => topics[0]!.internal);
  const node =
    ttlMs !== undefined && counts !== undefined && isMixed
      ? addExpiringAggregation(input, { name, rows, ttlMs, counts, update })
      : plan.addProcessor(name, [input.node], update, [rows]);
  return new KTable({ ...withSerdes(input, serdes), node }, rows);
}

export function updating(rows: Rows, { update, counts, firstOldValue }: Updates): CreateHandler {
  return (task, children) => {
    const { present } = task;
    const writer = new RowWriter(task, rows, children);
    // What a user's byte store throws must be laid at the right record, and expiry must hear of
    // each row's true timestamp.
    const { byteStore, kind } = rows.store!;
    const expires = kind.type === 'key-value' && kind.ttlMs !== undefined;
    const storeCounts = counts === true && writer.isCached && !byteStore && !expires;
    return (key, input, record) => {
      if (key === null || input === null) {
        task.countDropped();
        return;
      }
      if (storeCounts) {
        writer.store.add(key, 1, record, present.trustsFuture);
        return;
      }
      // The old row is a read of its own, because a callback may change the total in place.
      const oldValue = writer.needsOldValue ? (writer.read(key, record) ?? firstOldValue()) : null;
      const stored = writer.read(key, record);
      const latest = resultTimestamp(present, record.timestamp, writer.store.lastTimestamp);
      writer.write(key, update(key, input, stored, record), record, oldValue, latest);
    };
  };
}
