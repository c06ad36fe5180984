import { types } from 'node:util';
import { StreambedError } from '../support/errors';

export function isThenable(value: unknown): boolean {
  return (
    typeof value === 'object' && typeof (value as { then?: unknown } | null)?.then === 'function'
  );
}

/**
 * Returns what users' code returned, unless it is a promise. `culprit` starts the message, and
 * `list` is the list that `result` came in.
 */
export function refusePromise<T>(result: T, culprit: string, list?: unknown): T {
  if (isThenable(result)) failAsync(culprit, result, list);
  return result;
}

export function failAsync(culprit: string, ...abandoned: unknown[]): never {
  ignoreRejections(abandoned, 3);
  throw new StreambedError(
    'ASYNC_CALLBACK',
    `${culprit} returned a promise, but processing is synchronous and nothing waits for it. ` +
      'Return the result itself, or move the waiting into mapValuesAsync() or foreachAsync()',
  );
}

/**
 * Nobody else holds these promises, so a rejection would end the process. Other thenables are left
 * alone, because subscribing can start their work.
 */
function ignoreRejections(item: unknown, depth: number): void {
  if (types.isPromise(item)) item.catch(() => undefined);
  else if (depth > 0 && (Array.isArray(item) || types.isSet(item) || types.isMap(item))) {
    for (const part of item) ignoreRejections(part, depth - 1);
  }
}
