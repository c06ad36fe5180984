// A worker's metrics. `app.metrics()` never waits, so it gives the figures that the main thread has
// last fetched in the background.
import type { StoreMetrics } from '../metrics/definitions';
import type { ThreadFigures, ThreadMetrics } from '../metrics/thread-metrics';
import type { HeldTasks } from '../runtime/group/thread-handle';
import type { Clock } from '../support/clock';
import { ignore } from '../support/waiting';
import type { Channel, Remote } from './channel';

/** How old the figures get before they are fetched again, once the app's metrics were read. */
const WATCHED_PAUSE_MS = 1000;
const UNWATCHED_PAUSE_MS = 5000;
/** Tasks change in bursts, which one fetch should serve. */
const CHANGE_DELAY_MS = 100;
/** A store has some 600 numbers, and a message blocks the main thread while it is decoded. */
const STORES_PER_ANSWER = 4;

interface MetricsService {
  /** Takes a new reading, and gives each store's key in place of its figures. */
  read(watched: boolean): Omit<ThreadFigures, 'stores'> & { readonly stores: readonly string[] };
  /** Some of the stores whose figures have not been given since they were read, until none is left. */
  takeStores(): StoreMetrics[];
}

const keyOf = ({ task, store }: StoreMetrics): string => `${task}/${store}`;

export function serveMetrics(channel: Channel, metrics: ThreadMetrics): void {
  const given = new WeakSet<StoreMetrics>();
  let unsent: StoreMetrics[] = [];
  channel.serve('metrics', {
    read(watched) {
      const { stores, ...figures } = metrics.read({ watched });
      unsent = stores.filter((store) => !given.has(store));
      return { ...figures, stores: stores.map(keyOf) };
    },
    takeStores() {
      const stores = unsent.splice(0, STORES_PER_ANSWER);
      for (const store of stores) given.add(store);
      return stores;
    },
  } satisfies MetricsService);
}

export class RemoteMetrics {
  private readonly service: Remote<MetricsService>;
  private figures: ThreadFigures = {
    commits: { count: 0, totalMs: 0, lastMs: 0 },
    tasks: [],
    inputs: [],
    stores: [],
  };
  private isWatched = false;
  private isStopped = false;
  /** The last fetch that was asked for, and whether it has yet to begin. */
  private fetching = Promise.resolve();
  private isQueued = false;
  private timer: { readonly atMs: number; readonly cancel: () => void } | undefined;

  constructor(
    channel: Channel,
    private readonly tasks: HeldTasks,
    private readonly clock: Clock,
  ) {
    this.service = channel.remote('metrics');
  }

  /** A task that has moved to another thread is left out, so that no task is listed twice. */
  read(): ThreadFigures {
    if (!this.isWatched) this.fetchWithin(0);
    this.isWatched = true;
    const { owned, standbys, globals } = this.tasks;
    const held = new Set([...owned, ...standbys, ...globals].map(({ id }) => id));
    const isHeld = ({ task }: { task: string }): boolean => !this.isStopped && held.has(task);
    const { commits, tasks, inputs, stores } = this.figures;
    return {
      commits,
      tasks: tasks.filter(isHeld),
      inputs: inputs.filter(isHeld),
      stores: stores.filter(isHeld),
    };
  }

  noteTaskChange(): void {
    this.fetchWithin(CHANGE_DELAY_MS);
  }

  /** Resolves once the figures are no older than this call, or the worker is gone. */
  refresh(): Promise<void> {
    if (this.isQueued) return this.fetching;
    this.isQueued = true;
    return (this.fetching = this.fetching.then(() => this.fetch()).catch(ignore));
  }

  stop(): void {
    this.isStopped = true;
    this.timer?.cancel();
  }

  private fetchWithin(delayMs: number): void {
    const atMs = this.clock.monotonicMs() + delayMs;
    if (this.isStopped || (this.timer && this.timer.atMs <= atMs)) return;
    this.timer?.cancel();
    const cancel = this.clock.setTimer(delayMs, () => void this.refresh(), { keepsAlive: false });
    this.timer = { atMs, cancel };
  }

  private async fetch(): Promise<void> {
    this.isQueued = false;
    this.timer?.cancel();
    this.timer = undefined;
    const { stores: keys, ...figures } = await this.service.read(this.isWatched);
    const stores = new Map(this.figures.stores.map((store) => [keyOf(store), store]));
    for (let more = keys.length > 0; more;) {
      const some = await this.service.takeStores();
      for (const store of some) stores.set(keyOf(store), store);
      more = some.length === STORES_PER_ANSWER;
    }
    this.figures = { ...figures, stores: keys.flatMap((key) => stores.get(key) ?? []) };
    this.fetchWithin(this.isWatched ? WATCHED_PAUSE_MS : UNWATCHED_PAUSE_MS);
  }
}
