// Takes turns on each task's files, which a restore, a standby, a close and a cleanup all use.
import { existsSync } from 'node:fs';
import fs from 'node:fs/promises';
import path from 'node:path';
import type { StateDirectory } from '../../state/files/state-directory';
import {
  deleteStoreFiles,
  readCheckpoint,
  setStoreFilesAside,
} from '../../state/files/store-files';
import type { StoreSpec } from '../../state/partition/store-spec';
import type { Clock } from '../../support/clock';
import { hasCode, messageOf, quote } from '../../support/errors';
import type { Logger } from '../../support/logger';
import { ignore } from '../../support/waiting';
import { type AppConfig, configForSetter } from '../config/options';
import type { Task } from '../task/task';
import { changelogName } from '../topics/topic-names';

export class TaskFiles {
  /** The last thing asked of each task's files. The next waits for it. */
  private readonly work = new Map<string, Promise<void>>();
  private readonly releasedAt = new Map<string, number>();
  private readonly createdAt: number;

  constructor(
    private readonly directory: StateDirectory,
    private readonly logger: Logger,
    private readonly clock: Clock,
  ) {
    this.createdAt = clock.monotonicMs();
  }

  /** `work` must not reject. */
  enqueue(taskId: string, work: () => Promise<void>): void {
    this.work.set(taskId, (this.work.get(taskId) ?? Promise.resolve()).then(work));
  }

  close(task: Task): void {
    this.releasedAt.set(task.id, this.clock.monotonicMs());
    this.enqueue(task.id, () =>
      // Nothing committed is lost: what a failed last flush leaves out is in the changelog or the WAL.
      task.closeStores().catch((error: unknown) => {
        this.logger.warn(
          `A store of task ${task.id} did not close cleanly: ${quote(messageOf(error))}`,
        );
      }),
    );
  }

  /** Resolves once all that was asked so far is done. */
  async idle(): Promise<void> {
    await Promise.all(this.work.values());
  }

  /**
   * Removes the given stores of tasks that have not been held for `stateCleanupDelayMs`. Each must
   * have a changelog: the directory of any other store could be the only copy of its data.
   */
  async cleanUp(
    stores: readonly StoreSpec[],
    config: AppConfig,
    isHeld: (taskId: string) => boolean,
  ): Promise<void> {
    for (const taskId of await fs.readdir(this.directory.path)) {
      const idleMs = this.clock.monotonicMs() - (this.releasedAt.get(taskId) ?? this.createdAt);
      if (!/^\d+_\d+$/.test(taskId) || isHeld(taskId)) continue;
      if (idleMs < config.stateCleanupDelayMs) continue;
      this.enqueue(taskId, () =>
        this.removeStores(taskId, stores, config).catch((error: unknown) => {
          this.logger.warn(
            `The old files of task ${taskId} were not deleted: ${quote(messageOf(error))}`,
          );
        }),
      );
    }
  }

  private async removeStores(
    taskId: string,
    stores: readonly StoreSpec[],
    config: AppConfig,
  ): Promise<void> {
    const taskPath = path.join(this.directory.path, taskId);
    // A clean-up that was queued before this one may have deleted it.
    if (!existsSync(taskPath)) return;
    for (const name of await fs.readdir(taskPath)) {
      const store = stores.find((spec) => spec.name === name);
      if (!store) continue;
      const directory = path.join(taskPath, name);
      const reason = await reasonToKeep(directory, store, config);
      if (reason === undefined) {
        await deleteStoreFiles(directory);
        continue;
      }
      const target = await setStoreFilesAside(directory);
      this.logger.warn(
        `The old files of store ${quote(name)} of task ${taskId} may be the only copy of their ` +
          `rows, because ${reason}. They are now in ${quote(target)}.`,
      );
    }
    await fs.rmdir(taskPath).catch(ignore);
  }
}

/** Why the changelog that a store has today may lack the rows in these files, if it may. */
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
  if (!checkpoint.changelog) return 'they were written with logging off';
  const isSameTopic = checkpoint.changelog.topic === changelogName(config.applicationId, store);
  return isSameTopic ? undefined : 'they were written with another changelog';
}
