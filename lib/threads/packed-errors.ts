// Carries errors between threads. `postMessage` alone would lose their classes and their fields, such
// as the code and the record's location.
import { types } from 'node:util';
import { CommitTimeout, DeliveryError } from '../log/log';
import { StreambedError, messageOf } from '../support/errors';

/** A subclass precedes its base. */
const CLASSES = [
  CommitTimeout,
  DeliveryError,
  StreambedError,
  RangeError,
  ReferenceError,
  SyntaxError,
  TypeError,
  Error,
];
const MOST_CAUSES = 16;

export type PackedError =
  /** Anything can be thrown. */
  | { readonly value: unknown }
  | {
      readonly classIndex: number;
      readonly name: string;
      readonly message: string;
      readonly stack: string | undefined;
      readonly fields: Readonly<Record<string, unknown>>;
      readonly cause: PackedError | undefined;
    };

function canClone(value: unknown): boolean {
  try {
    structuredClone(value);
    return true;
  } catch {
    return false;
  }
}

/** A field that cannot be cloned, such as a function, is left out. */
export function packError(error: unknown, depth = 0): PackedError {
  if (!(error instanceof Error || types.isNativeError(error)))
    return { value: canClone(error) ? error : messageOf(error) };
  const fields = Object.entries(Object.getOwnPropertyDescriptors(error))
    .filter(
      ([name, it]) => it.enumerable && name !== 'cause' && 'value' in it && canClone(it.value),
    )
    .map(([name, { value }]): [string, unknown] => [name, value]);
  const hasCause = 'cause' in error && depth < MOST_CAUSES;
  return {
    classIndex: CLASSES.findIndex((each) => error instanceof each),
    name: error.name,
    message: messageOf(error),
    stack: error.stack,
    fields: Object.fromEntries(fields),
    cause: hasCause ? packError(error.cause, depth + 1) : undefined,
  };
}

export function unpackError(packed: PackedError): unknown {
  if ('value' in packed) return packed.value;
  const { classIndex, name, message, stack, fields, cause } = packed;
  const error = new Error(message, cause && { cause: unpackError(cause) });
  Object.setPrototypeOf(error, (CLASSES[classIndex] ?? Error).prototype);
  Object.defineProperty(error, 'name', { value: name, writable: true, configurable: true });
  return Object.assign(error, fields, { stack });
}
