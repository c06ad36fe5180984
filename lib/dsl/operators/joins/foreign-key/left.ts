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
  /** Of foreign keys. */
  readonly keyCodec: Codec<unknown>;
  /** Of left values. */
  readonly valueCodec: Codec<unknown>;
  /** Present if the bytes of a left value can change while the value does not. */
  readonly sent: SentHashes | undefined;
}

function refuseUnsteadyBytes(): never {
  throw new StreambedError(
    'INVALID_TOPOLOGY',
    "A foreign-key join knows a left row by the bytes of its value, but the left table's value " +
      'gave other bytes when it was read and serialized again. Give that table a value serde ' +
      'that writes equal values as equal bytes',
  );
}

export class Subscriber {
  private readonly scratch = new ByteWriter();
  /** Reused, since a sink is done with it when it returns. */
  private readonly subscription: Subscription;
  private toTopic!: Handler;

  constructor(
    private readonly task: TaskContext,
    private readonly settings: SubscriberSettings,
  ) {
    this.subscription = { instruction: 0, hash: null, primaryKey: null, partition: task.partition };
  }

  /** Takes the left table's changes. */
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

  /** Takes the answers. One for an earlier value of its row is stale: the row has asked again. */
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
      const isOutdated = sent && hash && !sent.has(key, hash, record);
      if (isOutdated && !isSameHash(hash, this.hashOf(rows.get(key, record), record)))
        refuseUnsteadyBytes();
      // An inner join's later subscription gets no answer if it has no match. So a stale null may
      // be the only word that the result must go, as may any answer that was joined once before.
      if (!isOutdated && !task.mayRepeat() && (isLeftJoin || answer.value !== null)) return;
      if (!isOutdated && value !== null && isLeftJoin) return;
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
    const length = writeNullable(scratch, this.settings.valueCodec, value, record);
    return length < 0 ? null : murmur3(scratch.view, length);
  }

  private isSameKey(a: unknown, b: unknown, record: RecordCursor): boolean {
    if (Object.is(a, b)) return true;
    const { scratch } = this;
    const { keyCodec } = this.settings;
    scratch.clear();
    const length = writeNullable(scratch, keyCodec, a, record);
    if (writeNullable(scratch, keyCodec, b, record) !== length) return false;
    return (
      length < 0 || scratch.buffer.compare(scratch.buffer, 0, length, length, 2 * length) === 0
    );
  }
}
