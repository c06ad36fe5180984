// A database's tickers and histograms, made from the numbers that the addon returns.
import { native } from './native';

/** Times are in microseconds. All are 0 while `count` is. */
export interface Histogram {
  count: number;
  sum: number;
  min: number;
  max: number;
  p50: number;
  p95: number;
  p99: number;
}

/** Totals since the database was opened, under RocksDB's own names. */
export interface Statistics {
  /** For example `rocksdb.block.cache.miss`. */
  tickers: Record<string, number>;
  /** For example `rocksdb.db.flush.micros`. */
  histograms: Record<string, Histogram>;
  /** The iterators from `range()` that hold resources now, on any thread. */
  openIterators: number;
}

let names: Record<'tickers' | 'histograms', readonly string[]> | undefined;

/** @internal */
export function statisticNames(): NonNullable<typeof names> {
  return (names ??= native().statisticNames());
}

/**
 * The numbers are the open iterators, each ticker, and then the fields of each histogram.
 * @internal
 */
export function toStatistics(numbers: Float64Array): Statistics {
  const statistics: Statistics = { tickers: {}, histograms: {}, openIterators: numbers[0]! };
  const { tickers, histograms } = statisticNames();
  let at = 1;
  for (const name of tickers) statistics.tickers[name] = numbers[at++]!;
  for (const name of histograms) {
    statistics.histograms[name] = {
      count: numbers[at++]!,
      sum: numbers[at++]!,
      min: numbers[at++]!,
      max: numbers[at++]!,
      p50: numbers[at++]!,
      p95: numbers[at++]!,
      p99: numbers[at++]!,
    };
  }
  return statistics;
}
