// Keeps a member subscribed to the election topic, whatever a lagging broker has said about it.
import { ignore } from '../../support/waiting';
import type { Membership } from '../log';
import type { Admin } from './admin';
import type { Client } from './client';
import { kafkaError } from './codes';
import type { GroupLookup } from './group-lookup';
import { native } from './native';

const METADATA_ATTEMPT_MS = 3000;
const FIRST_CHECK_DELAY_MS = 1000;
const LONGEST_CHECK_DELAY_MS = 16_000;

export class Subscription {
  private checkDelayMs = FIRST_CHECK_DELAY_MS;
  private check: NodeJS.Timeout | undefined;

  constructor(
    private readonly client: Client,
    private readonly admin: Admin,
    private readonly group: GroupLookup,
    private readonly topic: string,
  ) {}

  /** A member that subscribes again also joins again. */
  async subscribe(): Promise<void> {
    const topics = [{ topic: this.topic, partition: -1 }];
    const status = await native().subscribe(this.client.handle, topics);
    if (status.code !== 0) throw kafkaError('join the group', status);
  }

  /**
   * A lagging broker may have told the assignor that the topic does not exist. Then nobody leads,
   * and librdkafka never notices. So a member that does not lead asks a little later whether another
   * does, and if not, it joins again.
   */
  expectLeader(membership: Membership): void {
    this.stopChecking();
    if (membership.leads) return;
    const check = setTimeout(() => {
      const isCurrent = (): boolean => this.check === check;
      this.rejoinIfLeaderless(membership, isCurrent).catch(ignore);
    }, this.checkDelayMs).unref();
    this.check = check;
  }

  stopChecking(): void {
    clearTimeout(this.check);
    this.check = undefined;
  }

  /**
   * Once a broker has called the topic unknown, librdkafka ignores it for five minutes. Listing all
   * topics makes it look again, and rejoin at once. Throws MISSING_TOPIC if the topic is really gone.
   */
  async findTopic(): Promise<void> {
    const { client, admin, topic } = this;
    const deadline = client.context.deadline();
    do {
      await admin.requireAll([{ topic, partition: 0 }]);
      const listed = native().listTopics(client.handle, METADATA_ATTEMPT_MS);
      const { items = [] } = await client.wait(listed);
      if (items.some(({ name }) => name === topic)) return;
    } while (await deadline.backOff());
  }

  private async rejoinIfLeaderless(
    membership: Membership,
    isCurrent: () => boolean,
  ): Promise<void> {
    const group = await this.group.describe().catch(ignore);
    if (!isCurrent()) return;
    if (group && group.assigned > 0) {
      this.checkDelayMs = FIRST_CHECK_DELAY_MS;
      return;
    }
    // A rebalance that is under way ends with a check of its own.
    if (!group?.isStable) {
      this.expectLeader(membership);
      return;
    }
    this.checkDelayMs = Math.min(2 * this.checkDelayMs, LONGEST_CHECK_DELAY_MS);
    const { memberId, generation } = membership;
    const status = await native().checkMembership(this.client.handle, memberId, generation);
    // librdkafka can abort the process if it subscribes while it joins with no member id.
    if (status.code === 0) await this.subscribe();
  }
}
