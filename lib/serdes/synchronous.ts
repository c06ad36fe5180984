import { types } from 'node:util';
import { StreambedError } from '../support/errors';

/** Returns what users' code returned, unless it is a promise. `culprit` starts the message. */
export function refusePromise<T>(result: T, culprit: string): T {
  if (
    typeof result === 'object' &&
    typeof (result as { then?: unknown } | null)?.then === 'function'
  ) {
    failAsync(result, culprit);
  }
  return result;
}

function failAsync(thenable: unknown, culprit: string): never {
  // Nobody else holds the promise, so its rejection would end the process. Other thenables are left
  // alone, because subscribing can start their work.
  if (types.isPromise(thenable)) thenable.catch(() => undefined);
  throw new StreambedError(
    'ASYNC_CALLBACK',
    `${culprit} returned a promise, but processing is synchronous and nothing waits for it. ` +
      'Remove async and await, and return the result itself',
  );
}
