// Polls the log for the committed offsets and end offsets of all the app's tasks, on any instance.
import type { Log } from '../../log/log';
import { hasCode } from '../../support/errors';
import type { SubtopologyLayout } from '../topics/topic-layout';
import { type Snapshot, SnapshotBuilder, type TimeSettings } from './snapshot';

const USUAL_PAUSE_MS = 200;
/** Every instance asks about every partition, so an app with many partitions asks less often. */
const PAUSE_PER_PARTITION_MS = 0.5;
/** A snapshot that took longer than this has waited for a broker to come back. */
const OUTAGE_MS = 5000;

export interface PollerEnvironment extends TimeSettings {
  readonly log: Log;
  /** Gives the sub-topologies with their current partition counts. */
  readonly subtopologies: () => readonly SubtopologyLayout[];
  readonly onSnapshot: () => void;
}

export function needsSnapshots({ subtopologies }: TimeSettings['plan']): boolean {
  return [...subtopologies.values()].some((time) => time.needsSnapshots);
}

export class SnapshotPoller {
  latest: Snapshot | undefined;
  private readonly builder: SnapshotBuilder;
  private polling: Promise<Snapshot | undefined> | undefined;

  constructor(private readonly environment: PollerEnvironment) {
    this.builder = new SnapshotBuilder(environment);
  }

  /** Whether any task of the app needs snapshots. */
  get isNeeded(): boolean {
    return needsSnapshots(this.environment.plan);
  }

  /** How long to wait between two snapshots. */
  get pauseMs(): number {
    const partitions = this.watched()
      .flatMap(({ sources }) => sources)
      .reduce((sum, source) => sum + source.partitions, 0);
    const usualMs = Math.min(USUAL_PAUSE_MS, this.environment.partitionIdleMs / 5);
    return Math.max(usualMs, partitions * PAUSE_PER_PARTITION_MS);
  }

  /**
   * Takes a snapshot, or joins the one under way. Gives undefined if no broker answered: time then
   * stands still, as processing does.
   */
  poll(): Promise<Snapshot | undefined> {
    return (this.polling ??= this.take().finally(() => (this.polling = undefined)));
  }

  private watched(): SubtopologyLayout[] {
    return this.environment.subtopologies().filter(({ subtopology }) => {
      const { needsSnapshots, feeders } = this.environment.plan.subtopologies.get(subtopology.id)!;
      return needsSnapshots || feeders.length > 0;
    });
  }

  private async take(): Promise<Snapshot | undefined> {
    const { log, clock, onSnapshot } = this.environment;
    const subtopologies = this.watched();
    const partitions = subtopologies
      .flatMap(({ sources }) => sources)
      .flatMap(({ name: topic, partitions: length, internal }) =>
        Array.from({ length }, (_, partition) => ({ topic, partition, internal })),
      );
    const startedAtMs = clock.monotonicMs();
    try {
      const committed = await log.lastCommitted(partitions);
      const askedAtMs = clock.monotonicMs();
      const ranges = await log.offsetRanges(partitions);
      if (clock.monotonicMs() - startedAtMs > OUTAGE_MS) this.builder.restartIdleTimers();
      const readings = partitions.map((partition, index) => ({
        ...partition,
        ...ranges[index]!,
        committed: committed[index],
      }));
      this.latest = this.builder.build(subtopologies, readings, askedAtMs);
    } catch (error) {
      if (!hasCode(error, 'TIMEOUT', 'BROKERS_UNREACHABLE')) throw error;
      this.builder.restartIdleTimers();
      return undefined;
    }
    onSnapshot();
    return this.latest;
  }
}
