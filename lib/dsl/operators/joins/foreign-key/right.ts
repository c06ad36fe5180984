// The right table's part in a foreign-key join: it keeps the subscriptions, and answers them.
import type { RecordCursor } from '../../../../log/batch';
import { toInterval } from '../../../../rocksdb/range';
import type { Codec } from '../../../../serdes/serde';
import type { RowScan } from '../../../../state/native/row-scan';
import type { TaskStore } from '../../../../state/partition/store-spec';
import { ByteWriter } from '../../../../support/bytes';
import type { Handler, TaskContext } from '../../../../topology/graph';
import type { Lookup } from '../../../graph/table-node';
import { resultTimestamp } from '../../timestamps';
import {
  type Answer,
  Instruction,
  type Subscription,
  type SubscriptionKey,
  writePrefix,
} from './subscription';

export interface PublisherSettings {
  /** The subscriptions' store. */
  readonly store: string;
  readonly isVersioned: boolean;
  readonly lookup: Lookup;
  readonly keyCodec: Codec<unknown>;
}

/** More answers to one change than this are sent in steps. */
const ANSWERS_PER_STEP = 500;
/** So many rows in `unconfirmed` call for a commit, which empties it. */
const MANY_UNCONFIRMED = 10_000;

export class Publisher {
  private readonly store: TaskStore;
  /** Both are reused, since a sink or a store is done with them when it returns. */
  private readonly storeKey: SubscriptionKey = { foreignKey: null, primaryKey: null };
  private readonly answer: Answer = { hash: null, value: null, partition: -1 };
  private readonly scratch = new ByteWriter();
  private publish!: Handler;
  /** Changes that have answers left to send. A later change must not overtake them. */
  private unfinished = 0;

  constructor(
    private readonly task: TaskContext,
    private readonly settings: PublisherSettings,
  ) {
    this.store = task.store(settings.store);
  }

  /** Takes the subscriptions, and stores them. One with no foreign key only wants its answer. */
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

  /** Takes the subscriptions next, and answers them with the right row as it is. */
  answering(toTopic: Handler): Handler {
    const rows = this.settings.lookup.open(this.task, 'latest');
    const hasCache = this.settings.lookup.stores.some(({ store }) => store?.caching);
    const confirm = hasCache ? this.confirming() : undefined;
    return (foreignKey, message, record) => {
      const subscription = message as Subscription;
      const { instruction } = subscription;
      if (instruction === Instruction.unsubscribe) return;
      const value = foreignKey === null ? null : rows.get(foreignKey, record);
      // An earlier attempt at this subscription may have answered with a row that is gone now.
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

  /** Takes the right table's changes, and answers all who subscribe to each. */
  publishing(toTopic: Handler): Handler {
    const { task } = this;
    const { isVersioned } = this.settings;
    this.publish = (key, value, record) => {
      const subscribers = this.subscribersOf(key, record);
      if (this.unfinished === 0 && !this.sendSome(toTopic, subscribers, value, record)) return;
      this.finishLater(record, (copy) => this.sendSome(toTopic, subscribers, value, copy));
    };
    return (key, value, record) => {
      if (key === null || (isVersioned && record.isSuperseded)) task.countDropped();
      else this.publish(key, value, record);
    };
  }

  /** No store says how far the answers are, so no commit may fall between the steps. */
  private finishLater(record: RecordCursor, sendSome: (record: RecordCursor) => boolean): void {
    this.unfinished++;
    const step = (copy: RecordCursor): boolean => {
      let hasMore = false;
      try {
        return (hasMore = sendSome(copy));
      } finally {
        if (!hasMore) this.unfinished--;
      }
    };
    this.task.resume(record, step, { holdsCommits: true });
  }

  /**
   * A cache sends nothing for a row that comes and goes between two commits. The returned function
   * notes the new rows that answers show, and the commit takes back those that are gone again.
   */
  private confirming(): (foreignKey: unknown, record: RecordCursor) => void {
    const { task, settings } = this;
    const forwarded = settings.lookup.open(task, 'forwarded');
    const latest = settings.lookup.open(task, 'latest');
    const unconfirmed: [foreignKey: unknown, timestamp: number][] = [];
    task.beforeCommit(settings.store, (record) => {
      const some = unconfirmed.splice(-ANSWERS_PER_STEP);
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

  /** Returns whether more may remain. */
  private sendSome(
    toTopic: Handler,
    subscribers: RowScan,
    value: unknown,
    record: RecordCursor,
  ): boolean {
    for (let count = 0; count < ANSWERS_PER_STEP; count++) {
      if (!subscribers.next()) return false;
      this.send(toTopic, subscribers.value() as Subscription, value, record);
    }
    return true;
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
