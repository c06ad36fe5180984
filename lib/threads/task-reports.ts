// Tells one thread of the tasks that another holds, and lets it read their committed state.
import type { Task, TaskView } from '../runtime/task/task';
import { AttachedStore, type StoreAddress, addressOf } from '../state/reads/attached-store';
import type { Graph, Subtopology } from '../topology/graph';

export interface TaskReport extends Omit<TaskView, 'subtopology' | 'readableStore'> {
  /** Its index in the graph. */
  readonly subtopology: number;
  /** Those that can be read. */
  readonly stores: readonly StoreAddress[];
}

export interface TaskChanges {
  readonly changed: readonly TaskReport[];
  readonly removed: readonly string[];
}

/** Finds what has changed in a thread's tasks since the last call. */
export class TaskReporter {
  private reported = new Map<string, readonly unknown[]>();

  constructor(private readonly graph: Graph) {}

  changesIn(tasks: readonly Task[]): TaskChanges {
    const before = this.reported;
    const changed: TaskReport[] = [];
    this.reported = new Map();
    for (const task of tasks) {
      const { id, subtopology, partition, state, warmth, isBeingPromoted } = task;
      const stores = subtopology.stores.flatMap(({ name }) => task.readableStore(name) ?? []);
      const facts = [state, warmth, isBeingPromoted, ...stores];
      const last = before.get(id);
      this.reported.set(id, facts);
      if (last?.length === facts.length && facts.every((fact, at) => fact === last[at])) continue;
      changed.push({
        ...{ id, partition, state, warmth, isBeingPromoted },
        subtopology: this.graph.subtopologies.indexOf(subtopology),
        stores: stores.map((store) => addressOf(store, subtopology.global === true)),
      });
    }
    return { changed, removed: [...before.keys()].filter((id) => !this.reported.has(id)) };
  }
}

export interface MirroredTask extends TaskView {
  readonly stores: readonly AttachedStore[];
}

/** Another thread's tasks, as it has last reported them. */
export class TaskMirror {
  readonly tasks = new Map<string, MirroredTask>();

  /** `onDamage` is told of a store in which a read has found damage. */
  constructor(
    private readonly graph: Graph,
    private readonly onDamage: (taskId: string, store: StoreAddress) => void,
    /** As an AttachedStore's. */
    private readonly cachesRows = false,
  ) {}

  apply({ changed, removed }: TaskChanges): void {
    for (const id of removed) {
      for (const store of this.tasks.get(id)?.stores ?? []) store.close();
      this.tasks.delete(id);
    }
    for (const report of changed) {
      const subtopology = this.graph.subtopologies[report.subtopology]!;
      const before = this.tasks.get(report.id)?.stores ?? [];
      const stores = report.stores.map(
        (address) =>
          before.find((it) => it.address.database.databaseId === address.database.databaseId) ??
          this.attach(report.id, subtopology, address),
      );
      for (const store of before) if (!stores.includes(store)) store.close();
      const readableStore = (name: string): AttachedStore | undefined =>
        stores.find(({ spec, isGone }) => spec.name === name && !isGone);
      this.tasks.set(report.id, { ...report, subtopology, stores, readableStore });
    }
  }

  /** Lets go of every database, so that those of a dead thread can close. */
  closeStores(): void {
    for (const { stores } of this.tasks.values()) for (const store of stores) store.close();
  }

  private attach(taskId: string, { stores }: Subtopology, address: StoreAddress): AttachedStore {
    const spec = stores.find(({ name }) => name === address.name)!;
    const onDamage = (): void => {
      this.onDamage(taskId, address);
    };
    return new AttachedStore(spec, address, onDamage, this.cachesRows);
  }
}
