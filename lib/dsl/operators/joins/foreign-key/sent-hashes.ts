// The subscriptions that a task has recently sent. A custom serde can give a row other bytes after
// it is stored or its schema changes, and then every answer to its old subscription looks stale. If
// the row's current hash is not here, no fresh answer may be coming, so the row subscribes again.
import { type RecordCursor, writeNullable } from '../../../../log/batch';
import type { Codec } from '../../../../serdes/serde';
import { ByteWriter } from '../../../../support/bytes';
import { type Hash, murmur3 } from './murmur3';

/** Forgetting an entry costs at most one needless subscription. */
const GENERATION_SIZE = 8192;

export class SentHashes {
  private readonly scratch = new ByteWriter();
  private newer = new Set<string>();
  private older = new Set<string>();

  constructor(private readonly keyCodec: Codec<unknown>) {}

  add(key: unknown, hash: Hash, record: RecordCursor): void {
    if (this.newer.add(this.nameOf(key, hash, record)).size === GENERATION_SIZE)
      [this.older, this.newer] = [this.newer, new Set()];
  }

  has(key: unknown, hash: Hash, record: RecordCursor): boolean {
    const name = this.nameOf(key, hash, record);
    return this.newer.has(name) || this.older.has(name);
  }

  private nameOf(key: unknown, hash: Hash, record: RecordCursor): string {
    const { scratch } = this;
    scratch.clear();
    writeNullable(scratch, this.keyCodec, key, record);
    return [murmur3(scratch.buffer, scratch.length), hash].join();
  }
}
