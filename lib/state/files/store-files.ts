// Inspects, deletes and moves the files of a store that is closed.
import fs from 'node:fs/promises';
import path from 'node:path';
import { type StoreDatabaseRequest, openStoreDatabase } from '../../rocksdb/store-database';
import { removeWithRetries, renameWithRetries } from '../../support/files';
import { type Checkpoint, checkpointIn } from './checkpoint';

/** Returns undefined if nothing was ever written to the store. */
export async function readCheckpoint(
  request: StoreDatabaseRequest & { readonly directory: string },
): Promise<Checkpoint | undefined> {
  const database = await openStoreDatabase(request);
  try {
    return checkpointIn(database.db, request.directory);
  } finally {
    await database.close();
  }
}

/** The directory is renamed before it is deleted, so that a crash cannot leave half a store. */
export async function deleteStoreFiles(directory: string): Promise<void> {
  const doomed = `${directory}~deleted`;
  await removeWithRetries(doomed);
  await renameWithRetries(directory, doomed);
  await removeWithRetries(doomed);
}

/** Moves the files to the app's `set-aside` directory, and returns their new path. */
export async function setStoreFilesAside(directory: string): Promise<string> {
  const task = path.dirname(directory);
  const name = `${path.basename(task)}-${path.basename(directory).slice(0, 200)}-${Date.now()}`;
  const target = path.join(path.dirname(task), 'set-aside', name);
  await fs.mkdir(path.dirname(target), { recursive: true });
  await renameWithRetries(directory, target);
  return target;
}
