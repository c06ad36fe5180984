// Explains a missing coordinator. A broker creates `__consumer_offsets` and `__transaction_state`
// when a client first asks for a coordinator. If it cannot, it only ever answers that none is
// available yet.
import { systemClock } from '../../support/clock';
import { StreambedError, hasCode, quote } from '../../support/errors';
import type { Admin } from './admin';
import { Code, isUnknownTopic } from './codes';
import { type Status, native } from './native';

const LOOKUP_TIMEOUT_MS = 3000;

/** Undefined if the brokers do not answer. */
async function lookFor({ client }: Admin, topic: string): Promise<Status | undefined> {
  const { items = [] } = await client.wait(
    native().describeTopics(client.handle, LOOKUP_TIMEOUT_MS, [topic]),
  );
  return items[0];
}

/** Settles as `initializing` does, unless the brokers turn out to have no transaction log. */
export async function requireTransactionLog<T>(admin: Admin, initializing: Promise<T>): Promise<T> {
  const { connectTimeoutMs, requestTimeoutMs } = admin.context.options;
  const waitMs = Math.min(connectTimeoutMs, requestTimeoutMs / 2);
  const initialized = initializing.then(() => true);
  if (await systemClock.within(waitMs, initialized)) return initializing;
  const topic = '__transaction_state';
  const found = await lookFor(admin, topic);
  const mayBeMissing = found && (isUnknownTopic(found) || found.code === Code.TOPIC_NOT_AUTHORIZED);
  if (!mayBeMissing || (await systemClock.within(0, initialized))) return initializing;
  throw new StreambedError(
    'KAFKA_ERROR',
    `Exactly-once needs a transaction coordinator, and the brokers named none within ${waitMs} ms. ` +
      `They cannot create ${quote(topic)} while there are fewer of them than "transaction.state.log.replication.factor", ` +
      'which is 3 by default. On a lone broker, set that and "transaction.state.log.min.isr" to 1. ' +
      "Or give the app guarantee: 'at-least-once'.",
  );
}

/** Throws if the brokers have no offsets topic. For a member whose first rebalance is overdue. */
export async function requireOffsetsTopic(admin: Admin, knownTopic: string): Promise<void> {
  const topic = '__consumer_offsets';
  const found = await lookFor(admin, topic);
  // A healthy rebalance can take minutes, so give up only if the topic is known to be missing.
  if (!found || !isUnknownTopic(found)) return;
  const deadline = admin.context.deadline(LOOKUP_TIMEOUT_MS);
  try {
    await admin.committed([{ topic: knownTopic, partition: 0 }], admin.client, deadline);
  } catch (error) {
    if (!hasCode(error, 'TIMEOUT')) return;
    throw new StreambedError(
      'KAFKA_ERROR',
      `The brokers named no coordinator for the group. They cannot create ${quote(topic)} while there are fewer ` +
        'of them than "offsets.topic.replication.factor", which is 3 by default. On a lone broker, set that to 1.',
    );
  }
}
