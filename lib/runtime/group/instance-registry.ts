// The registry of which instance runs which tasks. Every instance announces itself in one topic,
// and reads the others' announcements. The registry lags behind the consumer group, so it is a hint
// and never the proof of ownership.
//
// Liveness does not depend on any host's clock. An instance counts its own heartbeats as it reads
// them back, and drops another that stays silent through several. A stalled process or an outage of
// Kafka therefore drops nobody. Only entries from before this instance started are aged by
// timestamps, which the broker sets.
import { randomUUID } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { BatchWriter, PREFIX_SIZE, RecordCursor, outsideCause } from '../../log/batch';
import type { Log, PartitionReader, Reader, TopicPartition } from '../../log/log';
import { codecFor } from '../../serdes/codec';
import { Serdes } from '../../serdes/serdes';
import { hasCode, messageOf, quote } from '../../support/errors';
import { aTopicName } from '../../support/options';
import { deferred, ignore, untilAborted } from '../../support/waiting';
import type { AppConfig } from '../config/options';
import { asText, ensureTopics } from '../topics/topic-layout';
import { type Instance, decodeAnnouncement, encodeAnnouncement } from './instance';

const HEARTBEAT_MS = 3000;
const MAX_MISSED_BEATS = 5;
const CLOSE_TIMEOUT_MS = 2000;
const TOPIC_CONFIG = {
  'cleanup.policy': 'compact,delete',
  'message.timestamp.type': 'LogAppendTime',
  'retention.ms': '3600000',
  'delete.retention.ms': '600000',
  'segment.ms': '600000',
  'segment.bytes': '1048576',
};

export interface RegistryEnvironment {
  readonly log: Log;
  readonly config: AppConfig;
  readonly processId: string;
  readonly address: string | undefined;
  /** The least replication factor of the registry's topic, if it has to be created. */
  readonly minReplicationFactor?: number;
  /**
   * Called when another instance joins, leaves or changes, but only after `open` has resolved.
   * `publish` never calls it.
   */
  readonly onChange: () => void;
  /** Called when the topic can no longer be read. */
  readonly onFailure: (error: unknown) => void;
  /** Ends the wait of `open`. */
  readonly signal?: AbortSignal;
  readonly heartbeatMs?: number;
}

interface Peer {
  readonly instance: Instance;
  readonly timestamp: number;
  missedBeats: number;
}

export function registryTopicName(applicationId: string): string {
  return `${applicationId}-streambed-instances`;
}

export class InstanceRegistry {
  private self: Instance;
  private readonly run = randomUUID();
  private readonly peers = new Map<string, Peer>();
  private readonly heartbeatMs: number;
  private stopHeartbeat: (() => void) | undefined;
  private beat = 0;
  /** The last of its own heartbeats that it has read back. Undefined until it has caught up. */
  private beatRead: number | undefined;
  private readonly caughtUp = deferred();
  private source: PartitionReader | undefined;
  private writing: Promise<void> | undefined;
  private unwritten = false;
  private state: 'opening' | 'open' | 'closed' = 'opening';
  private readonly warned = new Set<'entry' | 'duplicate-id' | 'write'>();

  /** Resolves once this instance is announced, and knows all that were announced before it. */
  static async open(environment: RegistryEnvironment): Promise<InstanceRegistry> {
    const { log, config, signal = new AbortController().signal } = environment;
    const { applicationId, internalTopics, requestTimeoutMs } = config;
    const topic = registryTopicName(applicationId);
    aTopicName(topic, 'The topic of instances, whose name starts with the applicationId,');
    await ensureTopics(log, [
      {
        name: topic,
        partitions: 1,
        replicationFactor: internalTopics?.replicationFactor,
        minReplicationFactor: environment.minReplicationFactor,
        config: asText({ ...internalTopics?.config, ...TOPIC_CONFIG }),
      },
    ]);
    const topicPartition = { topic, partition: 0 };
    const registry = new InstanceRegistry(environment, topicPartition, await log.openReader());
    try {
      await config.clock.within(
        requestTimeoutMs,
        untilAborted(registry.start(), signal),
        `The topic ${quote(topic)} was not read within ${requestTimeoutMs} ms`,
      );
    } catch (error) {
      await registry.close();
      throw error;
    }
    registry.state = 'open';
    return registry;
  }

  private constructor(
    private readonly environment: RegistryEnvironment,
    private readonly topicPartition: TopicPartition,
    private readonly reader: Reader,
  ) {
    const { processId, address, config } = environment;
    const wantsStandbys = config.standbyReplicas > 0;
    this.self = { processId, address, active: [], standby: [], wantsStandbys };
    this.heartbeatMs = environment.heartbeatMs ?? HEARTBEAT_MS;
  }

  get processId(): string {
    return this.self.processId;
  }

  /** Announces this instance's tasks in the background. A burst of calls writes one record. */
  publish(tasks: Pick<Instance, 'active' | 'standby'>): void {
    const self = {
      ...this.self,
      active: tasks.active.toSorted(),
      standby: tasks.standby.toSorted(),
    };
    if (isDeepStrictEqual(self, this.self)) return;
    this.self = self;
    this.announceSoon();
  }

  /** This instance, as last published, and then the others, the most recently heard from first. */
  live(): Instance[] {
    return [this.self, ...[...this.peers.values()].reverse().map(({ instance }) => instance)];
  }

  /** Never rejects. If the tombstone is not written in time, the others notice the silence. */
  async close(): Promise<void> {
    if (this.state === 'closed') return;
    this.state = 'closed';
    this.stopHeartbeat?.();
    const closing = Promise.allSettled([this.append(null), this.reader.close()]);
    await this.environment.config.clock.within(CLOSE_TIMEOUT_MS, closing);
  }

  private async start(): Promise<void> {
    await Promise.all([this.readFromStart(), this.announce(), this.caughtUp.promise]);
    if (this.state === 'closed') return;
    const beat = (): void => {
      this.beat++;
      this.announceSoon();
    };
    this.stopHeartbeat = this.environment.config.clock.repeat(this.heartbeatMs, beat, ignore);
  }

  private async append(value: string | null): Promise<void> {
    const { topic, partition } = this.topicPartition;
    const text = codecFor(Serdes.string, topic, false);
    const batch = new BatchWriter();
    const cause = outsideCause(this.environment.config.clock.wallMs());
    const start = batch.append(text, this.processId, text, value, cause);
    batch.setPartition(start, partition);
    await this.environment.log.append(topic, batch.written());
  }

  private announce(): Promise<void> {
    return this.append(encodeAnnouncement({ instance: this.self, run: this.run, beat: this.beat }));
  }

  private announceSoon(): void {
    this.unwritten = true;
    this.writing ??= Promise.resolve().then(() => this.writeUntilCurrent());
  }

  /** A write that fails is made up for by the next heartbeat. */
  private async writeUntilCurrent(): Promise<void> {
    while (this.unwritten && this.state !== 'closed') {
      this.unwritten = false;
      try {
        await this.announce();
        this.warned.delete('write');
      } catch (error) {
        this.warnOnce(
          'write',
          `cannot be written, so other instances may not find this one: ${quote(messageOf(error))}`,
        );
      }
    }
    this.writing = undefined;
  }

  private async readFromStart(): Promise<void> {
    const [range] = await this.environment.log.offsetRanges([this.topicPartition]);
    if (this.state === 'closed') return;
    this.source = this.reader.open({ ...this.topicPartition, offset: range!.start }, this.read);
    this.read();
  }

  private readonly read = (): void => {
    const before = this.others();
    try {
      for (let fetched; this.state !== 'closed' && (fetched = this.source?.read());) {
        for (const record = new RecordCursor().load(fetched.batch); record.next();)
          this.take(record);
      }
    } catch (error) {
      this.source?.close();
      this.source = undefined;
      if (hasCode(error, 'OFFSET_OUT_OF_RANGE')) this.readFromStart().catch(this.fail);
      else this.fail(error);
    }
    if (this.state === 'open' && !isDeepStrictEqual(before, this.others()))
      this.environment.onChange();
  };

  private readonly fail = (error: unknown): void => {
    if (this.state === 'closed') return;
    if (this.beatRead === undefined) this.caughtUp.reject(error);
    else this.environment.onFailure(error);
  };

  private others(): Map<string, Instance> {
    return new Map([...this.peers].map(([processId, { instance }]) => [processId, instance]));
  }

  private take(record: RecordCursor): void {
    const { bytes, start, valueStart, headersStart, timestamp } = record;
    const processId = bytes.toString('utf8', start + PREFIX_SIZE, valueStart);
    this.peers.delete(processId);
    if (record.valueLength < 0) return;
    const entry = decodeAnnouncement(processId, bytes.toString('utf8', valueStart, headersStart));
    if (!entry) {
      this.warnOnce('entry', 'has entries of a newer or unknown format. They are skipped.');
    } else if (processId !== this.processId) {
      this.peers.set(processId, { instance: entry.instance, timestamp, missedBeats: 0 });
    } else if (entry.run === this.run) {
      this.countBeat(entry.beat, timestamp);
    } else if (this.beatRead !== undefined) {
      this.warnOnce(
        'duplicate-id',
        "shows another instance with this one's id. If a state directory was copied, delete streambed.json from the copy.",
      );
    }
  }

  private countBeat(beat: number, timestamp: number): void {
    if (beat === this.beatRead) return;
    for (const [processId, peer] of this.peers) {
      peer.missedBeats +=
        this.beatRead === undefined
          ? Math.floor(Math.max(timestamp - peer.timestamp, 0) / this.heartbeatMs)
          : 1;
      if (peer.missedBeats > MAX_MISSED_BEATS) this.peers.delete(processId);
    }
    this.beatRead = beat;
    this.caughtUp.resolve();
  }

  private warnOnce(kind: 'entry' | 'duplicate-id' | 'write', problem: string): void {
    if (this.warned.has(kind) || this.state === 'closed') return;
    this.warned.add(kind);
    this.environment.config.logger.warn(`The topic ${quote(this.topicPartition.topic)} ${problem}`);
  }
}
