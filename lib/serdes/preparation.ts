// Waiting for a serde's `prepare`, which the synchronous codecs cannot do. There are three cases:
//
// 1. Before a task starts, its serdes prepare for all that it writes (`prepareToWrite`).
// 2. A caller that has changed nothing yet, such as a task at its source, waits and tries again
//    (`whenPrepared`).
// 3. Half of a user's callback cannot be repeated, so there the processing loop rolls back.
import { codecFor } from './codec';
import { type PrepareCall, SerdeNotReady, type SerdeUse, usesBoundBy } from './preparing-codec';
import type { Serde } from './serde';

const MAX_REMEMBERED = 256;

/** Those of a topic's serdes, or of the serdes inside them, that have `prepare`. */
export function usesOf(
  topic: string,
  { key, value }: Record<'key' | 'value', Serde<unknown>>,
): SerdeUse[] {
  return usesBoundBy(() => [codecFor(key, topic, true), codecFor(value, topic, false)]);
}

/**
 * Calls `prepare(null)` where it has not succeeded yet, and always for `ofStores`, because another
 * instance may have written rows meanwhile. Returns undefined if there is nothing to wait for.
 */
export function prepareToWrite(
  ofTopics: readonly SerdeUse[],
  ofStores: readonly SerdeUse[],
  signal: AbortSignal,
): Promise<void> | undefined {
  const calls: PrepareCall[] = [];
  const cancel = (error: unknown): never => {
    for (const call of calls) call.cancel();
    throw error;
  };
  try {
    for (const use of new Set([...ofStores, ...ofTopics])) {
      const isStore = ofStores.includes(use);
      const call = isStore || !use.writable ? use.prepare(null, { isStore }) : undefined;
      if (call) calls.push(call);
    }
  } catch (error) {
    cancel(error);
  }
  if (calls.length === 0) return undefined;
  return Promise.all(calls.map((call) => call.wait(signal))).then(() => undefined, cancel);
}

/**
 * The waits of one caller, which retries only after each has ended. If a serde fails again on
 * bytes that it has prepared for, the bytes are bad and the retries stop.
 */
export class Retries {
  private readonly prepared: SerdeNotReady[] = [];

  /** Waits for the `prepare` that `error` started. If waiting cannot help, throws synchronously. */
  waitFor(error: unknown, signal: AbortSignal): Promise<void> {
    const notReady = SerdeNotReady.in(error);
    if (!notReady) throw error;
    for (const earlier of this.prepared) {
      const failure = notReady.repeatedFailure(earlier);
      if (!failure) continue;
      notReady.call.cancel();
      throw failure;
    }
    return notReady.call.wait(signal).then((succeeded) => {
      if (succeeded && this.prepared.push(notReady) > MAX_REMEMBERED) this.prepared.shift();
    });
  }

  /** Waits as `waitFor` does, and then repeats the attempt that threw `error`. */
  retry<T>(attempt: () => T, error: unknown, signal: AbortSignal): Promise<T> {
    return this.waitFor(error, signal).then(() => whenPrepared(attempt, signal, this));
  }
}

/** Repeats `attempt` until its serdes have all they need. It must change nothing when it throws. */
export function whenPrepared<T>(
  attempt: () => T,
  signal: AbortSignal,
  retries?: Retries,
): T | Promise<T> {
  try {
    return attempt();
  } catch (error) {
    return (retries ?? new Retries()).retry(attempt, error, signal);
  }
}
