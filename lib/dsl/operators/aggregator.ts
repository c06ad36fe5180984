// Expresses count, reduce and aggregate as one Aggregator, for every kind of grouping.
import type { RecordCursor } from '../../log/batch';
import { aSerde } from '../../serdes/codec';
import type { StoreWriter } from '../../state/partition/store-spec';
import { culpritOf, itemFrom } from '../graph/callback-results';
import { type Callback, KEY, type Options, STORE, TABLE, checkCall } from '../graph/options';

/** Returns the next total. Null deletes the row. */
export type Fold = (key: unknown, value: unknown, total: unknown, record: RecordCursor) => unknown;

export interface Aggregator {
  readonly operator: 'count' | 'reduce' | 'aggregate';
  readonly initialize: () => unknown;
  readonly add: Fold;
}

export interface Folds extends Omit<Aggregator, 'operator'> {
  /** Combines the totals of two sessions. Other windows have none. */
  readonly merge: Fold | undefined;
}

const FIELDS = {
  count: { ...KEY, ...STORE },
  reduce: TABLE,
  aggregate: { ...KEY, ...STORE, value: aSerde },
};

/** Checks an aggregation's callbacks, given by their parameter names, and its options. */
export function checkAggregation(
  operator: Aggregator['operator'],
  callbacks: Record<string, unknown>,
  options: unknown,
): Options {
  return checkCall(operator, callbacks, options, FIELDS[operator]);
}

export const COUNTER: Aggregator = {
  operator: 'count',
  initialize: () => 0,
  add: (_key, _value, total) => (total as number) + 1,
};

export const uncount: Fold = (_key, _value, total) => (total as number) - 1;

export function reducerFold(reducer: unknown): Fold {
  const reduce = reducer as Callback;
  const culprit = culpritOf('reduce');
  return (_key, value, total, record) =>
    total === null ? value : itemFrom(reduce(total, value, record), culprit);
}

export function aggregatorFold(aggregator: unknown, role?: string): Fold {
  const aggregate = aggregator as Callback;
  const culprit = culpritOf('aggregate', role);
  return (key, value, total, record) => itemFrom(aggregate(key, value, total, record), culprit);
}

export function reducing(reducer: unknown): Aggregator {
  return { operator: 'reduce', initialize: () => null, add: reducerFold(reducer) };
}

export function initializerFrom(initializer: () => unknown): () => unknown {
  const culprit = culpritOf('aggregate', 'initializer');
  return () => itemFrom(initializer(), culprit);
}

export function aggregating(initializer: () => unknown, adder: unknown): Aggregator {
  return {
    operator: 'aggregate',
    initialize: initializerFrom(initializer),
    add: aggregatorFold(adder),
  };
}

export function writerOf({ operator }: { readonly operator: string }): StoreWriter {
  return operator === 'count' ? 'count' : 'aggregation';
}
