// Keeps a member subscribed, and asks for the rebalances that librdkafka and the brokers miss.
import { systemClock } from '../../support/clock';
import { ignore } from '../../support/waiting';
import type { TopicPartition } from '../log';
import type { Admin } from './admin';
import type { Client } from './client';
import { kafkaError } from './codes';
import { native } from './native';
import { memberSettings } from './settings';

const METADATA_ATTEMPT_MS = 3000;
const FIRST_RENEWAL_DELAY_MS = 1000;
/** Anchors are created before a member starts, so after this long none is new. */
const RENEWAL_PERIOD_MS = 60_000;

export class Subscription {
  /**
   * The last request to the coordinator. librdkafka can hang if its client closes before the end.
   */
  groupRequest: Promise<boolean | undefined> = Promise.resolve(undefined);
  private readonly startedAtMs = performance.now();
  private renewalDelayMs = FIRST_RENEWAL_DELAY_MS;
  private renewal: NodeJS.Timeout | undefined;

  constructor(
    private readonly client: Client,
    private readonly admin: Admin,
    private readonly anchors: readonly string[],
    private readonly onFailure: (error: unknown) => void,
  ) {}

  /** Subscribing again changes nothing in a stable group whose brokers know every anchor. */
  subscribe(): void {
    this.send().catch(this.onFailure);
  }

  cancelRenewal(): void {
    clearTimeout(this.renewal);
  }

  /**
   * Subscribes again later, if this member was granted nothing of some anchor. A lagging broker may
   * have told the assignor that the topic does not exist. Then nobody owns it, and librdkafka
   * notices only at the next subscription. Subscribing during a rebalance causes another, so the
   * delay grows.
   */
  renewIfIncomplete(granted: readonly TopicPartition[], confirmEpoch: () => Promise<void>): void {
    if (performance.now() - this.startedAtMs > RENEWAL_PERIOD_MS) return;
    if (this.anchors.every((anchor) => granted.some(({ topic }) => topic === anchor))) return;
    this.renewal = setTimeout(() => {
      this.renewalDelayMs *= 2;
      // librdkafka can abort the process if it subscribes while it joins with no member id.
      confirmEpoch().then(() => {
        this.subscribe();
      }, ignore);
    }, this.renewalDelayMs).unref();
  }

  /**
   * Once a broker has called an anchor unknown, librdkafka ignores it for five minutes. Listing all
   * topics makes it look again, and rejoin at once. Throws MISSING_TOPIC if the anchor is really
   * gone.
   */
  async findAnchors(mayJoin: () => boolean): Promise<void> {
    const { client, admin, anchors } = this;
    const deadline = client.context.deadline();
    do {
      await admin.requireAll(anchors.map((topic) => ({ topic, partition: 0 })));
      if (!mayJoin()) continue;
      const listed = native().listTopics(client.handle, METADATA_ATTEMPT_MS);
      const { items = [] } = await client.wait(listed);
      if (anchors.every((anchor) => items.some(({ name }) => name === anchor))) return;
    } while (await deadline.backOff());
  }

  /**
   * Starts a rebalance if a static member left a partition without an owner. A static member that
   * returns gets its last assignment with no rebalance, even if it stopped in a revocation. Call
   * this before an epoch's first rebalance is answered, since subscribing then causes another.
   */
  async rejoinIfOwed(confirmEpoch: () => Promise<void>): Promise<void> {
    if (!('group.instance.id' in memberSettings(this.client.context.options))) return;
    this.groupRequest = this.isAllAssigned().catch(ignore);
    if (await systemClock.within(METADATA_ATTEMPT_MS, this.groupRequest)) return;
    await confirmEpoch().then(() => this.send(), ignore);
  }

  private async isAllAssigned(): Promise<boolean> {
    const [{ items = [] }, topics] = await Promise.all([
      this.admin.askCoordinator(native().describeGroup, METADATA_ATTEMPT_MS),
      this.admin.describeTopics(this.anchors),
    ]);
    const total = [...topics.values()].reduce((sum, { partitions }) => sum + partitions, 0);
    return items.some(({ assigned }) => assigned >= total);
  }

  private async send(): Promise<void> {
    const topics = [...new Set(this.anchors)].map((topic) => ({ topic, partition: -1 }));
    const status = await native().subscribe(this.client.handle, topics);
    if (status.code !== 0) throw kafkaError('join the group', status);
  }
}
