// The consumer that holds the app's place in its group. It fetches nothing, and the addon answers
// its rebalances.
import { systemClock } from '../../support/clock';
import type { Deadline } from '../../support/deadline';
import { StreambedError, hasCode, messageOf, quote } from '../../support/errors';
import type { CommittedOffset, GroupListener, Membership, TopicPartition } from '../log';
import type { Admin } from './admin';
import { type Client, NO_ANSWER } from './client';
import {
  Code,
  commitFailure,
  failuresOf,
  isFatal,
  isRetriable,
  isUnknownTopic,
  kafkaError,
} from './codes';
import { GroupLookup } from './group-lookup';
import { requireOffsetsTopic } from './internal-topics';
import { type ClientEvent, type Report, type Status, native } from './native';
import { NOT_A_MEMBER, Permits, type MembershipEpoch } from './permits';
import { longestRebalanceMs } from './settings';
import { Subscription } from './subscription';

function foreignMembers(applicationId: string): StreambedError {
  return new StreambedError(
    'KAFKA_ERROR',
    `Could not join the group ${quote(applicationId)}: its members place tasks in another way. ` +
      'They run an earlier version of Streambed, Kafka Streams for Java, or some other consumer. ' +
      'Stop them all first. If one was killed or is a static member, also wait for its "session.timeout.ms".',
  );
}

export class GroupConsumer {
  readonly permits = new Permits();
  readonly group: GroupLookup;
  private readonly subscription: Subscription;
  private readonly firstJoinTimer: NodeJS.Timeout;
  private hasJoined = false;
  /** The listener is not called again. */
  private isStopped = false;

  /** The listener is not called before the event loop's next turn. */
  constructor(
    readonly client: Client,
    private readonly admin: Admin,
    electionTopic: string,
    private readonly listener: GroupListener,
    private readonly forfeit: () => void,
  ) {
    this.group = new GroupLookup(client.context);
    this.subscription = new Subscription(client, admin, this.group, electionTopic);
    client.listener = (event) => {
      this.handle(event).catch(this.fail);
    };
    this.subscription.subscribe().catch(this.fail);
    this.firstJoinTimer = setTimeout(() => {
      requireOffsetsTopic(admin, electionTopic).catch((error: unknown) => {
        if (!this.hasJoined) this.fail(error);
      });
    }, client.context.options.connectTimeoutMs).unref();
  }

  /** Leaves the group without calling the listener again. */
  async close(): Promise<void> {
    this.stop();
    this.permits.forfeit();
    await Promise.all([this.client.close(), this.group.close()]);
  }

  /** Waits until the client is in the permitted generation. */
  async awaitPermit(epoch: MembershipEpoch, deadline: Deadline): Promise<void> {
    await this.permits.use(epoch, deadline, (permitted) => this.check(permitted));
    this.permits.require(epoch);
  }

  /** Throws COMMIT_REFUSED if `epoch` has ended, even if JavaScript has not heard of it yet. */
  async confirm(epoch: MembershipEpoch): Promise<void> {
    const { code } = await this.check(epoch.permitted);
    if (code === Code.ASSIGNMENT_LOST) throw commitFailure(NOT_A_MEMBER);
    this.permits.require(epoch);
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

  /**
   * Commits outside a transaction. librdkafka fills in the member id and the generation itself, so
   * the addon checks them just before. If they have changed by the answer, the commit counts only
   * once the new generation is permitted too.
   */
  async commit(
    epoch: MembershipEpoch,
    offsets: readonly CommittedOffset[],
    deadline: Deadline,
  ): Promise<void> {
    const { client } = this;
    for (;;) {
      const outcome = await this.permits.use(epoch, deadline, async ({ memberId, generation }) => {
        const answer = native().commitOffsets(client.handle, offsets, memberId, generation);
        return (await systemClock.within(deadline.attemptMs(), client.wait(answer))) ?? NO_ANSWER;
      });
      const [failure] = failuresOf(outcome);
      if (!failure) return this.awaitPermit(epoch, deadline);
      const metRebalance =
        failure.code === Code.REBALANCE_IN_PROGRESS || failure.code === Code.ILLEGAL_GENERATION;
      const mayRetry = isRetriable(failure) || metRebalance;
      if (!mayRetry || !(await deadline.backOff())) throw commitFailure(failure);
    }
  }

  private check({ memberId, generation }: Membership): Promise<Status> {
    return this.client.wait(native().checkMembership(this.client.handle, memberId, generation));
  }

  /** Calls the listener before it returns. */
  private async handle(event: ClientEvent): Promise<void> {
    if (event.type === 'lost') {
      this.subscription.stopChecking();
      this.permits.setMemberId(undefined);
      this.forfeit();
      if (!this.isStopped) this.listener.lost();
    }
    if (this.isStopped) return;
    if (event.type === 'error') await this.handleError(event);
    if (event.type !== 'joined') return;
    const { memberId, generation, leads } = event;
    const membership = { memberId, generation, leads };
    this.hasJoined = true;
    clearTimeout(this.firstJoinTimer);
    this.permits.setMemberId(memberId);
    this.subscription.expectLeader(membership);
    this.listener.joined(membership);
  }

  /** Throws if the member cannot go on. librdkafka recovers from other errors by itself. */
  private async handleError(error: Report): Promise<void> {
    if (error.code === Code.INCONSISTENT_GROUP_PROTOCOL)
      throw foreignMembers(this.client.context.options.applicationId);
    // A static member that a twin has replaced keeps its id, though it is out of the group.
    if (error.fatal) this.forfeit();
    if (error.fatal || isFatal(error)) throw kafkaError('stay in the group', error);
    if (!isUnknownTopic(error)) return;
    await this.subscription.findTopic().catch((failure: unknown) => {
      if (hasCode(failure, 'MISSING_TOPIC')) throw failure;
    });
  }

  private stop(): void {
    this.isStopped = true;
    clearTimeout(this.firstJoinTimer);
    this.subscription.stopChecking();
  }

  /** A call that fails because the log has closed the client is not reported. */
  private readonly fail = (cause: unknown): void => {
    if (this.isStopped) return;
    this.stop();
    if (this.client.closed) return;
    const isOurs = cause instanceof StreambedError;
    this.listener.failed(
      isOurs ? cause : new StreambedError('INTERNAL', messageOf(cause), { cause }),
    );
  };
}
