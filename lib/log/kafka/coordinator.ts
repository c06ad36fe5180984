// Questions about the group, from outside it.
import { systemClock } from '../../support/clock';
import { Client, NO_ANSWER } from './client';
import type { ClientContext } from './client-context';
import type { NamedRequest, Outcome } from './native';
import { outsiderSettings } from './settings';

/** The most that librdkafka takes. */
const LONGEST_REQUEST_MS = 3_600_000;

/**
 * One attempt, with a client of its own, which it ends by closing. librdkafka can go on waiting for
 * a coordinator that has left, and aborts the process if it finds one after its own timeout.
 */
export async function askCoordinator<Item>(
  context: ClientContext,
  request: NamedRequest<Item>,
  timeoutMs: number,
): Promise<Outcome<Item>> {
  const asker = await Client.open(context, 'KafkaConsumer', outsiderSettings(context.options));
  try {
    const answer = request(asker.handle, LONGEST_REQUEST_MS, context.options.applicationId);
    return (await systemClock.within(timeoutMs, asker.wait(answer))) ?? NO_ANSWER;
  } finally {
    void asker.close();
  }
}
