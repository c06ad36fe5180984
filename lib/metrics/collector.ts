// app.metrics(): joins the figures of an app's stream threads, and adds those of the whole app.
import type { AppConfig } from '../runtime/config/options';
import { storeAddon } from '../state/native/addon';
import { type AppMetrics, METRICS } from './definitions';
import { History, countsOf } from './history';
import { readMetrics } from './metric';
import type { ThreadFigures } from './thread-metrics';

export class MetricsCollector {
  private readonly history: History;

  constructor(private readonly config: Pick<AppConfig, 'applicationId' | 'clock'>) {
    this.history = new History(config.clock.monotonicMs());
  }

  /** The counters are sums, so a thread that has ended must still be given, with its commits. */
  collect(running: boolean, threads: readonly ThreadFigures[]): AppMetrics {
    const { applicationId, clock } = this.config;
    const counted = { commits: 0, commitMicros: 0 };
    let lastCommitMs = 0;
    for (const { commits } of threads) {
      counted.commits += commits.count;
      counted.commitMicros += commits.totalMs * 1000;
      lastCommitMs = Math.max(lastCommitMs, commits.lastMs);
    }
    const totals = this.history.advance('', this, countsOf(counted), clock.monotonicMs());
    // An app that has no thread yet may not have loaded the addon.
    const bufferBytes = threads.length > 0 ? storeAddon().bufferBytes() : 0;
    return {
      applicationId,
      app: readMetrics(METRICS.app, { running, lastCommitMs, bufferBytes }, totals),
      tasks: threads.flatMap(({ tasks }) => tasks),
      inputs: threads.flatMap(({ inputs }) => inputs),
      stores: threads.flatMap(({ stores }) => stores),
    };
  }
}
