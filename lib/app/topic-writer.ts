// app.input(): writes users' records to a topic, gathering those of one event-loop turn.
import { PARTITION, PREFIX_SIZE, RecordCursor } from '../log/batch';
import type { Log, TopicInfo } from '../log/log';
import { TopicOutput, checkPartition } from '../runtime/records/output-buffer';
import {
  type HeaderInput,
  type TopicCodecs,
  aTimestamp,
  causeOf,
  someHeaders,
} from '../runtime/records/topic-records';
import { SerdeNotReady } from '../serdes/preparing-codec';
import type { Clock } from '../support/clock';
import { StreambedError, quote } from '../support/errors';
import { anInteger, optional, shape } from '../support/options';
import { type Deferred, deferred, ignore } from '../support/waiting';
import { HeldSends } from './held-sends';

const BATCH_BYTES = 512 << 10;
const MAX_WAITING_BYTES = 256 << 20;
const DESCRIPTION_LIFE_MS = 300_000;

export interface SendOptions {
  /** Default: now. */
  readonly timestamp?: number;
  readonly headers?: readonly HeaderInput[];
  /** Default: the one that Java's producer would choose. */
  readonly partition?: number;
}

export interface TopicInput<K, V> {
  /**
   * Resolves once the record is durable. A partition's records keep their order, and those sent
   * with no `await` between them travel together. It rejects at once while 256 MiB wait to be
   * written.
   */
  send(key: K | null, value: V | null, options?: SendOptions): Promise<void>;
}

const someSendOptions = shape({
  timestamp: aTimestamp,
  headers: someHeaders,
  partition: optional(anInteger(0, 2 ** 31 - 1)),
});

interface Gathered {
  readonly records: TopicOutput;
  readonly written: Deferred;
}

/** All of an app's sends to one topic. */
export class TopicWriter {
  private gathered: Gathered | undefined;
  /** Batches are handed to the log in order. */
  private handedOver = Promise.resolve();
  private readonly unsettled = new Set<Promise<void>>();
  private waitingBytes = 0;
  private known: { info: TopicInfo; atMs: number } | undefined;
  private readonly plainCause = new RecordCursor();
  private readonly held: HeldSends;

  constructor(
    private readonly topic: string,
    private readonly log: Log,
    private readonly describe: () => Promise<TopicInfo>,
    info: TopicInfo | undefined,
    signal: AbortSignal,
    private readonly clock: Clock,
  ) {
    this.held = new HeldSends(topic, signal);
    this.known = info && { info, atMs: this.clock.wallMs() };
  }

  /** Throws, leaving other sends alone, if this record cannot be written. */
  send<K, V>(
    codecs: TopicCodecs<K, V>,
    key: K | null,
    value: V | null,
    options?: SendOptions,
  ): Promise<void> {
    if (options !== undefined) someSendOptions(options, 'options');
    try {
      if (!this.held.released) return this.append(codecs, key, value, options);
    } catch (error) {
      if (!(error instanceof SerdeNotReady)) throw error;
      return this.held.hold(this.later(codecs, key, value, options), error);
    }
    return this.held.hold(this.later(codecs, key, value, options));
  }

  /** Resolves once every send so far has succeeded or failed. */
  async settled(): Promise<void> {
    await this.held.released;
    this.dispatch();
    await Promise.all(this.unsettled);
  }

  private later<K, V>(
    codecs: TopicCodecs<K, V>,
    key: K | null,
    value: V | null,
    options?: SendOptions,
  ): () => Promise<void> {
    const timestamp = options?.timestamp ?? this.clock.wallMs();
    return () => this.append(codecs, key, value, { ...options, timestamp });
  }

  private append<K, V>(
    codecs: TopicCodecs<K, V>,
    key: K | null,
    value: V | null,
    options?: SendOptions,
  ): Promise<void> {
    if (this.waitingBytes > MAX_WAITING_BYTES) {
      throw new StreambedError(
        'TOO_LARGE',
        `256 MiB wait to be written to ${quote(this.topic)}. Await send() now and then.`,
      );
    }
    const cause = options?.headers ? causeOf(0, options.headers) : this.plainCause;
    cause.timestamp = options?.timestamp ?? this.clock.wallMs();
    cause.partition = options?.partition ?? -1;
    const { records, written } = (this.gathered ??= this.gather());
    const start = records.append(codecs.key, key, codecs.value, value, cause);
    try {
      this.check(records, start, cause.partition);
    } catch (error) {
      records.length = start;
      throw error;
    }
    this.waitingBytes += records.length - start;
    if (records.length >= BATCH_BYTES) this.dispatch();
    return written.promise;
  }

  private gather(): Gathered {
    const gathered = {
      records: new TopicOutput(this.topic, this.known?.info.partitions ?? Infinity),
      written: deferred(),
    };
    setImmediate(() => {
      if (this.gathered === gathered) this.dispatch();
    });
    return gathered;
  }

  private check(records: TopicOutput, start: number, partition: number): void {
    if (partition >= 0) checkPartition(partition, records);
    const bytes = records.length - start - PREFIX_SIZE;
    const limit = Number(this.known?.info.config['max.message.bytes'] ?? MAX_WAITING_BYTES);
    if (bytes <= limit) return;
    throw new StreambedError(
      'TOO_LARGE',
      `A record of ${bytes} bytes is above the max.message.bytes of ${quote(this.topic)}, which is ${limit}`,
    );
  }

  private dispatch(): void {
    const { gathered } = this;
    this.gathered = undefined;
    if (!gathered || gathered.records.length === 0) return;
    const { records, written } = gathered;
    const { length } = records;
    const partitioned = this.handedOver.then(() => this.partition(records));
    const appended = partitioned.then(() => this.log.append(this.topic, records.written()));
    this.handedOver = partitioned.catch(ignore);
    const settled = appended.then(written.resolve, written.reject).then(() => {
      this.waitingBytes -= length;
      this.unsettled.delete(settled);
    });
    this.unsettled.add(settled);
  }

  private async partition(records: TopicOutput): Promise<void> {
    if (!this.known || this.clock.wallMs() - this.known.atMs > DESCRIPTION_LIFE_MS) {
      this.known = { info: await this.describe(), atMs: this.clock.wallMs() };
    }
    records.partitionCount = this.known.info.partitions;
    for (const record = new RecordCursor().load(records.written()); record.next();) {
      const chosen = record.field(PARTITION);
      if (chosen < 0) records.partitionByKey(record.start);
      else checkPartition(chosen, records);
    }
  }
}
