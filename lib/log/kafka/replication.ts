// Chooses the replication factor of new topics.
import type { Deadline } from '../../support/deadline';
import type { TopicSpec } from '../log';
import { ATTEMPT_MS, type Client, NO_ANSWER } from './client';
import { isRetriable } from './codes';
import { native } from './native';

const BROKER_DEFAULT = -1;

/** What to ask the broker for, in the order of the topics. */
export async function replicationFactors(
  client: Client,
  topics: readonly TopicSpec[],
  deadline: Deadline,
): Promise<number[]> {
  const leastOf = ({ replicationFactor, minReplicationFactor = 1 }: TopicSpec): number =>
    replicationFactor === undefined ? minReplicationFactor : 1;
  const isNeeded = topics.some((topic) => leastOf(topic) > 1);
  const brokerDefault = isNeeded ? await defaultReplicationFactor(client, deadline) : 1;
  return topics.map(
    (topic) =>
      topic.replicationFactor ?? (leastOf(topic) > brokerDefault ? leastOf(topic) : BROKER_DEFAULT),
  );
}

/** Returns 1 if the brokers do not say, as without DescribeConfigs on the cluster. */
async function defaultReplicationFactor(client: Client, deadline: Deadline): Promise<number> {
  let attempts = 0;
  const ask = async () => {
    const brokers = await native().listBrokers(client.handle, deadline.attemptMs(ATTEMPT_MS));
    if (!brokers.items?.length) return { ...(brokers.code === 0 ? NO_ANSWER : brokers), items: [] };
    // Each attempt asks another broker, since one that is listed may be down.
    const { name } = brokers.items[attempts++ % brokers.items.length]!;
    const timeoutMs = deadline.attemptMs(ATTEMPT_MS);
    const outcome = await native().describeBrokerConfigs(client.handle, timeoutMs, [name]);
    return outcome.code === 0 || isRetriable(outcome)
      ? outcome
      : { code: 0, reason: '', items: [] };
  };
  const [broker] = await client.request("read the brokers' settings", deadline, ask, {
    expected: (status) => !isRetriable(status),
  });
  return Number(broker?.config['default.replication.factor'] ?? 1);
}
