// The right table's part in a foreign-key join: it keeps the subscriptions, and answers them.
import type { RecordCursor } from '../../../../log/batch';
import { toInterval } from '../../../../rocksdb/range';
import type { Codec } from '../../../../serdes/serde';
import type { RowScan } from '../../../../state/native/row-scan';
import type { TaskStore } from '../../../../state/partition/store-spec';
import { ByteWriter } from '../../../../support/bytes';
import type { Handler, TaskContext } from '../../../../topology/graph';
import type { Lookup } from '../../../graph/table-node';
import { JOIN_STEP_SIZE, Resumable } from '../../resumable';
import { resultTimestamp } from '../../timestamps';
import {
  type Answer,
  Instruction,
  type Subscription,
  type SubscriptionKey,
  writePrefix,
} from './subscription';

interface PublisherSettings {
  /** The subscriptions' store. */
  readonly store: string;
  readonly isVersioned: boolean;
  readonly lookup: Lookup;
  readonly keyCodec: Codec<unknown>;
}

/** A change of a right row, and the subscribers that have yet to get it. */
interface Publication {
  readonly subscribers: RowScan;
  readonly value: unknown;
}

/** This many rows in `unconfirmed` trigger a commit, which empties the list. */
const MANY_UNCONFIRMED = 10_000;

export class Publisher {
  private readonly store: TaskStore;
  /** These two are reused for every message, as neither a sink nor a store keeps them. */
  private readonly storeKey: SubscriptionKey = { foreignKey: null, primaryKey: null };
  private readonly answer: Answer = { hash: null, value: null, partition: -1 };
  private readonly scratch = new ByteWriter();
  private publish!: Handler;

  constructor(
    private readonly task: TaskContext,
    private readonly settings: PublisherSettings,
  ) {
    this.store = task.store(settings.store);
  }

  /** Returns the handler that stores subscriptions. One with no foreign key is only answered. */
  receiving(forward: Handler): Handler {
    const { store, storeKey, task } = this;
    return (foreignKey, message, record) => {
      const { instruction, primaryKey } = message as Subscription;
      if (foreignKey !== null) {
        storeKey.foreignKey = foreignKey;
        storeKey.primaryKey = primaryKey;
        store.put(storeKey, instruction >= Instruction.subscribeAndAnswer ? message : null, record);
      } else if (instruction !== Instruction.subscribeAndAnswer) {
        task.countDropped();
        return;
      }
      forward(foreignKey, message, record);
    };
  }

  /** Returns the next handler, which answers a subscription with the current right row. */
  answering(toTopic: Handler): Handler {
    const rows = this.settings.lookup.open(this.task, 'latest');
    const hasCache = this.settings.lookup.stores.some(({ store }) => store?.caching);
    const confirm = hasCache ? this.confirming() : undefined;
    return (foreignKey, message, record) => {
      const subscription = message as Subscription;
      const { instruction } = subscription;
      if (instruction === Instruction.unsubscribe) return;
      const value = foreignKey === null ? null : rows.get(foreignKey, record);
      // A reprocessed subscription may have been answered before with a row that is now gone.
      const needsMatch = instruction === Instruction.subscribeAndAnswerMatch;
      if (value === null && needsMatch && !this.task.mayRepeat()) return;
      const { timestamp } = record;
      if (value !== null) {
        record.timestamp = resultTimestamp(this.task.futureCheck, timestamp, rows.timestamp);
        confirm?.(foreignKey, record);
      }
      const sent = instruction === Instruction.unsubscribeAndAnswer ? null : value;
      this.send(toTopic, subscription, sent, record);
      record.timestamp = timestamp;
    };
  }

  /** Returns the handler that sends each change of the right table to the row's subscribers. */
  publishing(toTopic: Handler): Handler {
    const { task } = this;
    const { isVersioned } = this.settings;
    const sendSome = (record: RecordCursor, { subscribers, value }: Publication): boolean => {
      for (let count = 0; count < JOIN_STEP_SIZE; count++) {
        if (!subscribers.next()) return false;
        this.send(toTopic, subscribers.value() as Subscription, value, record);
      }
      return true;
    };
    // No store records how far the answers have got, so no commit may fall between the steps.
    const answers = new Resumable(task, sendSome, { holdsCommits: true });
    this.publish = (key, value, record) => {
      answers.runInOrder(record, { subscribers: this.subscribersOf(key, record), value });
    };
    return (key, value, record) => {
      if (key === null || (isVersioned && record.isSuperseded)) task.countDropped();
      else this.publish(key, value, record);
    };
  }

  /**
   * A cache forwards nothing for a row that is created and deleted between two commits. The
   * returned function notes each unflushed row that an answer shows, and the commit retracts those
   * now gone.
   */
  private confirming(): (foreignKey: unknown, record: RecordCursor) => void {
    const { task, settings } = this;
    const forwarded = settings.lookup.open(task, 'forwarded');
    const latest = settings.lookup.open(task, 'latest');
    const unconfirmed: [foreignKey: unknown, timestamp: number][] = [];
    task.beforeCommit(settings.store, (record) => {
      const some = unconfirmed.splice(-JOIN_STEP_SIZE);
      for (const [foreignKey, timestamp] of some) {
        record.timestamp = timestamp;
        if (latest.get(foreignKey, record) === null) this.publish(foreignKey, null, record);
      }
      return some.length > 0;
    });
    return (foreignKey, record) => {
      if (forwarded.get(foreignKey, record) !== null) return;
      if (unconfirmed.push([foreignKey, record.timestamp]) >= MANY_UNCONFIRMED)
        task.requestCommit();
    };
  }

  private subscribersOf(foreignKey: unknown, record: RecordCursor): RowScan {
    const { scratch, settings } = this;
    scratch.clear();
    const site = { topic: settings.store, isKey: true };
    writePrefix(site, scratch, settings.keyCodec, foreignKey, record);
    const lower = Buffer.from(scratch.written());
    const [, upper] = toInterval({ prefix: lower });
    return this.store.select({ lower, upper }, record);
  }

  private send(
    toTopic: Handler,
    { primaryKey, hash, partition }: Subscription,
    value: unknown,
    record: RecordCursor,
  ): void {
    const { answer } = this;
    answer.hash = hash;
    answer.value = value;
    answer.partition = partition;
    toTopic(primaryKey, answer, record);
  }
}
