// Reads the metrics of one open store.
import type { Statistics } from '../rocksdb/statistics';
import { METADATA_FAMILY } from '../rocksdb/store-database';
import type { LocalStore } from '../state/local-store';
import type { CacheCounters } from '../state/native/addon';
import { METRICS, type StoreFacts, type StoreMetrics } from './definitions';
import type { Counts, History } from './history';
import { type Totals, mapValues, readMetrics } from './metric';

/** A line of `rocksdb.levelstats`: a level, then its number of files. */
const LEVEL_FILES = /^ *\d+ +(\d+)/gm;

export function readStore(
  task: string,
  store: LocalStore,
  history: History,
  nowMs: number,
): StoreMetrics {
  const { db, rows, spec, restored } = store;
  const statistics = db.statistics();
  const cache = store.counters();
  const totals = history.advance(spec.name, store, countsOfStore(statistics, cache), nowMs);
  const { tickers, histograms } = totals.isCarried
    ? withCarriedCounts(statistics, totals)
    : statistics;
  const metadata = db.columnFamily(METADATA_FAMILY);
  const facts: StoreFacts = {
    histograms,
    ofRows: (name) => Number(db.property(name)),
    ofAllFamilies: (name) => Number(db.property(name)) + Number(metadata.property(name)),
    tableFiles: [db, metadata]
      .flatMap((family) => [...String(family.property('rocksdb.levelstats')).matchAll(LEVEL_FILES)])
      .reduce((files, [, inLevel]) => files + Number(inLevel), 0),
    cacheBytes: cache.bytes,
    openIterators: statistics.openIterators + rows.scans.count,
    restore: restored,
  };
  const values = readMetrics(METRICS.stores, facts, totals);
  return { task, store: spec.name, ...values, tickers, histograms };
}

/** The names are tickers, `<histogram>.count`, `<histogram>.sum`, `cache.hit` and `cache.miss`. */
function countsOfStore({ tickers, histograms }: Statistics, cache: CacheCounters): Counts {
  return (name) => {
    if (name.startsWith('cache.')) return name === 'cache.hit' ? cache.hits : cache.misses;
    const dot = name.lastIndexOf('.');
    return tickers[name] ?? histograms[name.slice(0, dot)]![name.slice(dot + 1) as 'count' | 'sum'];
  };
}

/** Adds what the store counted before it was reopened. */
function withCarriedCounts(
  own: Statistics,
  totals: Totals,
): Pick<Statistics, 'tickers' | 'histograms'> {
  return {
    tickers: mapValues(own.tickers, (name) => totals.total(name)),
    histograms: mapValues(own.histograms, (name, histogram) => ({
      ...histogram,
      count: totals.total(`${name}.count`),
      sum: totals.total(`${name}.sum`),
    })),
  };
}
