import path from 'node:path';
import { StreambedError, messageOf, quote } from '../support/errors';

export function toAbsolutePath(given: unknown, what: string): string {
  if (typeof given !== 'string' || given === '' || given.includes('\0')) {
    throw new StreambedError('INVALID_ARGUMENT', `${what} must be a path`);
  }
  return path.resolve(given);
}

/** Restates a failure of the addon or of node:fs as "Cannot <verb> <file>", with a code of ours. */
export function failureAt(verb: string, file: string, cause: unknown): StreambedError {
  const isFull = ['ENOSPC', 'EDQUOT'].includes((cause as { code?: string }).code ?? '');
  const code = cause instanceof StreambedError ? cause.code : isFull ? 'DISK_FULL' : 'IO_ERROR';
  // The cause may repeat the path, control characters and all.
  const reason = quote(messageOf(cause)).slice(1, -1).replaceAll('\\"', '"');
  return new StreambedError(code, `Cannot ${verb} ${quote(file)}. ${reason}`, { cause });
}
