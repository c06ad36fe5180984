import type { RecordContext } from '../log/batch';
import type { Options, Stored, WithAggregate, WithKey, WithSerdes } from './graph/options';
import type { Grouping } from './graph/repartition';
import { storeOptionsOf } from './graph/store-specs';
import { addAggregation, inputSerdes, resultSerdes } from './operators/aggregation';
import {
  type Aggregator,
  COUNTER,
  type Fold,
  aggregating,
  checkAggregation,
  aggregatorFold,
  reducerFold,
  reducing,
  uncount,
  writerOf,
} from './operators/aggregator';
import { type Change, changeSerde } from './operators/regroup';
import { KTable } from './table';

/**
 * A table's rows under new keys. When a row changes, its old value is subtracted and its new one
 * added.
 */
export class KGroupedTable<K, V> {
  /** @internal */
  constructor(/** @internal */ private readonly grouping: Grouping) {}

  /** The number of rows in each group, stored with `Serdes.long`. An emptied group stays, as 0. */
  count(options?: WithKey<K> & Stored): KTable<K, number> {
    return this.fold(COUNTER, uncount, checkAggregation('count', {}, options));
  }

  /** Combines each group's values, starting from the first. Null deletes the group's row. */
  reduce(
    adder: (total: V, value: V, record: RecordContext) => V | null | undefined,
    subtractor: (total: V, value: V, record: RecordContext) => V | null | undefined,
    options?: WithSerdes<K, V> & Stored,
  ): KTable<K, V> {
    const checked = checkAggregation('reduce', { adder, subtractor }, options);
    return this.fold(reducing(adder), reducerFold(subtractor), checked);
  }

  /** Folds each group's values into a total that starts as `initializer()`. Null deletes it. */
  aggregate<A>(
    initializer: () => A,
    adder: (key: K, value: V, total: A, record: RecordContext) => A | null | undefined,
    subtractor: (key: K, value: V, total: A, record: RecordContext) => A | null | undefined,
    options: WithAggregate<K, A>,
  ): KTable<K, NonNullable<A>> {
    const checked = checkAggregation('aggregate', { initializer, adder, subtractor }, options);
    return this.fold(aggregating(initializer, adder), aggregatorFold(subtractor), checked);
  }

  /** @internal */
  private fold<A>(aggregator: Aggregator, subtract: Fold, options: Options): KTable<K, A> {
    const { grouping } = this;
    const { graph } = grouping.stream;
    const { operator, initialize, add } = aggregator;
    const carried = inputSerdes(grouping.stream, aggregator, options);
    const serdes = resultSerdes(grouping.stream, aggregator, options);
    const storeName = graph.nextStoreName('KTABLE-AGGREGATE', storeOptionsOf(options).name);
    const route = {
      topic: `${grouping.name ?? storeName}-repartition`,
      sink: graph.nextName('KSTREAM-SINK', options.name && `${options.name}-sink`),
      source: graph.nextName('KSTREAM-SOURCE', options.name && `${options.name}-source`),
    };
    const prefix = operator === 'reduce' ? 'KTABLE-REDUCE' : 'KTABLE-AGGREGATE';
    const name = graph.nextName(prefix, options.name);
    const input = grouping.repartition(route, { ...carried, value: changeSerde(carried.value) });
    const update: Fold = (key, change, stored, record) => {
      const { added, removed } = change as Change;
      const rest =
        removed === null || stored === null ? stored : subtract(key, removed, stored, record);
      return added === null ? rest : add(key, added, rest ?? initialize(), record);
    };
    const aggregation = {
      name,
      storeName,
      writer: writerOf(aggregator),
      serdes,
      update,
      firstOldValue: () => null,
    };
    return new KTable(...addAggregation(input, aggregation, options));
  }
}
