// Gathers the figures of one stream thread's tasks and stores. Reading a store takes dozens of calls
// into RocksDB, so a thread with many stores reads them in the background, a few at a time.
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Task } from '../runtime/task/task';
import type { LocalStore } from '../state/local-store';
import { ignore } from '../support/waiting';
import { type AppMetrics, METRICS, type StoreMetrics } from './definitions';
import { History, countsOf } from './history';
import { LagWatcher, type MetricSources } from './lag';
import { type Totals, readMetrics } from './metric';
import { readStore } from './store-metrics';

/** The most stores that one call reads. Up to this many, every figure is current. */
const STORES_PER_CALL = 32;
const STORES_PER_TURN = 8;
const SWEEP_PAUSE_MS = 5000;

const NO_TOTALS: Totals = { total: () => 0, growth: () => 0, seconds: 0 };

/** One thread's part of an app's metrics. It is plain data, so it survives `postMessage`. */
export interface ThreadFigures extends Pick<AppMetrics, 'tasks' | 'inputs' | 'stores'> {
  readonly commits: { readonly count: number; readonly totalMs: number; readonly lastMs: number };
}

interface OpenStore {
  readonly task: Task;
  readonly store: LocalStore;
}

export class ThreadMetrics {
  private readonly lag: LagWatcher;
  private listedAtMs: number;
  /** By task id. A task that has gone is forgotten. */
  private histories = new Map<string, History>();
  /** Each store's last reading, and its number among all readings. */
  private readonly readings = new WeakMap<LocalStore, { metrics: StoreMetrics; serial: number }>();
  private serial = 0;
  private sweeps = false;

  constructor(private readonly sources: MetricSources) {
    this.listedAtMs = sources.config.clock.monotonicMs();
    this.lag = new LagWatcher(sources);
  }

  /**
   * Reads the stores whose readings are oldest, and gives the last reading of each other one. Until
   * the figures are `watched`, no lag is looked up.
   */
  read({ watched = true } = {}): ThreadFigures {
    const { thread, config } = this.sources;
    const nowMs = config.clock.monotonicMs();
    const stores = this.listStores(nowMs);
    const serialOf = ({ store }: OpenStore): number => this.readings.get(store)?.serial ?? 0;
    this.readSome(
      stores.toSorted((one, other) => serialOf(one) - serialOf(other)),
      nowMs,
    );
    const { count = 0, totalMs = 0, lastMs = 0 } = thread?.loop.commits ?? {};
    return {
      commits: { count, totalMs, lastMs },
      tasks: (thread?.tasks.owned ?? []).map((task) => {
        const { id, counts, run } = task;
        const totals = this.histories.get(id)!.advance('', task, countsOf(counts), nowMs);
        const facts = { running: run !== undefined, backlogSize: run?.backlogSize ?? 0 };
        return { task: id, ...readMetrics(METRICS.tasks, facts, totals) };
      }),
      inputs: this.lag.read(nowMs, watched).map((input) => {
        const { task, topic, partition } = input;
        return { task, topic, partition, ...readMetrics(METRICS.inputs, input, NO_TOTALS) };
      }),
      stores: stores.flatMap(({ store }) => this.readings.get(store)?.metrics ?? []),
    };
  }

  /** Call this when a task changes state, so that even the first `read` has all of its stores. */
  noteTaskChange(): void {
    const nowMs = this.sources.config.clock.monotonicMs();
    const stores = this.listStores(nowMs);
    if (stores.length <= STORES_PER_CALL) return;
    this.readSome(
      stores.filter(({ store }) => !this.readings.has(store)),
      nowMs,
    );
  }

  private listStores(nowMs: number): OpenStore[] {
    const tasks = this.sources.thread?.tasks.all ?? [];
    this.histories = new Map(
      tasks.map(({ id }) => [id, this.histories.get(id) ?? new History(this.listedAtMs)]),
    );
    this.listedAtMs = nowMs;
    const stores = tasks.flatMap((task) => task.stores.all.map((store) => ({ task, store })));
    if (stores.length > STORES_PER_CALL) this.startSweeps();
    return stores;
  }

  private readSome(stores: readonly OpenStore[], nowMs: number): void {
    for (const { task, store } of stores.slice(0, STORES_PER_CALL)) {
      const history = this.histories.get(task.id);
      // A store leaves its task's list before it begins to close, so only open ones are touched.
      if (!history || task.stores.get(store.spec.name) !== store) continue;
      const metrics = readStore(task.id, store, history, nowMs);
      this.readings.set(store, { metrics, serial: ++this.serial });
    }
  }

  private startSweeps(): void {
    const { config, signal } = this.sources;
    if (this.sweeps || signal.aborted) return;
    this.sweeps = true;
    const stop = config.clock.repeat(SWEEP_PAUSE_MS, () => this.sweep(), ignore);
    signal.addEventListener('abort', stop);
  }

  private async sweep(): Promise<void> {
    const { clock } = this.sources.config;
    const stores = this.listStores(clock.monotonicMs());
    while (stores.length > 0) {
      this.readSome(stores.splice(0, STORES_PER_TURN), clock.monotonicMs());
      await nextTurn();
    }
  }
}
