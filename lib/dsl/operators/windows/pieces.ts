// Work that is usually small and sometimes huge: a first piece runs at once, so that results keep
// Java's order, and the rest between commits.
import type { RecordCursor } from '../../../log/batch';
import type { TaskServices } from '../../../topology/task-services';

export const ROWS_PER_PIECE = 256;

export class Pieces {
  private isQueued = false;

  /** `step` does one piece and returns whether more remains. */
  constructor(
    private readonly task: TaskServices,
    private readonly step: (record: RecordCursor) => boolean,
  ) {}

  /** Does nothing while steps are queued, since those will find the new work. */
  run(record: RecordCursor): void {
    if (!this.isQueued && this.step(record)) this.queue(record);
  }

  queue(record: RecordCursor): void {
    this.isQueued = true;
    this.task.resume(record, (copy) => {
      this.isQueued = false;
      return (this.isQueued = this.step(copy));
    });
  }
}
