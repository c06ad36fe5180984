// Serializes a thread's work on each task's files, which restores, followers and closes all use.
import { messageOf, quote } from '../../support/errors';
import type { Task } from '../task/task';
import type { AppEnvironment } from './context';

export class TaskFiles {
  /** The last work that was queued for each task. The next waits for it. */
  private readonly work = new Map<string, Promise<void>>();

  constructor(private readonly environment: Pick<AppEnvironment, 'config' | 'instance'>) {}

  /** Makes all further work wait until no other thread has the task's files. `close` must follow. */
  open(task: Task): void {
    this.enqueue(task.id, () => this.environment.instance.lockFiles(task.id));
  }

  /** `work` must not reject. */
  enqueue(taskId: string, work: () => Promise<void>): void {
    this.work.set(taskId, (this.work.get(taskId) ?? Promise.resolve()).then(work));
  }

  close(task: Task): void {
    const { config, instance } = this.environment;
    this.enqueue(task.id, async () => {
      // Nothing committed is lost: what a failed last flush leaves out is in the changelog or the WAL.
      await task.stores.closeAll().catch((error: unknown) => {
        config.logger.warn(
          `A store of task ${task.id} did not close cleanly: ${quote(messageOf(error))}`,
        );
      });
      instance.unlockFiles(task.id);
    });
  }

  /** Resolves once all work that was queued so far is done. */
  async idle(): Promise<void> {
    await Promise.all(this.work.values());
  }
}
