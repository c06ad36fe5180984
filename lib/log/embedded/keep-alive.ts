import { clearInterval, setInterval } from 'node:timers';

const LONGEST_DELAY_MS = 2 ** 31 - 1;

/** Holds the process open, as a connection to Kafka would, until the returned function is called. */
export function keepAlive(): () => void {
  const timer = setInterval(() => undefined, LONGEST_DELAY_MS);
  return () => {
    clearInterval(timer);
  };
}
