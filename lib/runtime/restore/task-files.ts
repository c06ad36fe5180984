// Serializes the work on each task's files, which restores, followers, closes and cleanups all use.
import { existsSync, readdirSync } from 'node:fs';
import fs from 'node:fs/promises';
import path from 'node:path';
import type { StateDirectory } from '../../state/files/state-directory';
import {
  deleteStoreFiles,
  readCheckpoint,
  setStoreFilesAside,
} from '../../state/files/store-files';
import { type StoreSpec, storedNameOf } from '../../state/partition/store-spec';
import { hasCode, messageOf, quote } from '../../support/errors';
import { ignore } from '../../support/waiting';
import { type AppConfig, configForSetter } from '../config/options';
import type { Task } from '../task/task';
import { wasUnlogged } from '../task/unlogged-stores';
import { changelogName } from '../topics/topic-names';

export class TaskFiles {
  /** The last work that was queued for each task. The next waits for it. */
  private readonly work = new Map<string, Promise<void>>();
  private readonly releasedAt = new Map<string, number>();
  private readonly createdAt: number;

  constructor(
    private readonly directory: StateDirectory,
    private readonly config: AppConfig,
  ) {
    this.createdAt = config.clock.monotonicMs();
  }

  /** `work` must not reject. */
  enqueue(taskId: string, work: () => Promise<void>): void {
    this.work.set(taskId, (this.work.get(taskId) ?? Promise.resolve()).then(work));
  }

  close(task: Task): void {
    this.releasedAt.set(task.id, this.config.clock.monotonicMs());
    this.enqueue(task.id, () =>
      // Nothing committed is lost: what a failed last flush leaves out is in the changelog or the WAL.
      task.stores.closeAll().catch((error: unknown) => {
        this.config.logger.warn(
          `A store of task ${task.id} did not close cleanly: ${quote(messageOf(error))}`,
        );
      }),
    );
  }

  /** The ids of the tasks that have a directory. */
  list(): string[] {
    return readdirSync(this.directory.path)
      .filter((name) => /^\d+_\d+$/.test(name))
      .sort();
  }

  /** Resolves once all work that was queued so far is done. */
  async idle(): Promise<void> {
    await Promise.all(this.work.values());
  }

  /**
   * Removes the given stores of tasks that have not been held for `stateCleanupDelayMs`. Each must
   * have a changelog: the directory of any other store could be the only copy of its data.
   */
  cleanUp(stores: readonly StoreSpec[], isHeld: (taskId: string) => boolean): void {
    for (const taskId of this.list()) {
      const idleMs =
        this.config.clock.monotonicMs() - (this.releasedAt.get(taskId) ?? this.createdAt);
      if (isHeld(taskId) || idleMs < this.config.stateCleanupDelayMs) continue;
      this.enqueue(taskId, () =>
        this.removeStores(taskId, stores).catch((error: unknown) => {
          this.config.logger.warn(
            `The old files of task ${taskId} were not deleted: ${quote(messageOf(error))}`,
          );
        }),
      );
    }
  }

  private async removeStores(taskId: string, stores: readonly StoreSpec[]): Promise<void> {
    const taskPath = path.join(this.directory.path, taskId);
    // A clean-up that was queued before this one may have deleted it.
    if (!existsSync(taskPath)) return;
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
