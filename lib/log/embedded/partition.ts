// One partition of the embedded log, and the atomic write that changes partitions.
import { type RocksDB, WriteBatch } from '../../rocksdb';
import { StreambedError } from '../../support/errors';
import {
  type Chunk,
  EMPTY_PARTITION,
  PartitionKeys,
  type PartitionState,
  decodeChunk,
  decodeJson,
  encodeChunk,
  encodeJson,
} from './format';
import type { Policy } from './policy';

export class Partition {
  readonly keys: PartitionKeys;
  /** The state that readers see. Only a Change replaces it. */
  state: PartitionState;
  /** Called when records were added. */
  readonly watchers = new Set<() => void>();
  /**
   * Until these times the oldest records are too young to purge or index, so the cleaner skips
   * them.
   */
  purgeNotBefore = -Infinity;
  indexNotBefore = -Infinity;
  /**
   * A changelog that is cleaned by age is not cleaned before its first write. By then its app has
   * started, and has corrected any topic setting under which a store would lose rows.
   */
  awaitsFirstWrite: boolean;

  constructor(
    private readonly db: RocksDB,
    readonly topic: string,
    topicNumber: number,
    readonly partition: number,
    public policy: Policy,
  ) {
    this.keys = new PartitionKeys(topicNumber, partition);
    const cleansByAge = policy.retentionMs < Infinity || policy.compactionLagMs > 0;
    this.awaitsFirstWrite = cleansByAge && topic.endsWith('-changelog');
    const stored = db.get(this.keys.state);
    this.state = stored ? (decodeJson(stored) as PartitionState) : EMPTY_PARTITION;
  }

  setPolicy(policy: Policy): void {
    this.policy = policy;
    this.purgeNotBefore = this.indexNotBefore = -Infinity;
  }

  /** The chunks that end above `from` and at or below `to`, until they hold `bytes` or more. */
  chunks(from: number, to: number, bytes: number): Chunk[] {
    const chunks: Chunk[] = [];
    if (from >= to) return chunks;
    const range = { gte: this.keys.chunk(from + 1), lt: this.keys.chunk(to + 1) };
    let wanted = bytes;
    for (const [key, value] of this.db.range(range)) {
      chunks.push(decodeChunk(key, value));
      wanted -= value.length;
      if (wanted <= 0) break;
    }
    return chunks;
  }

  outOfRange(offset: number): StreambedError {
    const { topic, partition, state } = this;
    return new StreambedError(
      'OFFSET_OUT_OF_RANGE',
      `The offset is outside the partition, which starts at ${state.start} and ends at ${state.end}`,
      { at: { topic, partition, offset } },
    );
  }
}

/** One atomic write, and the states that partitions have once it is done. */
export class Change {
  readonly batch = new WriteBatch();
  private readonly states = new Map<Partition, PartitionState>();

  putChunk(partition: Partition, chunk: Chunk): void {
    this.batch.put(partition.keys.chunk(chunk.end), encodeChunk(chunk));
  }

  update(partition: Partition, fields: Partial<PartitionState>): void {
    this.states.set(partition, { ...this.stateOf(partition), ...fields });
  }

  /** Raises the partition's start. A chunk that straddles it stays, and readers skip its head. */
  deleteBefore(partition: Partition, offset: number): void {
    const { start } = this.stateOf(partition);
    if (offset <= start) return;
    this.batch.deleteRange(partition.keys.chunk(start + 1), partition.keys.chunk(offset + 1));
    this.update(partition, { start: offset });
    partition.purgeNotBefore = partition.indexNotBefore = -Infinity;
  }

  async apply(db: RocksDB, sync: boolean): Promise<void> {
    for (const [partition, state] of this.states) {
      this.batch.put(partition.keys.state, encodeJson(state));
      // The new start is visible before the write, so that no reader skips deleted records
      // unawares.
      partition.state = { ...partition.state, start: state.start };
    }
    await db.writeAsync(this.batch, { sync });
    for (const [partition, state] of this.states) {
      const grew = state.end > partition.state.end;
      partition.state = state;
      if (!grew) continue;
      partition.awaitsFirstWrite = false;
      for (const watcher of partition.watchers) watcher();
    }
  }

  private stateOf(partition: Partition): PartitionState {
    return this.states.get(partition) ?? partition.state;
  }
}
