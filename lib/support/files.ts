// File operations that retry while another program holds a file open, as happens on Windows.
import fs from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';

const IN_USE = new Set(['EPERM', 'EBUSY']);
/** Node's own retries for `fs.rm`, which pause for longer each time: 2.1 seconds in all. */
const RETRIES = { maxRetries: 6, retryDelay: 100 };

/** Waits out a virus scanner or an indexer, whose open files stop a rename on Windows. */
export async function renameWithRetries(from: string, to: string): Promise<void> {
  for (let retry = 1; ; retry++) {
    try {
      await fs.rename(from, to);
      return;
    } catch (error) {
      const { code = '' } = error as NodeJS.ErrnoException;
      if (!IN_USE.has(code) || retry > RETRIES.maxRetries) throw error;
      await sleep(retry * RETRIES.retryDelay);
    }
  }
}

/** Removes a directory, if there is one, with the same retries. */
export function removeWithRetries(directory: string): Promise<void> {
  return fs.rm(directory, { recursive: true, force: true, ...RETRIES });
}
