// The file that says which life of its app a state directory belongs to, and under which names that
// keeps its stores.
import fs from 'node:fs';
import path from 'node:path';
import { hasCode } from '../../support/errors';
import { isRecord } from '../../support/options';
import { parseVersioned } from './checkpoint';

export const ORIGIN_FILE = 'origin.json';
const ORIGIN_FORMAT = 1;

export interface DirectoryOrigin {
  /** A reset deletes the control topic, so the id changes with each. */
  readonly controlTopicId: string;
  /** By a store's name in the topology, for the stores whose directories have another. */
  readonly storedNames: Readonly<Record<string, string>>;
}

/** Returns undefined if the file is missing or damaged. */
export function readOriginFile(appDirectory: string): DirectoryOrigin | undefined {
  const file = path.join(appDirectory, ORIGIN_FILE);
  try {
    const { controlTopicId, storedNames } = parseVersioned(
      fs.readFileSync(file, 'utf8'),
      ORIGIN_FORMAT,
      file,
    );
    if (typeof controlTopicId !== 'string' || !isRecord(storedNames)) return undefined;
    return { controlTopicId, storedNames } as DirectoryOrigin;
  } catch (error) {
    if (hasCode(error, 'CORRUPTION') || (error as NodeJS.ErrnoException).code === 'ENOENT')
      return undefined;
    throw error;
  }
}

export async function writeOriginFile(
  appDirectory: string,
  origin: DirectoryOrigin,
): Promise<void> {
  const file = path.join(appDirectory, ORIGIN_FILE);
  const text = `${JSON.stringify({ format: ORIGIN_FORMAT, ...origin })}\n`;
  await fs.promises.writeFile(`${file}.new`, text, { flush: true });
  await fs.promises.rename(`${file}.new`, file);
}
