// Reads an app's control topic, and checks that the app is stopped.
import type { LogAdmin } from '../log/admin';
import { ControlReader } from '../runtime/topics/control-topic';
import { systemClock } from '../support/clock';
import { quote } from '../support/errors';
import { Exit, Refusal } from './exit';
import { counted } from './units';

/** It has no records if the topic does not exist. It closes with the log. */
export async function readControl(
  log: LogAdmin,
  app: string,
  timeoutMs: number,
): Promise<ControlReader> {
  const control = new ControlReader(log, app);
  const message = `${quote(control.name)} was not read to its end within --timeout.`;
  await systemClock.within(timeoutMs, control.catchUp(), message);
  return control;
}

export async function requireNoMembers(log: LogAdmin, app: string): Promise<void> {
  const members = await log.countMembers();
  if (members === 0) return;
  throw new Refusal(
    Exit.running,
    `The app ${quote(app)} is running: its group has ${counted(members, 'member')}. Stop ` +
      'every instance first. One that crashed stays a member for its session.timeout.ms.',
  );
}
