// A table forwards each change to its children in turn, while its store already has the new row. A
// join that two of those children feed needs the row from before the change, which is kept here.
import type { Handler, TaskContext } from '../../topology/graph';

interface Change {
  readonly table: object;
  readonly key: unknown;
  readonly oldValue: unknown;
}

/** The changes that a task's tables are forwarding right now. Such a change is called open. */
export class OpenChanges {
  private static readonly ofTasks = new WeakMap<TaskContext, OpenChanges>();
  private readonly stack: Change[] = [];

  static of(task: TaskContext): OpenChanges {
    const changes = this.ofTasks.get(task) ?? new OpenChanges();
    this.ofTasks.set(task, changes);
    return changes;
  }

  /** The change that has caused all the others, if any is open. */
  get outermost(): Change | undefined {
    return this.stack[0];
  }

  /** Returns a handler that keeps each change of the table open until `forward` returns. */
  watch(table: object, forward: Handler): Handler {
    return (key, value, record, oldValue = null) => {
      this.stack.push({ table, key, oldValue });
      try {
        forward(key, value, record, oldValue);
      } finally {
        this.stack.pop();
      }
    };
  }

  find(table: object, key: unknown): Change | undefined {
    return this.stack.find((change) => change.table === table && change.key === key);
  }
}
