// The left table's part in a foreign-key join: it subscribes, and joins the answers to its rows.
import { type RecordCursor, writeNullable } from '../../../../log/batch';
import type { Codec } from '../../../../serdes/serde';
import { ByteWriter } from '../../../../support/bytes';
import { StreambedError } from '../../../../support/errors';
import type { Handler, TaskContext } from '../../../../topology/graph';
import type { Lookup } from '../../../graph/table-node';
import type { Combine, SelectKey } from '../joiner';
import { type Hash, isSameHash, murmur3 } from './murmur3';
import type { SentHashes } from './sent-hashes';
import { type Answer, Instruction, type Subscription } from './subscription';

interface SubscriberSettings {
  readonly isLeftJoin: boolean;
  readonly isVersioned: boolean;
  readonly lookup: Lookup;
  readonly foreignKeyOf: SelectKey;
  readonly combine: Combine;
  readonly foreignKeyCodec: Codec<unknown>;
  readonly leftValueCodec: Codec<unknown>;
  /** Present if the bytes of a left value can change while the value does not. */
  readonly sent: SentHashes | undefined;
}

function refuseUnstableSerde(): never {
  throw new StreambedError(
    'INVALID_TOPOLOGY',
    "A foreign-key join identifies a left row by the bytes of its value, but the left table's " +
      'value gave other bytes when it was read and serialized again. Give that table a value serde ' +
      'that writes equal values as equal bytes',
  );
}

export class Subscriber {
  private readonly scratch = new ByteWriter();
  /** Reused for every message, as a sink does not keep it. */
  private readonly subscription: Subscription;
  private toTopic!: Handler;

  constructor(
    private readonly task: TaskContext,
    private readonly settings: SubscriberSettings,
  ) {
    this.subscription = { instruction: 0, hash: null, primaryKey: null, partition: task.partition };
  }

  /** Returns the handler that turns the left table's changes into subscriptions. */
  sending(toTopic: Handler): Handler {
    this.toTopic = toTopic;
    const { task, subscription } = this;
    const { isLeftJoin, isVersioned, foreignKeyOf } = this.settings;
    return (key, value, record, oldValue = null) => {
      if (isVersioned && record.isSuperseded) {
        task.countDropped();
        return;
      }
      if (value === null && oldValue === null) return;
      const before = oldValue === null ? null : foreignKeyOf(oldValue, key, record);
      const after = value === null ? null : foreignKeyOf(value, key, record);
      subscription.primaryKey = key;
      subscription.hash = this.hashOf(value, record);
      if (after === null && !isLeftJoin) {
        if (value !== null) task.countDropped();
        if (before !== null) this.send(before, Instruction.unsubscribeAndAnswer, record);
        return;
      }
      const moves = before !== null && !this.isSameKey(before, after, record);
      if (moves) this.send(before, Instruction.unsubscribe, record);
      const { subscribeAndAnswer, subscribeAndAnswerMatch } = Instruction;
      this.send(after, moves || isLeftJoin ? subscribeAndAnswer : subscribeAndAnswerMatch, record);
    };
  }

  /** Returns the handler that joins answers. One whose hash is not that of its row is stale. */
  resolving(forward: Handler): Handler {
    const { task, subscription } = this;
    const { isLeftJoin, lookup, combine, foreignKeyOf, sent } = this.settings;
    const rows = lookup.open(task, 'forwarded');
    return (key, message, record) => {
      const answer = message as Answer;
      const value = rows.get(key, record);
      const hash = this.hashOf(value, record);
      if (isSameHash(hash, answer.hash)) {
        const isRow = value !== null && (isLeftJoin || answer.value !== null);
        forward(key, isRow ? combine(value, answer.value, key, record) : null, record);
        return;
      }
      task.countDropped();
      const hasNewBytes = sent && hash && !sent.has(key, hash, record);
      if (hasNewBytes && !isSameHash(hash, this.hashOf(rows.get(key, record), record)))
        refuseUnstableSerde();
      // In an inner join, a newer subscription with no match gets no answer. So a stale null may be
      // the only sign that the result must be deleted, as may any answer that is being reprocessed.
      if (!hasNewBytes && !task.mayRepeat() && (isLeftJoin || answer.value !== null)) return;
      if (!hasNewBytes && value !== null && isLeftJoin) return;
      const foreignKey = value === null ? null : foreignKeyOf(value, key, record);
      if (foreignKey === null && (value === null || !isLeftJoin)) {
        forward(key, null, record);
        return;
      }
      subscription.primaryKey = key;
      subscription.hash = hash;
      this.send(foreignKey, Instruction.subscribeAndAnswer, record);
    };
  }

  private send(foreignKey: unknown, instruction: number, record: RecordCursor): void {
    const { primaryKey, hash } = this.subscription;
    if (hash) this.settings.sent?.add(primaryKey, hash, record);
    this.subscription.instruction = instruction;
    this.toTopic(foreignKey, this.subscription, record);
  }

  private hashOf(value: unknown, record: RecordCursor): Hash | null {
    const { scratch } = this;
    scratch.clear();
    const length = writeNullable(scratch, this.settings.leftValueCodec, value, record);
    return length < 0 ? null : murmur3(scratch.buffer, length);
  }

  private isSameKey(a: unknown, b: unknown, record: RecordCursor): boolean {
    if (Object.is(a, b)) return true;
    const { scratch } = this;
    const { foreignKeyCodec } = this.settings;
    scratch.clear();
    const length = writeNullable(scratch, foreignKeyCodec, a, record);
    if (writeNullable(scratch, foreignKeyCodec, b, record) !== length) return false;
    return (
      length < 0 || scratch.buffer.compare(scratch.buffer, 0, length, length, 2 * length) === 0
    );
  }
}
