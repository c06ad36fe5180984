// Exit codes, and the errors that carry them. Scripts depend on the numbers: see docs/cli.md.
import { StreambedError, quote } from '../support/errors';
import { nearest } from '../support/options';

export const Exit = {
  ok: 0,
  failed: 1,
  usage: 2,
  notFound: 3,
  running: 4,
  damaged: 5,
  undecided: 6,
  incompatible: 7,
  closedPipe: 141,
} as const;

export type ExitCode = (typeof Exit)[keyof typeof Exit];

export class Refusal extends Error {
  constructor(
    readonly status: ExitCode,
    message: string,
  ) {
    super(message);
  }
}

export function refuseUsage(message: string): never {
  throw new Refusal(Exit.usage, message);
}

export function suggestion(name: string, known: readonly string[]): string {
  return known.length > 0 ? ` Did you mean ${quote(nearest(name, known))}?` : '';
}

export function refuseUnknown(kind: string, name: string, known: readonly string[]): never {
  const message = `There is no ${kind} ${quote(name)}.${suggestion(name, known)}`;
  throw new Refusal(Exit.notFound, message);
}

export function statusOf(error: unknown): ExitCode {
  if (error instanceof Refusal) return error.status;
  const code = error instanceof StreambedError ? error.code : undefined;
  if (code === 'STATE_LOCKED') return Exit.running;
  if (code === 'CORRUPTION') return Exit.damaged;
  return code === 'INVALID_OPTION' || code === 'SERIALIZATION_FAILED' ? Exit.usage : Exit.failed;
}
