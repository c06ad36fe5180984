// Which subscriptions a task has lately sent. A user's serde can give a row other bytes once it
// has been stored or its schema changes, so every answer to the row's old subscription would look
// stale for ever. This tells those from the answers that a newer subscription is about to replace.
import { type RecordCursor, writeNullable } from '../../../../log/batch';
import type { Codec } from '../../../../serdes/serde';
import { ByteWriter } from '../../../../support/bytes';
import { type Hash, murmur3 } from './murmur3';

/** One that is forgotten costs at most a needless subscription. */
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
    return [murmur3(scratch.view, scratch.length), hash].join();
  }
}
