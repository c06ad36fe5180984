// Waiting for serdes' `prepare`, outside the synchronous calls that need it.
import { codecFor } from './codec';
import { type Fetch, type SerdeUse, Unprepared, usesBoundBy } from './preparing-codec';
import type { Serde } from './serde';

const MAX_REMEMBERED = 256;

/** A topic or a store that is written with these serdes. */
export interface Destination {
  readonly topic: string;
  readonly key: Serde<unknown>;
  readonly value: Serde<unknown>;
  readonly isStore?: boolean;
}

export function usesOf({ topic, key, value }: Destination): SerdeUse[] {
  return usesBoundBy(() => [codecFor(key, topic, true), codecFor(value, topic, false)]);
}

/** Makes the serdes ready to write. Returns undefined if they are so at once. */
export function prepareToWrite(
  destinations: readonly Destination[],
  signal: AbortSignal,
): Promise<void> | undefined {
  const ofStores = destinations.filter(({ isStore }) => isStore).flatMap(usesOf);
  return prepareUses(destinations.flatMap(usesOf), ofStores, signal);
}

/** Those `ofStores` prepare every time, since another instance may have written rows meanwhile. */
export function prepareUses(
  uses: readonly SerdeUse[],
  ofStores: readonly SerdeUse[],
  signal: AbortSignal,
): Promise<void> | undefined {
  const fetches: Fetch[] = [];
  const cancel = (error: unknown): never => {
    for (const fetch of fetches) fetch.cancel();
    throw error;
  };
  try {
    for (const use of new Set(uses)) {
      const isStore = ofStores.includes(use);
      const fetch = isStore || !use.writable ? use.prepare(null, { isStore }) : undefined;
      if (fetch) fetches.push(fetch);
    }
  } catch (error) {
    cancel(error);
  }
  if (fetches.length === 0) return undefined;
  return Promise.all(fetches.map((fetch) => fetch.wait(signal))).then(() => undefined, cancel);
}

/** Tells a serde that has more to fetch from one that fails on bytes that it has prepared for. */
export class Retries {
  private readonly served: Unprepared[] = [];

  /** Waits for what `error` lacks. If waiting cannot help, it throws at once the error to report. */
  waitFor(error: unknown, signal: AbortSignal): Promise<void> {
    const lack = Unprepared.in(error);
    if (!lack) throw error;
    for (const earlier of this.served) {
      const failure = lack.failureAfter(earlier);
      if (!failure) continue;
      lack.fetch.cancel();
      throw failure;
    }
    return lack.fetch.wait(signal).then(() => {
      if (this.served.push(lack) > MAX_REMEMBERED) this.served.shift();
    });
  }
}

/** Repeats `attempt`, which must change nothing when it throws, until its serdes have all they need. */
export function whenPrepared<T>(
  attempt: () => T,
  signal: AbortSignal,
  retries?: Retries,
): T | Promise<T> {
  try {
    return attempt();
  } catch (error) {
    return retryPrepared(attempt, signal, error, retries);
  }
}

/** Goes on as `whenPrepared` does, after a first attempt that threw `error`. */
export function retryPrepared<T>(
  attempt: () => T,
  signal: AbortSignal,
  error: unknown,
  retries = new Retries(),
): Promise<T> {
  return retries.waitFor(error, signal).then(() => whenPrepared(attempt, signal, retries));
}
