import { clearInterval, setInterval } from 'node:timers';
import { MAX_TIMER_MS } from '../../support/clock';

/** Holds the process open, as a connection to Kafka would, until the returned function is called. */
export function keepAlive(): () => void {
  const timer = setInterval(() => undefined, MAX_TIMER_MS);
  return () => {
    clearInterval(timer);
  };
}
