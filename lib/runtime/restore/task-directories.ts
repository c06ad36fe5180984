// The tasks' directories in an instance. One thread at a time has each, and old ones are deleted.
import { readdirSync } from 'node:fs';
import fs from 'node:fs/promises';
import path from 'node:path';
import type { StatePaths } from '../../state/files/state-directory';
import {
  deleteStoreFiles,
  readCheckpoint,
  setStoreFilesAside,
} from '../../state/files/store-files';
import { type StoreSpec, storedNameOf } from '../../state/partition/store-spec';
import { hasCode, messageOf, quote } from '../../support/errors';
import { deferred, ignore } from '../../support/waiting';
import { type AppConfig, configForSetter } from '../config/options';
import { wasUnlogged } from '../task/unlogged-stores';
import { changelogName } from '../topics/topic-names';

export class TaskDirectories {
  /** By task: what grants the lock to each who waits for it. A task that is not locked is absent. */
  private readonly waiting = new Map<string, (() => void)[]>();
  private readonly cleanUps = new Set<Promise<void>>();
  private readonly releasedAt = new Map<string, number>();
  private readonly createdAt: number;

  constructor(
    private readonly directory: StatePaths,
    private readonly config: AppConfig,
  ) {
    this.createdAt = config.clock.monotonicMs();
  }

  lock(taskId: string): Promise<void> {
    const { promise, resolve } = deferred();
    const waiting = this.waiting.get(taskId);
    if (waiting) {
      waiting.push(resolve);
    } else {
      this.waiting.set(taskId, []);
      resolve();
    }
    return promise;
  }

  unlock(taskId: string): void {
    this.releasedAt.set(taskId, this.config.clock.monotonicMs());
    const grant = this.waiting.get(taskId)?.shift();
    if (grant) grant();
    else this.waiting.delete(taskId);
  }

  /** The ids of the tasks that have a directory. */
  list(): string[] {
    return readdirSync(this.directory.path)
      .filter((name) => /^\d+_\d+$/.test(name))
      .sort();
  }

  /** Resolves once no clean-up is under way. */
  async idle(): Promise<void> {
    await Promise.all(this.cleanUps);
  }

  /**
   * Removes the given stores of tasks that have not been held for `stateCleanupDelayMs`. Each must
   * have a changelog: the directory of any other store could be the only copy of its data.
   */
  cleanUp(stores: readonly StoreSpec[], isHeld: (taskId: string) => boolean): void {
    const { clock, logger, stateCleanupDelayMs } = this.config;
    for (const taskId of this.list()) {
      const idleMs = clock.monotonicMs() - (this.releasedAt.get(taskId) ?? this.createdAt);
      if (isHeld(taskId) || this.waiting.has(taskId) || idleMs < stateCleanupDelayMs) continue;
      const cleanUp = this.lock(taskId)
        .then(() => this.removeStores(taskId, stores))
        .catch((error: unknown) => {
          logger.warn(
            `The old files of task ${taskId} were not deleted: ${quote(messageOf(error))}`,
          );
        })
        .finally(() => {
          this.unlock(taskId);
          this.cleanUps.delete(cleanUp);
        });
      this.cleanUps.add(cleanUp);
    }
  }

  private async removeStores(taskId: string, stores: readonly StoreSpec[]): Promise<void> {
    const taskPath = path.join(this.directory.path, taskId);
    for (const name of await fs.readdir(taskPath)) {
      const store = stores.find((spec) => storedNameOf(spec) === name);
      if (!store) continue;
      const directory = path.join(taskPath, name);
      const reason = await reasonToKeep(directory, store, this.config);
      if (reason === undefined) {
        await deleteStoreFiles(directory);
        continue;
      }
      const target = await setStoreFilesAside(directory);
      this.config.logger.warn(
        `The old files of store ${quote(name)} of task ${taskId} may be the only copy of their ` +
          `rows, because ${reason}. They are now in ${quote(target)}.`,
      );
    }
    await fs.rmdir(taskPath).catch(ignore);
  }
}

/** Says why the store's current changelog may lack the rows in these files, or returns undefined. */
async function reasonToKeep(
  directory: string,
  store: StoreSpec,
  config: AppConfig,
): Promise<string | undefined> {
  const setter = config.rocksdbConfigSetter;
  let checkpoint;
  try {
    checkpoint = await readCheckpoint({
      directory,
      storeName: store.name,
      setter,
      config: configForSetter(config),
    });
  } catch (error) {
    if (!hasCode(error, 'CORRUPTION')) throw error;
    return 'they are too damaged to show whether they have a changelog';
  }
  if (!checkpoint) return undefined;
  if (wasUnlogged(checkpoint)) return 'they were written with logging off';
  const isSameTopic = checkpoint.changelog?.topic === changelogName(config.applicationId, store);
  return isSameTopic ? undefined : 'they were written with another changelog';
}
