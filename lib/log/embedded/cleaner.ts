// Schedules the purging and compaction of cleaning.ts: in the background, and along with writes.
import { performance } from 'node:perf_hooks';
import { clearTimeout, setTimeout } from 'node:timers';
import type { RocksDB } from '../../rocksdb';
import { messageOf, quote } from '../../support/errors';
import { type Step, compactionStep, purgeStep } from './cleaning';
import type { Partition } from './partition';
import type { WriteQueue } from './write-queue';

export interface CleanerSettings {
  readonly now: () => number;
  /** The least amount of new records that is worth compacting a partition for. */
  readonly minDirtyBytes: number;
  /** Writes do compaction work too, once the dirty bytes exceed twice the clean ones by this. */
  readonly backlogBytes: number;
  /** How often to look for work when there was none. Infinity turns background work off. */
  readonly idleMs: number;
  /** How long closing may go on cleaning. */
  readonly closingMs: number;
}

export const DEFAULT_CLEANER_SETTINGS: CleanerSettings = {
  now: () => Date.now(),
  minDirtyBytes: 2 ** 20,
  backlogBytes: 32 * 2 ** 20,
  idleMs: 1000,
  closingMs: 100,
};

/** Compaction reads at most three bytes for each new one, so this rate outpaces the writer. */
const CLEANED_PER_BYTE_WRITTEN = 4;
/** Background work rests this many times as long as it ran. */
const REST_FACTOR = 4;

export class Cleaner {
  private timer: NodeJS.Timeout | undefined;
  private stopped = false;
  /** The index of the partition that had work last. It is served until it has none. */
  private current = 0;
  /** Partitions whose chunks could not be read. They must not hold the others up. */
  private readonly broken = new Set<Partition>();

  constructor(
    private readonly db: RocksDB,
    private readonly queue: WriteQueue,
    private readonly partitions: readonly Partition[],
    private readonly settings: CleanerSettings,
    private readonly warn: (message: string) => void,
  ) {
    this.schedule(0);
  }

  /** Cleans in proportion to a write, which bounds disk use. Call it within `queue.run`. */
  async keepUpWith(bytes: number): Promise<void> {
    let backlog = 0;
    for (const { state } of this.partitions) {
      backlog += state.unindexedBytes + state.indexedBytes - 2 * state.cleanBytes;
    }
    const compacting = backlog > this.settings.backlogBytes;
    for (let owed = bytes * CLEANED_PER_BYTE_WRITTEN; owed > 0;) {
      owed -= (await this.step(compacting)) ?? Infinity;
    }
  }

  /** Queues one step, and returns whether there was any to take. */
  async cleanOnce(): Promise<boolean> {
    return (await this.queue.run(() => this.step(true))) !== undefined;
  }

  async close(): Promise<void> {
    this.stopped = true;
    clearTimeout(this.timer);
    const deadline = performance.now() + this.settings.closingMs;
    while (performance.now() < deadline) if (!(await this.tryToClean())) break;
  }

  private schedule(delayMs: number): void {
    if (this.stopped || this.settings.idleMs === Infinity) return;
    this.timer = setTimeout(() => void this.tick(), delayMs).unref();
  }

  private async tick(): Promise<void> {
    const { idleMs } = this.settings;
    const began = performance.now();
    const worked = await this.tryToClean();
    this.schedule(worked ? Math.min(idleMs, (performance.now() - began) * REST_FACTOR) : idleMs);
  }

  private async tryToClean(): Promise<boolean> {
    if (this.queue.failed) return false;
    try {
      return await this.cleanOnce();
    } catch (error) {
      this.warn(`The embedded log cannot be written: ${messageOf(error)}`);
      return false;
    }
  }

  /** Takes one step. Resolves with the bytes that it covered, or undefined if nothing is due. */
  private async step(compacting: boolean): Promise<number | undefined> {
    const now = this.settings.now();
    const count = this.partitions.length;
    for (let tried = 0; tried < count; tried++, this.current = (this.current + 1) % count) {
      const step = this.plan(this.partitions[this.current % count]!, now, compacting);
      if (!step) continue;
      // The write needs no sync, since a step that a crash loses is taken again.
      await this.queue.write(step.change, false);
      return step.bytes;
    }
    return undefined;
  }

  private plan(partition: Partition, now: number, compacting: boolean): Step | undefined {
    if (this.broken.has(partition) || partition.awaitsFirstWrite) return undefined;
    try {
      const purge = purgeStep(partition, now);
      if (purge || !compacting) return purge;
      return compactionStep(this.db, partition, now, this.settings.minDirtyBytes);
    } catch (error) {
      this.broken.add(partition);
      this.warn(
        `The embedded log has stopped cleaning partition ${partition.partition} of ${quote(partition.topic)}: ${messageOf(error)}`,
      );
      return undefined;
    }
  }
}
