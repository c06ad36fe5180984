// The app's place in its group: a consumer that is granted anchors, and fetches nothing. The rules
// are in member-state.ts. This file feeds that state machine, and performs its effects.
import { systemClock } from '../../support/clock';
import type { Deadline } from '../../support/deadline';
import { StreambedError, hasCode, messageOf } from '../../support/errors';
import { ignore } from '../../support/waiting';
import type { CommittedOffset, GroupListener, TopicPartition } from '../log';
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
import {
  type Effect,
  INITIAL_STATE,
  type MemberEvent,
  type MembershipEpoch,
  isRevoking,
  mayCommit,
  transition,
} from './member-state';
import { type Report, type Status, native } from './native';
import { longestRebalanceMs, memberSettings } from './settings';
import { Subscription } from './subscription';

export const NOT_A_MEMBER: Status = {
  code: Code.ASSIGNMENT_LOST,
  reason: 'this instance has lost its place in the group',
};

export class Membership {
  state = INITIAL_STATE;
  /** The listener is not called before the event loop's turn after `subscribe`. */
  subscription: Subscription;
  private readonly firstRebalanceTimer: NodeJS.Timeout;

  constructor(
    public client: Client,
    private readonly admin: Admin,
    private readonly anchors: readonly string[],
    private readonly listener: GroupListener,
    private readonly haltProducer: () => void,
  ) {
    this.subscription = this.listenTo(client);
    this.firstRebalanceTimer = setTimeout(() => {
      requireOffsetsTopic(admin, anchors[0]!).catch((error: unknown) => {
        if (this.state.epoch.number === 0) this.fail(error);
      });
    }, client.context.options.connectTimeoutMs).unref();
  }

  dispatch(event: MemberEvent): void {
    const { state, effects } = transition(this.state, event);
    this.state = state;
    for (const effect of effects) this.perform(effect).catch(this.fail);
  }

  /** Leaves the group without calling the listener again. */
  close(): Promise<void> {
    clearTimeout(this.firstRebalanceTimer);
    this.dispatch({ type: 'close' });
    return this.client.close();
  }

  /** Throws COMMIT_REFUSED if `epoch` is known to have ended, or one of `partitions` was lost. */
  async confirm(epoch: MembershipEpoch, partitions: readonly TopicPartition[] = []): Promise<void> {
    const { client } = this;
    // librdkafka may know of a loss whose event has not reached JavaScript yet.
    const status = await client.wait(native().checkMembership(client.handle, epoch.memberId));
    if (status.code !== 0 || !mayCommit(this.state, epoch, partitions))
      throw commitFailure(NOT_A_MEMBER);
  }

  /**
   * Asks through the member's client, because only a member notices that its coordinator was
   * deposed and has stale offsets. The request waits behind the member's own request to join.
   */
  committed(partitions: readonly TopicPartition[]): Promise<(CommittedOffset | undefined)[]> {
    const { context } = this.client;
    const timeoutMs = context.options.requestTimeoutMs + longestRebalanceMs(context.options);
    return this.admin.committed(partitions, this.client, context.deadline(timeoutMs));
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
      // A retry needs a new generation, which cannot come while a revocation waits for this commit.
      const canRejoin = !isRevoking(this.state);
      const answer = client.wait(native().commitOffsets(client.handle, offsets));
      const outcome = await systemClock.within(deadline.attemptMs(), answer);
      const [failure] = failuresOf(outcome ?? NO_ANSWER);
      if (!failure) return this.confirm(epoch);
      const metRebalance =
        failure.code === Code.REBALANCE_IN_PROGRESS || failure.code === Code.ILLEGAL_GENERATION;
      const mayRetry = isRetriable(failure) || (metRebalance && canRejoin);
      if (!mayRetry || !(await deadline.backOff())) throw commitFailure(failure);
    }
  }

  private listenTo(client: Client): Subscription {
    const fail = (error: unknown): void => {
      if (client === this.client) this.fail(error);
    };
    client.listener = (event) => {
      if (event.type === 'error') this.handleError(event).catch(fail);
      if (event.type !== 'rebalance') return;
      clearTimeout(this.firstRebalanceTimer);
      this.subscription.cancelRenewal();
      const partitions = event.partitions.map(({ topic, partition }) => ({ topic, partition }));
      this.dispatch({ ...event, partitions });
    };
    return new Subscription(client, this.admin, this.anchors, fail);
  }

  /** Starts the effect before it returns. */
  private async perform(effect: Effect): Promise<void> {
    const { client, subscription, listener } = this;
    const { epoch, granted } = this.state;
    switch (effect.type) {
      case 'assign':
        listener.assigned(effect.anchors);
        this.dispatch({ type: 'done' });
        break;
      case 'revoke':
        await listener.revoked(effect.anchors, effect.lost);
        this.dispatch({ type: 'done' });
        break;
      case 'rejoinIfOwed':
        await subscription.rejoinIfOwed(() => this.confirm(epoch));
        this.dispatch({ type: 'done' });
        break;
      case 'replaceClient':
        return this.replaceClient();
      case 'answer': {
        if (effect.assigned) subscription.renewIfIncomplete(granted, () => this.confirm(epoch));
        const status = await native().finishRebalance(client.handle);
        if (status.code !== 0) throw kafkaError('finish a rebalance', status);
        break;
      }
      case 'haltProducer':
        this.haltProducer();
        break;
      case 'retireClient':
        client.listener = ignore;
        client.context.options.logger.warn(
          'A topic changed during a rebalance. This instance drops its tasks, and joins the group anew.',
        );
        break;
      case 'fail': {
        const { error: cause } = effect;
        const isOurs = cause instanceof StreambedError;
        listener.failed(
          isOurs ? cause : new StreambedError('INTERNAL', messageOf(cause), { cause }),
        );
      }
    }
  }

  private async replaceClient(): Promise<void> {
    const { client: old } = this;
    const { context } = old;
    const client = await Client.open(context, 'KafkaConsumer', memberSettings(context.options));
    this.dispatch({ type: 'done' });
    if (this.state.phase.name === 'stopped') return client.close();
    this.client = client;
    this.subscription = this.listenTo(client);
    // Until the old member has left, the group waits for it, or it holds the static member's name.
    await old.close();
    if (!client.closed) this.subscription.subscribe();
  }

  /** Throws if the member cannot go on. librdkafka recovers from other errors by itself. */
  private async handleError(error: Report): Promise<void> {
    if (error.fatal || isFatal(error)) throw kafkaError('stay in the group', error);
    if (!isUnknownTopic(error)) return;
    await this.subscription
      .findAnchors(() => !isRevoking(this.state))
      .catch((failure: unknown) => {
        if (hasCode(failure, 'MISSING_TOPIC')) throw failure;
      });
  }

  /** A call that fails because the log has closed the client is not reported. */
  private readonly fail = (error: unknown): void => {
    this.dispatch(this.client.closed ? { type: 'close' } : { type: 'failure', error });
  };
}
