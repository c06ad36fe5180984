import { StreambedError, hasCode, quote } from '../../support/errors';

/**
 * Takes what reading a buffer's next row threw. A row whose key is unknown cannot be deleted, and
 * would hold up all that follow, so no error handler may skip it.
 */
export function stopAtUnreadableRow(cause: unknown, owner: string): never {
  if (!hasCode(cause, 'DESERIALIZATION_FAILED')) throw cause;
  const message = `${quote(owner)} cannot empty its buffer. ${cause.message}`;
  throw new StreambedError('INVALID_STATE', message, { cause });
}
