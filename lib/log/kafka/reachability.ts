// Distinguishes an outage from one broken connection, which librdkafka reports in the same way.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Client } from './client';
import { type Outcome, native } from './native';

/** How long the brokers have to answer before they count as unreachable. */
const PROBE_MS = 3000;
const PROBE_PAUSE_MS = 250;

/** After any client's connection fails, asks the brokers through `client` until one answers. */
export function watchReachability(client: Client, listener: (isReachable: boolean) => void): void {
  let isProbing = false;

  function answers(): Promise<boolean> {
    const deadline = client.context.deadline(PROBE_MS);
    // A ping is cheap, but waits for one chosen broker. Any broker can list topics.
    let attempts = 0;
    const describe = (): Promise<Outcome> =>
      attempts++ === 0
        ? client.ping(PROBE_MS / 3)
        : native().listTopics(client.handle, deadline.attemptMs());
    return client.request('reach the brokers', deadline, describe).then(
      () => true,
      () => false,
    );
  }

  async function probe(): Promise<void> {
    isProbing = true;
    while (!(await answers())) {
      if (client.closed) return;
      listener(false);
      await sleep(PROBE_PAUSE_MS, undefined, { ref: false });
    }
    isProbing = false;
    listener(true);
  }

  client.context.onConnectionFailure = () => {
    if (!isProbing) void probe();
  };
}
