// The app's place in its group: a consumer that is granted anchors, and fetches nothing.
import { systemClock } from '../../support/clock';
import type { Deadline } from '../../support/deadline';
import { StreambedError, hasCode, messageOf } from '../../support/errors';
import { ignore } from '../../support/waiting';
import {
  type CommittedOffset,
  type GroupListener,
  type TopicPartition,
  keyOfPartition,
} from '../log';
import type { Admin } from './admin';
import { Client, NO_ANSWER } from './client';
import {
  Code,
  commitFailure,
  failuresOf,
  isFatal,
  isRetriable,
  isUnknownTopic,
  kafkaError,
} from './codes';
import { requireOffsetsTopic } from './internal-topics';
import { type Rebalance, type Report, type Status, native } from './native';
import { longestRebalanceMs, memberSettings } from './settings';
import { Subscription } from './subscription';

/** One unbroken stay in the group. A loss ends it, and with it every commit that began in it. */
export interface MembershipEpoch {
  readonly memberId: string;
  ended: boolean;
}

export const NOT_A_MEMBER: Status = {
  code: Code.ASSIGNMENT_LOST,
  reason: 'this instance has lost its place in the group',
};

export class Membership {
  epoch: MembershipEpoch = { memberId: '', ended: true };
  /** Called before the listener hears of lost partitions, and again when it has let go of them. */
  onLoss: () => void = () => undefined;
  /** The listener hears nothing before the event loop's turn after `subscribe`. */
  subscription: Subscription;
  /** The client was overtaken, and is being replaced. */
  retiring = false;
  private readonly granted = new Map<string, TopicPartition>();
  /** What the listener knows of `granted`. */
  private readonly announced = new Map<string, TopicPartition>();
  private readonly lost = new Set<string>();
  /** The handling of the last rebalance event. It never rejects. */
  private rebalancing = Promise.resolve();
  private revoking = false;
  private silent = false;
  private readonly firstRebalanceTimer: NodeJS.Timeout;

  constructor(
    public client: Client,
    private readonly admin: Admin,
    private readonly anchors: readonly string[],
    private readonly listener: GroupListener,
  ) {
    this.subscription = this.listenTo(client);
    this.firstRebalanceTimer = setTimeout(() => {
      requireOffsetsTopic(admin, anchors[0]!).catch((error: unknown) => {
        if (this.epoch.memberId === '') this.fail(error);
      });
    }, client.context.options.connectTimeoutMs).unref();
  }

  /** Stops calling the listener. */
  silence(): void {
    this.silent = true;
    clearTimeout(this.firstRebalanceTimer);
  }

  /** Throws unless `tenure` goes on, as far as this process can know, and has lost none of these. */
  async confirm(epoch: MembershipEpoch, partitions: readonly TopicPartition[] = []): Promise<void> {
    const { client } = this;
    const status = await client.wait(native().checkMembership(client.handle, epoch.memberId));
    const anyLost = partitions.some((partition) => this.lost.has(keyOfPartition(partition)));
    if (status.code !== 0 || epoch.ended || anyLost) throw commitFailure(NOT_A_MEMBER);
  }

  /**
   * Only a member notices that its coordinator was deposed, and so has old offsets. The request
   * waits behind the member's own request to join.
   */
  committed(partitions: readonly TopicPartition[]): Promise<(CommittedOffset | undefined)[]> {
    const { options } = this.client.context;
    const deadline = this.client.context.deadline(
      options.requestTimeoutMs + longestRebalanceMs(options),
    );
    return this.admin.committed(partitions, this.client, deadline);
  }

  /** Commits outside a transaction. */
  async commit(
    epoch: MembershipEpoch,
    offsets: readonly CommittedOffset[],
    deadline: Deadline,
  ): Promise<void> {
    const { client } = this;
    for (;;) {
      await this.confirm(epoch, offsets);
      // The member cannot get to a new generation while a revocation waits, maybe for this commit.
      const canRejoin = !this.revoking;
      const answer = client.wait(native().commitOffsets(client.handle, offsets));
      const [failure] = failuresOf(
        (await systemClock.within(deadline.attemptMs(), answer)) ?? NO_ANSWER,
      );
      if (!failure) return this.confirm(epoch);
      const metRebalance =
        failure.code === Code.REBALANCE_IN_PROGRESS || failure.code === Code.ILLEGAL_GENERATION;
      const mayPass = isRetriable(failure) || (metRebalance && canRejoin);
      if (!mayPass || !(await deadline.backOff())) throw commitFailure(failure);
    }
  }

  private listenTo(client: Client): Subscription {
    const fail = (error: unknown): void => {
      if (client === this.client) this.fail(error);
    };
    client.listener = (event) => {
      if (event.type === 'error') this.judge(event).catch(fail);
      if (event.type !== 'rebalance') return;
      if (event.overtaken) this.replaceClient().catch(fail);
      else this.rebalancing = this.rebalance(event).catch(fail);
    };
    return new Subscription(client, this.admin, this.anchors, fail);
  }

  /** What was being revoked may have a new owner, and librdkafka would never join again. */
  private async replaceClient(): Promise<void> {
    const { client: old } = this;
    const { context } = old;
    old.listener = ignore;
    context.options.logger.warn(
      'A topic changed during a rebalance. This instance drops its tasks, and joins the group anew.',
    );
    this.retiring = this.epoch.ended = true;
    this.onLoss();
    await this.rebalancing;
    await this.loseAll();
    this.granted.clear();
    const client = await Client.open(context, 'KafkaConsumer', memberSettings(context.options));
    if (this.silent) return client.close();
    this.client = client;
    this.subscription = this.listenTo(client);
    this.retiring = false;
    // Until the old member has left, the group waits for it, or it holds the static member's name.
    await old.close();
    if (!client.closed) this.subscription.subscribe();
  }

  /** The next of these comes only once this one is answered, unless it is `overtaken`. */
  private async rebalance({ assigned, lost, memberId, partitions }: Rebalance): Promise<void> {
    clearTimeout(this.firstRebalanceTimer);
    this.revoking = !assigned;
    this.subscription.noteRebalance();
    // librdkafka misses a loss in the midst of a rebalance, but the member's id then changes.
    if (lost || memberId !== this.epoch.memberId) await this.loseAll();
    for (const { topic, partition } of partitions) {
      const key = keyOfPartition({ topic, partition });
      if (assigned) this.granted.set(key, { topic, partition });
      else this.granted.delete(key);
    }
    const beginsTenure = assigned && this.epoch.ended;
    if (assigned) {
      if (this.retiring) return;
      if (beginsTenure) this.epoch = { memberId, ended: false };
      const added = [...this.granted].filter(([key]) => !this.announced.has(key));
      for (const [key, anchor] of added) {
        this.announced.set(key, anchor);
        this.lost.delete(key);
      }
      if (!this.silent) this.listener.assigned(added.map(([, anchor]) => anchor));
    } else {
      await this.revoke(
        [...this.announced.keys()].filter((key) => !this.granted.has(key)),
        false,
      );
    }
    this.revoking = false;
    if (this.silent || this.retiring) return;
    const { client, subscription, epoch } = this;
    const confirmTenure = () => this.confirm(epoch);
    if (beginsTenure) await subscription.rejoinIfOwed(confirmTenure);
    if (assigned) subscription.noteAssignment([...this.granted.values()], confirmTenure);
    const status = await native().finishRebalance(client.handle);
    if (status.code !== 0) throw kafkaError('finish a rebalance', status);
  }

  private async loseAll(): Promise<void> {
    this.epoch.ended = true;
    const keys = [...this.announced.keys()];
    if (keys.length === 0) return;
    for (const key of keys) this.lost.add(key);
    this.onLoss();
    await this.revoke(keys, true);
    this.onLoss();
  }

  private async revoke(keys: readonly string[], lost: boolean): Promise<void> {
    const anchors = keys.map((key) => this.announced.get(key)!);
    for (const key of keys) this.announced.delete(key);
    if (anchors.length > 0 && !this.silent) await this.listener.revoked(anchors, lost);
  }

  /** Throws if the member cannot go on. librdkafka mends the rest by itself. */
  private async judge(error: Report): Promise<void> {
    if (error.fatal || isFatal(error)) throw kafkaError('stay in the group', error);
    if (!isUnknownTopic(error)) return;
    await this.subscription
      .findAnchors(() => !this.revoking)
      .catch((failure: unknown) => {
        if (hasCode(failure, 'MISSING_TOPIC')) throw failure;
      });
  }

  private fail(error: unknown): void {
    if (this.silent || this.client.closed) return;
    this.silent = true;
    this.listener.failed(
      error instanceof StreambedError
        ? error
        : new StreambedError('INTERNAL', messageOf(error), { cause: error }),
    );
  }
}
