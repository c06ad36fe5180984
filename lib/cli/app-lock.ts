import { StateDirectory } from '../state/files/state-directory';
import { hasCode, quote } from '../support/errors';
import { Exit, Refusal } from './exit';

/** Runs `work` with the apps' directories locked. Refuses if one of the apps is running there. */
export async function whileStopped<T>(
  stateDir: string,
  apps: readonly string[],
  work: () => Promise<T>,
): Promise<T> {
  const held: StateDirectory[] = [];
  try {
    for (const app of apps) held.push(lock(stateDir, app));
    return await work();
  } finally {
    for (const directory of held) directory.release();
  }
}

function lock(stateDir: string, app: string): StateDirectory {
  try {
    return new StateDirectory(stateDir, app);
  } catch (error) {
    if (!hasCode(error, 'STATE_LOCKED')) throw error;
    const message = `The app ${quote(app)} is running: its directory is locked. Stop it first.`;
    throw new Refusal(Exit.running, message);
  }
}
