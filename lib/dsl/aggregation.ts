// What the aggregations of a grouped stream and of a grouped table share.
import type { RecordCursor } from '../log/batch';
import { Serdes } from '../serdes/serdes';
import type { Aggregator } from './aggregator';
import {
  type Flow,
  type KnownSerdes,
  guessingValueSerde,
  requireSerde,
  requireSerdes,
  withSerdes,
} from './flow';
import type { Options } from './options';
import type { CreateHandler } from './plan';
import { RowWriter, Rows, storeOptionsOf, storeSpec } from './rows';
import { KTable } from './table';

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

export interface Aggregation {
  readonly name: string;
  readonly storeName: string;
  readonly serdes: KnownSerdes;
  readonly update: Update;
  /** The old row that a key's first change carries when no cache is in between. */
  readonly firstOldValue: () => unknown;
}

export function addAggregation<K, V>(
  input: Flow,
  aggregation: Aggregation,
  options: Options,
): KTable<K, V> {
  const { name, storeName, serdes } = aggregation;
  const rows = new Rows({ store: storeSpec(storeName, serdes, storeOptionsOf(options)) });
  const node = input.plan.addProcessor(name, [input.node], updating(rows, aggregation), [rows]);
  return new KTable({ ...withSerdes(input, serdes), node }, rows);
}

function updating(rows: Rows, { update, firstOldValue }: Aggregation): CreateHandler {
  return (task, children) => {
    const writer = new RowWriter(task, rows, children);
    return (key, input, record) => {
      if (key === null || input === null) {
        task.countDropped();
        return;
      }
      // The old row is a read of its own, because a callback may change the total in place.
      const oldValue = writer.needsOldValue ? (writer.read(key, record) ?? firstOldValue()) : null;
      const stored = writer.read(key, record);
      const latest = Math.max(record.timestamp, writer.store.lastTimestamp);
      writer.write(key, update(key, input, stored, record), record, oldValue, latest);
    };
  };
}
