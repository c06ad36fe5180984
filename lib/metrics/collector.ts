// app.metrics(): gathers the facts that the metric definitions read.
import type { Statistics } from '../rocksdb/database';
import { METADATA_FAMILY } from '../rocksdb/store-database';
import type { LocalStore } from '../state/local-store';
import { type CacheCounters, storeAddon } from '../state/native/addon';
import { type AppMetrics, METRICS, type StoreFacts, type StoreMetrics } from './definitions';
import { type Counts, History } from './history';
import { LagWatcher, type MetricSources } from './lag';
import type { Table, Totals, ValuesOf } from './metric';

/** A line of `rocksdb.levelstats`: a level, then its number of files. */
const LEVEL_FILES = /^ *\d+ +(\d+)/gm;

export class MetricsCollector {
  private readonly lag: LagWatcher;
  private readAtMs: number;
  private readonly history: History;
  /** By task id. A task that has gone is forgotten. */
  private histories = new Map<string, History>();

  constructor(private readonly sources: MetricSources) {
    this.readAtMs = sources.config.clock.monotonicMs();
    this.history = new History(this.readAtMs);
    this.lag = new LagWatcher(sources);
  }

  /** A store leaves its task's list before it begins to close, so only open ones are touched. */
  collect(running: boolean): AppMetrics {
    const { thread, config } = this.sources;
    const nowMs = config.clock.monotonicMs();
    const { owned = [], all: held = [] } = thread?.tasks ?? {};
    const histories = (this.histories = new Map(
      held.map(({ id }) => [id, this.histories.get(id) ?? new History(this.readAtMs)]),
    ));
    this.readAtMs = nowMs;

    const { count = 0, totalMs = 0, lastMs = 0 } = thread?.loop.commits ?? {};
    const counted = countsOf({ commits: count, commitMicros: totalMs * 1000 });
    const totals = this.history.advance('', this, counted, nowMs);
    const bufferBytes = thread ? storeAddon().bufferBytes() : 0;
    return {
      applicationId: config.applicationId,
      app: readMetrics(METRICS.app, { running, lastCommitMs: lastMs, bufferBytes }, totals),
      tasks: owned.map((task) => {
        const { id, counts, run } = task;
        const own = histories.get(id)!.advance('', task, countsOf(counts), nowMs);
        const facts = { running: run !== undefined, backlogSize: run?.backlogSize ?? 0 };
        return { task: id, ...readMetrics(METRICS.tasks, facts, own) };
      }),
      inputs: this.lag.read(nowMs).map((input) => {
        const { task, topic, partition } = input;
        return { task, topic, partition, ...readMetrics(METRICS.inputs, input, totals) };
      }),
      stores: held.flatMap(({ id, stores }) =>
        stores.all.map((store) => readStore(id, store, histories.get(id)!, nowMs)),
      ),
    };
  }
}

function readMetrics<Facts, T extends Table<Facts>>(
  definitions: T,
  facts: Facts,
  totals: Totals,
): ValuesOf<T> {
  return mapValues(definitions, (_key, metric) => metric.read(facts, totals)) as ValuesOf<T>;
}

function readStore(task: string, store: LocalStore, history: History, nowMs: number): StoreMetrics {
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

function countsOf(counts: Record<string, number>): Counts {
  return (name) => counts[name]!;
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

function mapValues<From, To>(
  from: Readonly<Record<string, From>>,
  map: (key: string, value: From) => To,
): Record<string, To> {
  return Object.fromEntries(Object.entries(from).map(([key, value]) => [key, map(key, value)]));
}
