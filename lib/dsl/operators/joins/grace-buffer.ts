// Holds a stream's records back and releases them in timestamp order, for example so that
// a versioned table can catch up before they are joined.
// The key in the store is Java's: 00 ‖ i64 timestamp ‖ key ‖ i32 sequence number.
import type { RecordCursor } from '../../../log/batch';
import { builtIn, codecFor, failRead } from '../../../serdes/codec';
import { identified } from '../../../serdes/identity';
import type { Serde } from '../../../serdes/serde';
import type { StoreSpec, TaskStore } from '../../../state/partition/store-spec';
import { readInt64, writeInt64 } from '../../../support/int64';
import type { EventClock } from '../../../topology/event-clock';
import type { Handler, TaskContext } from '../../../topology/graph';
import type { CommittedNumber } from '../../../topology/task-services';
import type { StoreOptions } from '../../graph/options';
import { storeSpec } from '../../graph/store-specs';
import type { KnownSerdes } from '../../graph/stream-node';
import {
  type BufferInput,
  type Buffered,
  bufferValueSerde,
  readOrStop,
  writeInt32,
} from '../buffer-value';
import { advanceWhenIdle } from '../idle-time';
import { JOIN_STEP_SIZE, Resumable } from '../resumable';
import { timeBound } from './joiner';

interface BufferKey {
  readonly timestamp: number;
  readonly key: unknown;
  sequence: number;
}

const KEY_START = 9;

function bufferKeySerde(inner: Serde<unknown>): Serde<BufferKey> {
  const serde = builtIn<BufferKey>((site) => {
    const codec = codecFor(inner, site.topic, true);
    return {
      read(bytes, view, start, end, record) {
        if (end - start < KEY_START + 4) failRead(site, "it is not a key of a join's buffer");
        return {
          timestamp: readInt64(view, start + 1),
          key: codec.read(bytes, view, start + KEY_START, end - 4, record),
          sequence: view.getInt32(end - 4),
        };
      },
      write(writer, { timestamp, key, sequence }, record) {
        const start = writer.skip(1);
        writer.buffer[start] = 0;
        writeInt64(writer, timestamp);
        if (!codec.write(writer, key, record)) {
          writer.length = start;
          return false;
        }
        writeInt32(writer, sequence);
        return true;
      },
    };
  });
  return identified('buffer key', [inner], serde);
}

export function graceBufferSpec(
  name: string,
  stream: KnownSerdes,
  options: StoreOptions,
): StoreSpec {
  const serdes = { key: bufferKeySerde(stream.key), value: bufferValueSerde(stream.value) };
  return storeSpec('grace buffer', name, serdes, {
    ...options,
    caching: false,
    timestamped: false,
  });
}

export interface GraceSettings {
  readonly store: string;
  readonly graceMs: number;
  readonly idleTimeoutMs: number | undefined;
  /** A record that is further ahead of the wall clock than this is passed on at once. */
  readonly maxAheadMs: number;
  /** Lets a record leave up to `maxMs` before it is due, if no older one waits and `isAllowed`. */
  readonly lead?: {
    readonly maxMs: number;
    readonly isAllowed: (key: unknown, record: RecordCursor) => boolean;
  };
}

export class GraceBuffer {
  private readonly store: TaskStore;
  private readonly clock: EventClock;
  private readonly idle: CommittedNumber;
  private readonly release: Resumable;
  /** A lower bound of the timestamps in the store. */
  private oldest = 0;
  private sequence = 0;
  /** Up to this timestamp, the store may have keys from an earlier run, whose numbers can clash. */
  private inheritedUpTo = -1;

  constructor(
    private readonly task: TaskContext,
    private readonly settings: GraceSettings,
    private readonly join: Handler,
  ) {
    const { store, graceMs, idleTimeoutMs, lead } = settings;
    this.store = task.store(store);
    this.clock = task.clock(store);
    this.release = new Resumable(task, (record) => this.releaseSome(record));
    this.clock.onAdvance((record) => {
      if (this.oldest <= this.dueUpTo + (lead?.maxMs ?? 0)) this.release.run(record);
    });
    task.holdWatermark(() => this.oldest);
    this.idle = advanceWhenIdle(task, store, idleTimeoutMs, {
      latest: () => this.clock.latest,
      limit: (latest) => latest + graceMs,
      advanced: this.release.run,
    });
    task.onInit((record) => {
      const newest = this.store.select({ reverse: true, pageRows: 1 }, record);
      if (!newest.next()) {
        this.oldest = Infinity;
        return;
      }
      this.inheritedUpTo = (newest.key() as BufferKey).timestamp;
      this.release.queue(record);
    });
  }

  /** Records up to this timestamp need not wait any longer. */
  private get dueUpTo(): number {
    return Math.max(this.clock.time, this.idle.value) - this.settings.graceMs;
  }

  readonly take: Handler = (key, value, record) => {
    const { timestamp } = record;
    if (key === null || value === null || timestamp < this.dueUpTo) {
      this.join(key, value, record);
      return;
    }
    const isFromFuture = this.task.futureCheck.isAhead(timestamp, this.settings.maxAheadMs);
    this.clock.observe(timestamp);
    if (isFromFuture || (timestamp < this.oldest && this.mayLead(key, record))) {
      this.join(key, value, record);
      return;
    }
    const storeKey: BufferKey = { timestamp, key, sequence: 0 };
    do storeKey.sequence = this.sequence = (this.sequence + 1) & 0x7fffffff;
    while (timestamp <= this.inheritedUpTo && this.store.get(storeKey, record) !== undefined);
    const buffered: BufferInput = { record, time: 0, value, oldValue: null };
    this.store.put(storeKey, buffered, record);
    if (timestamp < this.oldest) this.oldest = timestamp;
    if (this.oldest <= this.dueUpTo) this.release.run(record);
  };

  private mayLead(key: unknown, record: RecordCursor): boolean {
    const { lead } = this.settings;
    if (!lead || record.timestamp > this.dueUpTo + lead.maxMs) return false;
    return record.timestamp <= this.dueUpTo || lead.isAllowed(key, record);
  }

  private releaseSome(cause: RecordCursor): boolean {
    const { store, task, settings, dueUpTo } = this;
    let left = JOIN_STEP_SIZE;
    const range = { lower: timeBound(this.oldest, 1), pageRows: 8 };
    for (const row = store.select(range, cause); row.next();) {
      const storeKey = readOrStop(row, 'key', settings.store) as BufferKey;
      this.oldest = storeKey.timestamp;
      if (this.oldest > dueUpTo + (settings.lead?.maxMs ?? 0)) return false;
      if (left-- === 0) return true;
      const buffered = readOrStop(row, 'value', settings.store) as Buffered;
      const record = buffered.record((topic) => task.originOf(topic));
      if (this.oldest > dueUpTo && !this.mayLead(storeKey.key, record)) return false;
      store.put(storeKey, null, cause);
      try {
        this.join(storeKey.key, buffered.value, record);
      } catch (error) {
        task.handleError(error, record);
      }
    }
    this.oldest = Infinity;
    return false;
  }
}
