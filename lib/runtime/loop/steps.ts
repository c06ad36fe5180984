// The commit is written once, as a generator that yields where it would await. An app awaits each
// step; the test driver, whose steps are all done when they are yielded, runs straight through.
import { setImmediate as nextTurn } from 'node:timers/promises';
import { ignore } from '../../support/waiting';

/** The event loop gets a turn after this many jobs that needed no waiting. */
const JOBS_PER_TURN = 16;

/** A step that yields undefined waits for nothing, but lets the event loop run. */
export type Steps<T = void> = Generator<unknown, T, unknown>;

export function* waitFor<T>(step: T | Promise<T>): Steps<T> {
  return (yield step) as T;
}

/**
 * Runs up to `limit` jobs at a time. A job that returns undefined has already ended. After a failure
 * no more are started, and the first error is thrown once the running ones have ended.
 */
export function* sideBySide(jobs: Iterable<() => Promise<void> | undefined>, limit: number): Steps {
  const running = new Set<Promise<void>>();
  const errors: unknown[] = [];
  const fail = (error: unknown): void => void errors.push(error);
  let endedAtOnce = 0;
  for (const job of jobs) {
    if (running.size >= limit) yield Promise.race(running);
    if (errors.length > 0) break;
    let pending;
    try {
      pending = job();
    } catch (error) {
      fail(error);
    }
    if (pending) {
      const ended: Promise<void> = pending.catch(fail).then(() => void running.delete(ended));
      running.add(ended);
    } else if (++endedAtOnce % JOBS_PER_TURN === 0) {
      yield;
    }
  }
  if (running.size > 0) yield Promise.all(running);
  if (errors.length > 0) throw errors[0];
}

/** Takes `steps` while `check` is under way. The check's failure comes before that of the steps. */
export function* beside(check: Promise<void> | undefined, steps: Steps): Steps {
  check?.catch(ignore);
  try {
    yield* steps;
  } finally {
    if (check) yield check;
  }
}

export async function runSteps(steps: Steps): Promise<void> {
  for (let step = steps.next(); !step.done;) {
    step = await Promise.resolve(step.value ?? nextTurn()).then(
      (result) => steps.next(result),
      (error: unknown) => steps.throw(error),
    );
  }
}

export function runStepsSync(steps: Steps): void {
  for (let step = steps.next(); !step.done;) step = steps.next(step.value);
}
