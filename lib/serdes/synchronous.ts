// Refuses promises from users' callbacks and serdes, which must be synchronous.
import { types } from 'node:util';
import { StreambedError } from '../support/errors';

export function isThenable(value: unknown): boolean {
  return (
    typeof value === 'object' && typeof (value as { then?: unknown } | null)?.then === 'function'
  );
}

/**
 * Returns `result` unless it is a promise. `subject` starts the error's message. `list` is the list
 * that `result` came in, whose other promises are abandoned too.
 */
export function refusePromise<T>(result: T, subject: string, list?: unknown): T {
  if (isThenable(result)) failAsync(subject, result, list);
  return result;
}

export function failAsync(subject: string, ...abandoned: unknown[]): never {
  ignoreRejections(abandoned, 3);
  throw new StreambedError(
    'ASYNC_CALLBACK',
    `${subject} returned a promise, but processing is synchronous and nothing waits for it. ` +
      'Return the result itself, or move the waiting into mapValuesAsync() or foreachAsync()',
  );
}

/**
 * Nobody else holds these promises, so a rejection would be unhandled and end the process. Other
 * thenables are left alone, because calling `then` can start their work.
 */
function ignoreRejections(item: unknown, depth: number): void {
  if (types.isPromise(item)) item.catch(() => undefined);
  else if (depth > 0 && (Array.isArray(item) || types.isSet(item) || types.isMap(item))) {
    for (const part of item) ignoreRejections(part, depth - 1);
  }
}
