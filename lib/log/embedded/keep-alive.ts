import { clearInterval, setInterval } from 'node:timers';
import { MAX_TIMER_MS } from '../../support/clock';

/** Keeps the process alive, as a Kafka client would, until the returned function is called. */
export function keepAlive(): () => void {
  const timer = setInterval(() => undefined, MAX_TIMER_MS);
  return () => {
    clearInterval(timer);
  };
}
