// Takes turns on each task's files, which a restore, a standby, a close and a cleanup all use.
import { existsSync } from 'node:fs';
import fs from 'node:fs/promises';
import path from 'node:path';
import { deleteStoreFiles } from '../state/local-store';
import type { StateDirectory } from '../state/state-directory';
import { messageOf, quote } from '../support/errors';
import type { Logger } from '../support/logger';
import { ignore } from '../support/waiting';
import type { Task } from './task';

export class TaskFiles {
  /** The last thing asked of each task's files. The next waits for it. */
  private readonly work = new Map<string, Promise<void>>();
  private readonly releasedAt = new Map<string, number>();
  private readonly createdAt = performance.now();

  constructor(
    private readonly directory: StateDirectory,
    private readonly logger: Logger,
  ) {}

  /** `work` must not reject. */
  enqueue(taskId: string, work: () => Promise<void>): void {
    this.work.set(taskId, (this.work.get(taskId) ?? Promise.resolve()).then(work));
  }

  close(task: Task): void {
    this.releasedAt.set(task.id, performance.now());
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
   * Deletes the named stores of tasks that have not been held for `delayMs`. Only stores that a
   * changelog can rebuild may be named: any other directory could be the only copy of its data.
   */
  async cleanUp(
    storeNames: readonly string[],
    delayMs: number,
    isHeld: (taskId: string) => boolean,
  ): Promise<void> {
    for (const taskId of await fs.readdir(this.directory.path)) {
      const idleMs = performance.now() - (this.releasedAt.get(taskId) ?? this.createdAt);
      if (!/^\d+_\d+$/.test(taskId) || isHeld(taskId) || idleMs < delayMs) continue;
      this.enqueue(taskId, () =>
        this.deleteStores(taskId, storeNames).catch((error: unknown) => {
          this.logger.warn(
            `The old files of task ${taskId} were not deleted: ${quote(messageOf(error))}`,
          );
        }),
      );
    }
  }

  private async deleteStores(taskId: string, storeNames: readonly string[]): Promise<void> {
    const taskPath = path.join(this.directory.path, taskId);
    // A clean-up that was queued before this one may have deleted it.
    if (!existsSync(taskPath)) return;
    for (const name of await fs.readdir(taskPath)) {
      if (storeNames.includes(name)) await deleteStoreFiles(path.join(taskPath, name));
    }
    await fs.rmdir(taskPath).catch(ignore);
  }
}
