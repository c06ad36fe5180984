// Questions about the group, from outside it.
import { Client, type ClientContext, NO_ANSWER, within } from './client';
import type { NamedRequest, Outcome } from './native';
import { outsiderSettings } from './settings';

/** The most that librdkafka takes. */
const LONGEST_REQUEST_MS = 3_600_000;

/**
 * One attempt, with a client of its own, which it ends by closing. librdkafka can go on waiting for
 * a coordinator that has left, and aborts the process if it finds one after its own timeout.
 */
export async function askCoordinator<Item>(
  cluster: ClientContext,
  request: NamedRequest<Item>,
  timeoutMs: number,
): Promise<Outcome<Item>> {
  const asker = await Client.open(cluster, 'KafkaConsumer', outsiderSettings(cluster.options));
  try {
    const answer = request(asker.handle, LONGEST_REQUEST_MS, cluster.options.applicationId);
    return (await within(timeoutMs, asker.wait(answer))) ?? NO_ANSWER;
  } finally {
    void asker.close();
  }
}
