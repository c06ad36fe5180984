// Asks the coordinator who is in the group, through a client that is kept between the requests of a
// rebalance.
import { systemClock } from '../../support/clock';
import { StreambedError } from '../../support/errors';
import { ignore } from '../../support/waiting';
import { LONGEST_REQUEST_MS } from './admin';
import { Client, NO_ANSWER, closedError } from './client';
import type { ClientContext } from './client-context';
import { Code, failuresOf, isRetriable, kafkaError } from './codes';
import { type GroupDescription, type Outcome, native } from './native';
import { outsiderSettings } from './settings';

const FIRST_ATTEMPT_MS = 2000;
const IDLE_MS = 2000;

/**
 * As in `Admin.askCoordinator`, librdkafka's own timeout must never end a request. One that fails
 * or takes too long is ended by closing its client, and the next request opens another.
 */
export class GroupLookup {
  private client: Promise<Client> | undefined;
  private last: Promise<unknown> = Promise.resolve();
  private isClosed = false;
  private cancelDiscard: () => void = ignore;

  constructor(private readonly context: ClientContext) {}

  /** Requests go one at a time, so that none is cut short by the failure of another. */
  describe(): Promise<GroupDescription> {
    const described = this.last.then(this.retrying());
    const last = (this.last = described.catch(ignore));
    this.cancelDiscard();
    void last.then(() => {
      if (this.last !== last) return;
      const discard = (): void => void this.discard();
      this.cancelDiscard = systemClock.setTimer(IDLE_MS, discard, { keepsAlive: false });
    });
    return described;
  }

  /** librdkafka can hang if its client closes before the answer, so this waits a while for it. */
  async close(): Promise<void> {
    this.isClosed = true;
    await systemClock.within(FIRST_ATTEMPT_MS, this.last);
    await this.discard();
  }

  private retrying(): () => Promise<GroupDescription> {
    const action = 'list the members of the group';
    const deadline = this.context.deadline();
    return async () => {
      for (let attemptMs = FIRST_ATTEMPT_MS; ; attemptMs *= 2) {
        const outcome = await this.attempt(deadline.attemptMs(attemptMs));
        const [failure] = failuresOf(outcome);
        if (!failure) return outcome.items![0]!;
        if (failure.code === Code.GROUP_NOT_FOUND)
          return { memberIds: [], isStable: false, assigned: 0 };
        void this.discard();
        if (!isRetriable(failure)) throw kafkaError(action, failure);
        if (await deadline.backOff()) continue;
        const { message } = this.context.expired(action, deadline, failure);
        throw new StreambedError('TIMEOUT', message);
      }
    };
  }

  private async attempt(timeoutMs: number): Promise<Outcome<GroupDescription>> {
    if (this.isClosed) throw closedError();
    const { context } = this;
    this.client ??= Client.open(context, 'KafkaConsumer', outsiderSettings(context.options));
    const client = await this.client;
    const { applicationId } = context.options;
    const answer = native().describeGroup(client.handle, LONGEST_REQUEST_MS, applicationId);
    return (await systemClock.within(timeoutMs, client.wait(answer))) ?? NO_ANSWER;
  }

  private async discard(): Promise<void> {
    const { client } = this;
    this.client = undefined;
    await client?.then((opened) => opened.close(), ignore);
  }
}
