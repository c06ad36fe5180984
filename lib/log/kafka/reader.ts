// Reads partitions through the addon's fetcher, and replaces a client that has stopped fetching.
import { systemClock } from '../../support/clock';
import { hasCode, quote } from '../../support/errors';
import { batchOf, memoryOf } from '../../support/spare-memory';
import { ignore } from '../../support/waiting';
import type { PartitionOffset, PartitionReader, Reader } from '../log';
import type { Admin } from './admin';
import { readFailure } from './codes';
import { type Fetcher, type ReaderHost, hostOf } from './fetchers';
import { type FetcherHandle, native } from './native';

/**
 * librdkafka silently waits for a missing partition, so after this long we check that it exists.
 */
const SILENCE_MS = 1000;
const CHECK_INTERVAL_MS = 10_000;
/** The client is replaced after so many checks in a row have found a partition stuck. */
const MIN_STUCK_CHECKS = 3;
const MAX_STUCK_CHECKS = 48;

interface Source {
  readonly from: PartitionOffset;
  readonly wake: () => void;
  id: number;
  position: number;
  /** No wake-up has come since the partition was opened, or since a read returned nothing. */
  isAwaited: boolean;
  atEnd: boolean;
  stuckChecks: number;
}

export class KafkaReader implements Reader {
  private readonly sources = new Map<number, Source>();
  private fetcher!: Fetcher;
  private stuckCheckLimit = MIN_STUCK_CHECKS;

  private constructor(private readonly host: ReaderHost) {}

  static open(admin: Admin, checkIntervalMs?: number): Promise<KafkaReader> {
    return KafkaReader.on(hostOf(admin), checkIntervalMs);
  }

  static async on(host: ReaderHost, checkIntervalMs = CHECK_INTERVAL_MS): Promise<KafkaReader> {
    const reader = new KafkaReader(host);
    reader.use(await host.openFetcher());
    const check = async (): Promise<void> => {
      if (reader.isClosed()) stop();
      else await reader.replaceIfStuck();
    };
    const stop = systemClock.repeat(checkIntervalMs, check, ignore);
    return reader;
  }

  open(from: PartitionOffset, wake: () => void): PartitionReader {
    const kafka = native();
    let missing: Error | undefined;
    const source: Source = {
      from,
      id: -1,
      position: from.offset,
      isAwaited: false,
      atEnd: false,
      stuckChecks: 0,
      wake() {
        clearTimeout(silence);
        source.isAwaited = false;
        source.stuckChecks = 0;
        wake();
      },
    };
    const isOpen = (): boolean => this.sources.get(source.id) === source;
    this.fetch(source);
    const silence = setTimeout(() => {
      this.host.requireAll([from]).catch((error: unknown) => {
        if (!hasCode(error, 'MISSING_TOPIC') || this.isClosed() || !isOpen()) return;
        missing = error;
        source.wake();
      });
    }, SILENCE_MS).unref();
    // Ids start again in each client, so a closed partition must keep asking its last fetcher.
    let lastHandle: FetcherHandle | undefined;
    return {
      read: (spare) => {
        const memory = memoryOf(spare);
        const result = kafka.readPartition(lastHandle ?? this.fetcher.handle, source.id, memory);
        source.isAwaited = result === undefined;
        if (result === undefined && missing) throw missing;
        if (result === undefined) return undefined;
        if ('code' in result) throw readFailure(from, source.position, result);
        source.position = result.nextOffset;
        source.atEnd = result.atEnd;
        source.stuckChecks = 0;
        return { ...result, batch: batchOf(result.batch, memory) };
      },
      close: () => {
        if (!isOpen()) return;
        clearTimeout(silence);
        this.sources.delete(source.id);
        lastHandle = this.fetcher.handle;
        kafka.closePartition(lastHandle, source.id);
      },
    };
  }

  close(): Promise<void> {
    return this.fetcher.client.close();
  }

  private isClosed(): boolean {
    return this.fetcher.client.closed;
  }

  private fetch(source: Source): void {
    const { topic, partition } = source.from;
    source.id = native().openPartition(this.fetcher.handle, topic, partition, source.position);
    source.isAwaited = true;
    source.atEnd = false;
    source.stuckChecks = 0;
    this.sources.set(source.id, source);
  }

  /** Switches to `fetcher`. Every open partition goes on from where its last read ended. */
  private use(fetcher: Fetcher): void {
    const sources = [...this.sources.values()];
    this.sources.clear();
    this.fetcher = fetcher;
    fetcher.client.listener = (event) => {
      if (event.type === 'wake') this.sources.get(event.id)?.wake();
    };
    for (const source of sources) this.fetch(source);
  }

  /** Counts a check against each silent partition that should have had records, or its end. */
  private async check(sources: readonly Source[]): Promise<void> {
    const partitions = sources.map(({ from }) => from);
    const ends = await this.host.endsOf(partitions);
    for (const [index, source] of sources.entries()) {
      const isOverdue = !source.atEnd || ends[index]! > source.position;
      if (source.isAwaited && isOverdue) source.stuckChecks++;
    }
  }

  /**
   * After a change of leader, librdkafka can stop fetching a partition for good and say nothing.
   * It can keep a wrong leader epoch, which only a new client forgets.
   */
  private async replaceIfStuck(): Promise<void> {
    const awaited = [...this.sources.values()].filter(({ isAwaited }) => isAwaited);
    // A partition with no leader fails the whole request.
    await this.check(awaited).catch(() =>
      Promise.allSettled(awaited.map((source) => this.check([source]))),
    );
    const stuck = [...this.sources.values()].find(
      (each) => each.stuckChecks >= this.stuckCheckLimit,
    );
    if (!stuck || this.isClosed()) return;
    // An open transaction or a quota looks the same, so each replacement waits longer.
    this.stuckCheckLimit = Math.min(2 * this.stuckCheckLimit, MAX_STUCK_CHECKS);
    const { client } = this.fetcher;
    this.host.logger.warn(
      `Partition ${stuck.from.partition} of ${quote(stuck.from.topic)} is silent at offset ` +
        `${stuck.position}. A transaction may be open there. In case the Kafka client is stuck, ` +
        'a new one takes over.',
    );
    const next = await this.host.openFetcher();
    if (this.isClosed()) return next.client.close();
    const closing = client.close();
    this.use(next);
    await closing;
  }
}
