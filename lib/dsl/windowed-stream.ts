import type { RecordContext } from '../log/batch';
import type { Windowed, Windows } from '../serdes/windows';
import type { Options, Stored, WithAggregate, WithKey, WithSerdes } from './graph/options';
import type { Grouping } from './graph/repartition';
import { prepareAggregation } from './operators/aggregation';
import {
  type Aggregator,
  COUNTER,
  type Fold,
  aggregating,
  checkAggregation,
  aggregatorFold,
  reducing,
} from './operators/aggregator';
import { WindowedAggregation } from './operators/windows/aggregation';
import type { Windowing } from './operators/windows/windowing';
import { KTable } from './table';

/** The last arguments of a windowed `aggregate`: sessions need a merger before the options. */
export type AggregateTail<Kind, K, A> = Kind extends 'session'
  ? [
      merger: (key: K, left: A, right: A, record: RecordContext) => A | null | undefined,
      options: WithAggregate<K, A>,
    ]
  : [options: WithAggregate<K, A>];

/** Checks a call of `aggregate` whose last arguments are `tail`. */
export function checkAggregateTail(
  { windows }: Windowing,
  callbacks: Record<string, unknown>,
  tail: readonly unknown[],
): [Options, Fold | undefined] {
  if (windows.kind !== 'session')
    return [checkAggregation('aggregate', callbacks, tail[0]), undefined];
  const [merger, options] = tail;
  return [
    checkAggregation('aggregate', { ...callbacks, merger }, options),
    aggregatorFold(merger, 'merger'),
  ];
}

/**
 * A grouped stream divided into windows. Records with a null key are skipped. As in Java, only
 * sliding windows also skip records with a null value.
 */
export class WindowedKStream<K, V, Kind extends Windows['kind'] = 'time'> {
  /** @internal */
  constructor(
    /** @internal */ private readonly grouping: Grouping,
    /** @internal */ private readonly windowing: Windowing,
  ) {}

  /** The number of records of each key in each window. */
  count(options?: WithKey<K> & Stored): KTable<Windowed<K>, number> {
    const checked = checkAggregation('count', {}, options);
    return this.fold(COUNTER, checked, (_key, left, right) => Number(left) + Number(right));
  }

  /** Combines the values of each key and window, and merges sessions. Null deletes the row. */
  reduce(
    reducer: (total: NonNullable<V>, value: V, record: RecordContext) => V | null | undefined,
    options?: WithSerdes<K, V> & Stored,
  ): KTable<Windowed<K>, NonNullable<V>> {
    const checked = checkAggregation('reduce', { reducer }, options);
    const aggregator = reducing(reducer);
    return this.fold(aggregator, checked, (key, left, right, record) =>
      aggregator.add(key, right, left, record),
    );
  }

  /**
   * Folds the values of each key and window into a total that starts as `initializer()`. Null
   * deletes the row. When sessions merge, `merger` folds their totals into a new one, oldest first.
   */
  aggregate<A>(
    initializer: () => A,
    aggregator: (key: K, value: V, total: A, record: RecordContext) => A | null | undefined,
    ...tail: AggregateTail<Kind, K, A>
  ): KTable<Windowed<K>, NonNullable<A>> {
    const [options, merge] = checkAggregateTail(this.windowing, { initializer, aggregator }, tail);
    return this.fold(aggregating(initializer, aggregator), options, merge);
  }

  /** @internal */
  private fold<A>(
    aggregator: Aggregator,
    options: Options,
    merge: Fold | undefined,
  ): KTable<Windowed<K>, A> {
    const { windowing } = this;
    const skipsIndex = windowing.windows.kind !== 'sliding';
    const { input, ...prepared } = prepareAggregation(
      this.grouping,
      aggregator,
      options,
      skipsIndex,
    );
    const totals = { ...prepared, ...aggregator, merge };
    const aggregation = new WindowedAggregation(windowing, totals, options);
    return new KTable(aggregation.add(input, prepared.name, aggregator.add), aggregation.tableNode);
  }
}
