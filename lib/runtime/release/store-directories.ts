// The store directories of an instance that is not running yet.
import { existsSync } from 'node:fs';
import fs from 'node:fs/promises';
import path from 'node:path';
import type { Checkpoint } from '../../state/files/checkpoint';
import type { StateDirectory } from '../../state/files/state-directory';
import { readCheckpoint } from '../../state/files/store-files';
import { hasCode } from '../../support/errors';
import { renameWithRetries } from '../../support/files';
import { ignore } from '../../support/waiting';
import { type AppConfig, configForSetter } from '../config/options';
import type { Manifest } from './manifest';

interface StoreDirectory {
  readonly storedName: string;
  readonly subtopology: number;
  readonly partition: number;
  readonly path: string;
}

async function listStores(directory: StateDirectory): Promise<StoreDirectory[]> {
  const stores = [];
  for (const task of await fs.readdir(directory.path, { withFileTypes: true })) {
    if (!task.isDirectory() || !/^\d+_\d+$/.test(task.name)) continue;
    const [subtopology, partition] = task.name.split('_').map(Number) as [number, number];
    for (const entry of await fs.readdir(path.join(directory.path, task.name), {
      withFileTypes: true,
    })) {
      if (!entry.isDirectory() || entry.name.includes('~')) continue;
      const storedName = entry.name;
      stores.push({
        storedName,
        subtopology,
        partition,
        path: directory.storePath(task.name, storedName),
      });
    }
  }
  return stores;
}

export function hasTakenInput({ changelog, inputs = {} }: Checkpoint): boolean {
  return [changelog?.offset ?? 0, ...Object.values(inputs)].some((offset) => offset > 0);
}

/** By stored name, the checkpoint of one partition of each store. Damaged files are left out. */
export async function readCheckpoints(
  directory: StateDirectory,
  config: AppConfig,
): Promise<Map<string, Checkpoint>> {
  const checkpoints = new Map<string, Checkpoint>();
  for (const { storedName, path: place } of await listStores(directory)) {
    if (checkpoints.has(storedName) || !existsSync(path.join(place, 'CURRENT'))) continue;
    const checkpoint = await readCheckpoint({
      directory: place,
      storeName: storedName,
      setter: config.rocksdbConfigSetter,
      config: configForSetter(config),
    }).catch((error: unknown) => {
      if (!hasCode(error, 'CORRUPTION')) throw error;
      return undefined;
    });
    if (checkpoint && hasTakenInput(checkpoint)) checkpoints.set(storedName, checkpoint);
  }
  return checkpoints;
}

/**
 * Moves each store to the task that it belongs to now, if its sub-topology has another number. Each
 * move is one rename, so after a crash the next start makes the rest.
 */
export async function moveStoreDirectories(
  directory: StateDirectory,
  { stores }: Manifest,
): Promise<void> {
  for (const found of await listStores(directory)) {
    const store = stores.find(({ storedName }) => storedName === found.storedName);
    if (!store || store.isGlobal) continue;
    const target = directory.storePath(`${store.subtopology}_${found.partition}`, store.storedName);
    if (existsSync(target)) continue;
    await fs.mkdir(path.dirname(target), { recursive: true });
    await renameWithRetries(found.path, target);
    await fs.rmdir(path.dirname(found.path)).catch(ignore);
  }
}
