// The global tables, for a worker that does not follow them. It reads the first worker's databases.
import type { StreamThread } from '../runtime/group/stream-thread';
import { expectedTask } from '../runtime/task/task';
import { ignore } from '../support/waiting';
import type { Graph } from '../topology/graph';
import { prepareToRead } from './prepared-reads';
import { type TaskChanges, TaskMirror } from './task-reports';

export class BorrowedGlobals {
  private readonly mirror: TaskMirror;
  private applied = Promise.resolve();

  /** No task starts until the first worker has reported every table as loaded. */
  constructor(
    graph: Graph,
    private readonly thread: StreamThread,
    private readonly applicationId: string,
    /** Aborts when the app stops. */
    private readonly signal: AbortSignal,
  ) {
    // A lookup that finds damage fails the app, as it does on the thread that has the table.
    this.mirror = new TaskMirror(graph, ignore, true);
    const tables = graph.subtopologies.filter(({ global }) => global);
    thread.tasks.borrowGlobals(
      tables.map((subtopology) => expectedTask({ subtopology, partition: 0 }, 'following')),
    );
  }

  apply(changes: TaskChanges): void {
    const { mirror, thread, signal } = this;
    this.applied = this.applied
      .then(async () => {
        mirror.apply(changes);
        for (const { id } of changes.changed)
          await prepareToRead(mirror.tasks.get(id)!, this.applicationId, signal);
        thread.tasks.borrowGlobals([...mirror.tasks.values()]);
      })
      .catch((error: unknown) => {
        if (!signal.aborted) thread.raise(error);
      });
  }
}
