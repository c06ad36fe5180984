// The commit is written once, as a generator that yields where it would await. An app awaits each
// step; the test driver, whose steps are all done when they are yielded, runs straight through.
import { setImmediate as nextTurn } from 'node:timers/promises';

/** A step that yields undefined waits for nothing, but lets the event loop run. */
export type Steps<T = void> = Generator<unknown, T, unknown>;

export function* waitFor<T>(step: T | Promise<T>): Steps<T> {
  return (yield step) as T;
}

export async function runSteps(steps: Steps): Promise<void> {
  for (let step = steps.next(); !step.done;)
    step = steps.next(await Promise.resolve(step.value ?? nextTurn()));
}

export function runStepsSync(steps: Steps): void {
  for (let step = steps.next(); !step.done;) step = steps.next(step.value);
}
