// Checks what users' callbacks return. `culprit` names the callback in messages.
import { kindOf } from '../../serdes/codec';
import { failAsync, isThenable, refusePromise } from '../../serdes/synchronous';
import { StreambedError } from '../../support/errors';

export function culpritOf(operator: string, role = 'callback'): string {
  return `The ${role} of ${operator}()`;
}

/** Checks a key or a value, and turns undefined into null. `list` is the list that it came in. */
export function itemFrom(result: unknown, culprit: string, list?: unknown): unknown {
  return refusePromise(result, culprit, list) ?? null;
}

export function pairFrom(result: unknown, culprit: string, list?: unknown): readonly unknown[] {
  if (!Array.isArray(result) || result.length !== 2) {
    refusePromise(result, culprit, list);
    refuseResult(
      culprit,
      'a [key, value] pair',
      Array.isArray(result) ? `an array of ${result.length}` : kindOf(result),
    );
  }
  if (isThenable(result[0]) || isThenable(result[1])) failAsync(culprit, result, list);
  return result as unknown[];
}

/** Refuses a string, though it is iterable: it almost always means a missing split or mapValues. */
export function listFrom(result: unknown, culprit: string): Iterable<unknown> {
  if (Array.isArray(result)) return result as unknown[];
  if (typeof refusePromise(result, culprit) === 'object' && result !== null) {
    if (Symbol.iterator in (result as object)) return result as Iterable<unknown>;
    if (Symbol.asyncIterator in (result as object)) failAsync(culprit);
  }
  refuseResult(culprit, 'an array or another iterable object ([] for no records)', kindOf(result));
}

function refuseResult(culprit: string, expected: string, actual: string): never {
  throw new StreambedError(
    'PROCESSING_FAILED',
    `${culprit} must give ${expected}, but gave ${actual}`,
  );
}
