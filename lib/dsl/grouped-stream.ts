import type { RecordContext } from '../log/batch';
import type { Windows } from '../serdes/windows';
import { CogroupedKStream, memberOf } from './cogroup';
import type { Options, Stored, WithAggregate, WithKey, WithSerdes } from './graph/options';
import type { Grouping } from './graph/repartition';
import { addAggregation, folding, prepareAggregation } from './operators/aggregation';
import {
  type Aggregator,
  COUNTER,
  aggregating,
  checkAggregation,
  reducing,
} from './operators/aggregator';
import { Windowing, type WindowingOptions } from './operators/windows/windowing';
import { KTable } from './table';
import { WindowedKStream } from './windowed-stream';

/** A stream grouped by key. Its aggregations skip records with a null key or value. */
export class KGroupedStream<K, V> {
  /** @internal */
  constructor(/** @internal */ readonly grouping: Grouping) {}

  /** The number of records of each key, stored with `Serdes.long`. */
  count(options?: WithKey<K> & Stored): KTable<K, number> {
    return this.fold(COUNTER, checkAggregation('count', {}, options));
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
    return this.fold(reducing(reducer), checkAggregation('reduce', { reducer }, options));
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
    const checked = checkAggregation('aggregate', { initializer, aggregator }, options);
    return this.fold(aggregating(initializer, aggregator), checked);
  }

  /** Divides the stream into windows of time, each of which is aggregated separately. */
  windowedBy<Kind extends Windows['kind']>(
    windows: Windows<Kind>,
    options?: WindowingOptions,
  ): WindowedKStream<K, V, Kind> {
    return new WindowedKStream(this.grouping, new Windowing(windows, options));
  }

  /** Starts an aggregation that other grouped streams can add to. `A` is the total's type. */
  cogroup<A>(
    aggregator: (key: K, value: V, total: A, record: RecordContext) => A | null | undefined,
  ): CogroupedKStream<K, A> {
    return new CogroupedKStream([memberOf(this.grouping, aggregator)]);
  }

  /** @internal */
  private fold<A>(aggregator: Aggregator, options: Options): KTable<K, A> {
    const { input, ...prepared } = prepareAggregation(this.grouping, aggregator, options);
    return new KTable(...addAggregation(input, { ...prepared, ...folding(aggregator) }, options));
  }
}
