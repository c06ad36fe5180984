// Resumable work is usually small and sometimes huge, such as emitting all the windows that one
// record closes. Its first step runs at once, so that results keep Java's order. The task runs the
// other steps before its next input record, which keeps memory and transactions bounded.
import type { RecordCursor } from '../../log/batch';
import type { TaskServices } from '../../topology/task-services';

/** The most results that one step of a join should emit. */
export const JOIN_STEP_SIZE = 500;
/** The same for final windows and for `suppress`. */
export const WINDOW_STEP_SIZE = 256;

export class Resumable<Job = void> {
  /** How many jobs have steps waiting in the task's queue. */
  private queued = 0;

  /**
   * `step` does a bounded part of the work and returns whether more may remain. Commits fall
   * between steps unless `holdsCommits` is set, so its progress must be in committed state.
   */
  constructor(
    private readonly task: TaskServices,
    private readonly step: (record: RecordCursor, job: Job) => boolean,
    private readonly options?: { readonly holdsCommits: boolean },
  ) {}

  /** For steps that look for their own work. If some are queued, they will find the new work. */
  readonly run = (record: RecordCursor, job: Job): void => {
    if (this.queued === 0) this.runInOrder(record, job);
  };

  /** Starts a job, or queues it behind the unfinished ones. */
  runInOrder(record: RecordCursor, job: Job): void {
    if (this.queued > 0 || this.step(record, job)) this.queue(record, job);
  }

  /** Leaves even the first step to the task. An `onInit` hook needs this, as it may not forward. */
  queue(record: RecordCursor, job: Job): void {
    const resumed = (copy: RecordCursor): boolean => {
      // The task drops a step that throws, so it counts as finished until it has returned.
      this.queued--;
      const hasMore = this.step(copy, job);
      if (hasMore) this.queued++;
      return hasMore;
    };
    this.queued++;
    this.task.resume(record, resumed, this.options);
  }
}
