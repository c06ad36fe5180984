// Keeps a member subscribed to every anchor, even if a broker has not yet heard of a new one.
import { ignore } from '../../support/waiting';
import type { TopicPartition } from '../log';
import type { Admin } from './admin';
import type { Client } from './client';
import { kafkaError } from './codes';
import { native } from './native';

const METADATA_ATTEMPT_MS = 3000;
const FIRST_RENEWAL_DELAY_MS = 1000;
/** Anchors are created before a member starts, so after this long none is new. */
const RENEWAL_PERIOD_MS = 60_000;

export class Subscription {
  private readonly startedAtMs = performance.now();
  private renewalDelayMs = FIRST_RENEWAL_DELAY_MS;
  private renewal: NodeJS.Timeout | undefined;

  constructor(
    private readonly client: Client,
    private readonly admin: Admin,
    private readonly anchors: readonly string[],
    private readonly onFailure: (error: unknown) => void,
  ) {}

  /** In a steady group whose brokers know every anchor, doing it again changes nothing. */
  subscribe(): void {
    this.send().catch(this.onFailure);
  }

  noteRebalance(): void {
    clearTimeout(this.renewal);
  }

  /**
   * If the assignor was denied an anchor, nobody owns it, and librdkafka notices that only when it
   * is given the subscription again. One that meets a rebalance causes another, so the delay grows.
   */
  noteAssignment(granted: readonly TopicPartition[], confirmTenure: () => Promise<void>): void {
    if (performance.now() - this.startedAtMs > RENEWAL_PERIOD_MS) return;
    if (this.anchors.every((anchor) => granted.some(({ topic }) => topic === anchor))) return;
    this.renewal = setTimeout(() => {
      this.renewalDelayMs *= 2;
      // librdkafka can abort if it is given one while it joins with no member id.
      confirmTenure().then(() => {
        this.subscribe();
      }, ignore);
    }, this.renewalDelayMs).unref();
  }

  /**
   * Once an anchor was denied, librdkafka goes without it for five minutes. A list of all topics
   * makes it look again, and join anew at once. Throws MISSING_TOPIC if the anchor is really gone.
   */
  async findAnchors(mayJoin: () => boolean): Promise<void> {
    const { client, admin, anchors } = this;
    const deadline = client.cluster.deadline();
    do {
      await admin.requireAll(anchors.map((topic) => ({ topic, partition: 0 })));
      if (!mayJoin()) continue;
      const listed = native().listTopics(client.handle, METADATA_ATTEMPT_MS);
      const { items = [] } = await client.wait(listed);
      if (anchors.every((anchor) => items.some(({ name }) => name === anchor))) return;
    } while (await deadline.backOff());
  }

  /** During a rebalance, it causes another. */
  async send(): Promise<void> {
    const topics = [...new Set(this.anchors)].map((topic) => ({ topic, partition: -1 }));
    const status = await native().subscribe(this.client.handle, topics);
    if (status.code !== 0) throw kafkaError('join the group', status);
  }
}
