import type { RecordContext } from '../log/batch';
import { type Update, addAggregation, inputSerdes, resultSerdes } from './aggregation';
import { type Aggregator, COUNTER, aggregating, reducing } from './aggregator';
import {
  AGGREGATE,
  KEY,
  type Options,
  SERDES,
  STORE,
  type Stored,
  type WithAggregate,
  type WithKey,
  type WithSerdes,
  checkCall,
} from './options';
import { type Grouping, streamRoute } from './repartition';
import { isMaterializedUnnamed, storeOptionsOf } from './rows';
import type { KTable } from './table';

/** A stream grouped by key. Its aggregations skip records with a null key or value. */
export class KGroupedStream<K, V> {
  /** @internal */
  private readonly grouping: Grouping;

  /** @internal */
  constructor(grouping: Grouping) {
    this.grouping = grouping;
  }

  /** The number of records of each key, stored with `Serdes.long`. */
  count(options?: WithKey<K> & Stored): KTable<K, number> {
    return this.fold(COUNTER, checkCall('count', {}, options, { ...KEY, ...STORE }));
  }

  /** Combines each key's values, starting from the first. Null deletes the row. */
  reduce(
    reducer: (
      total: NonNullable<V>,
      value: NonNullable<V>,
      record: RecordContext,
    ) => V | null | undefined,
    options?: WithSerdes<K, V> & Stored,
  ): KTable<K, NonNullable<V>> {
    return this.fold(
      reducing(reducer),
      checkCall('reduce', { reducer }, options, { ...SERDES, ...STORE }),
    );
  }

  /** Folds each key's values into a total that starts as `initializer()`. Null deletes the row. */
  aggregate<A>(
    initializer: () => A,
    aggregator: (
      key: K,
      value: NonNullable<V>,
      total: A,
      record: RecordContext,
    ) => A | null | undefined,
    options: WithAggregate<K, A>,
  ): KTable<K, NonNullable<A>> {
    const checked = checkCall('aggregate', { initializer, aggregator }, options, AGGREGATE);
    return this.fold(aggregating(initializer, aggregator), checked);
  }

  /** @internal */
  private fold<A>(aggregator: Aggregator, options: Options): KTable<K, A> {
    const { grouping } = this;
    const { flow } = grouping;
    const { operator, initialize, add } = aggregator;
    const carried = flow.needsRepartition ? inputSerdes(flow, aggregator, options) : undefined;
    const serdes = resultSerdes(flow, aggregator, options);
    const prefix = operator === 'reduce' ? 'KSTREAM-REDUCE' : 'KSTREAM-AGGREGATE';
    if (operator === 'count' && isMaterializedUnnamed(options)) flow.plan.nextName(prefix);
    const storeName = flow.plan.nextStoreName(prefix, storeOptionsOf(options).name);
    const name = flow.plan.nextName(prefix, options.name);
    const input = carried
      ? grouping.repartition(streamRoute(flow, grouping.name ?? storeName), carried)
      : flow;
    const update: Update = (key, value, stored, record) =>
      add(key, value, stored ?? initialize(), record);
    return addAggregation(
      input,
      { name, storeName, serdes, update, firstOldValue: initialize },
      options,
    );
  }
}
