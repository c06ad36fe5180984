// The tasks that this instance holds, and their way from assigned through restored to closed.
// All of it runs in the background, so that other tasks keep processing.
import { setMaxListeners } from 'node:events';
import { Retries } from '../../serdes/preparation';
import type { LocalStore } from '../../state/local-store';
import { type StreambedError, hasCode } from '../../support/errors';
import { deferred, ignore, untilAborted } from '../../support/waiting';
import type { GlobalRead } from '../../topology/graph';
import { type TaskOffsets, type TaskAssignment, lookUpTasks } from '../offsets/start-offsets';
import { findLostOffsets } from '../restore/lost-offsets';
import { Restorer, type RestorerEnvironment } from '../restore/restorer';
import { TaskFiles } from '../restore/task-files';
import { globalReader, sweepGlobalTables } from '../task/global-reader';
import { Task, type TaskEnvironment, taskIdOf } from '../task/task';

export interface TaskManagerEnvironment
  extends Omit<TaskEnvironment, 'reader' | 'globalStore'>, RestorerEnvironment {
  readonly onFailure: (error: unknown) => void;
}

type Role = 'active' | 'standby' | 'global';

interface Held {
  readonly task: Task;
  readonly place: TaskAssignment;
  readonly role: Role;
  /** Ends its restore or its replication. */
  background: AbortController;
  /** What one of its serdes must fetch before it starts again. */
  lacks?: StreambedError;
  retries?: Retries;
}

/** Each of a task's stores listens to it while it is restored, and there can be any number. */
function newBackground(): AbortController {
  const controller = new AbortController();
  setMaxListeners(0, controller.signal);
  return controller;
}

/** Its lists are replaced, never changed, so that a loop over one is safe. */
export class TaskManager {
  /** The tasks that this instance owns, running or not. */
  all: readonly Task[] = [];
  running: readonly Task[] = [];
  /** Copies of tasks that other instances own. */
  standbys: readonly Task[] = [];
  /** One per partition of each global table. */
  globals: readonly Task[] = [];
  readonly files: TaskFiles;
  private readonly held = new Map<string, Held>();
  private readonly restorer: Restorer;
  private globalsWereLoaded = deferred();

  constructor(private readonly environment: TaskManagerEnvironment) {
    this.files = new TaskFiles(environment.directory, environment.config.logger, environment.clock);
    this.restorer = new Restorer({ ...environment, onChange: this.changed });
  }

  get globalsAreLoaded(): boolean {
    return this.globals.every((task) => task.standbyStores.size > 0);
  }

  holds(taskId: string): boolean {
    return this.held.has(taskId);
  }

  /** Takes tasks on as their owner. A standby is promoted in place, with its stores open. */
  add(places: readonly TaskAssignment[]): void {
    const added = places.filter((place) => this.held.get(taskIdOf(place))?.role !== 'active');
    this.restart(added.map((place) => this.hold(place, 'active').task));
  }

  /** Starts to keep copies, of those that are not held yet. */
  replicate(places: readonly TaskAssignment[]): void {
    for (const place of places.filter((place) => !this.holds(taskIdOf(place)))) {
      const { task, background } = this.hold(
        place,
        place.subtopology.global ? 'global' : 'standby',
      );
      this.files.enqueue(task.id, () =>
        this.restorer.replicate(task, place, background.signal, this.environment.onFailure),
      );
    }
    this.changed();
  }

  /** Drops what is not committed, and starts again from what is. No commit may be under way. */
  restart(tasks: readonly Task[]): void {
    const { log, config, onFailure } = this.environment;
    const entries = tasks.map((task) => this.halt(task));
    const places = entries.map(({ place }) => place);
    const lookup = places.length > 0 ? lookUpTasks(log, config, places) : Promise.resolve([]);
    // Each task reports a failed lookup, unless it is gone by then.
    lookup.catch(ignore);
    for (const [index, entry] of entries.entries()) {
      const { signal } = (entry.background = newBackground());
      this.files.enqueue(entry.task.id, async () => {
        try {
          const { lacks } = entry;
          entry.lacks = undefined;
          if (lacks) await (entry.retries ??= new Retries()).waitFor(lacks, signal);
          await this.prepare(entry.task, (await untilAborted(lookup, signal))[index]!, signal);
        } catch (error) {
          if (!signal.aborted) onFailure(error);
        }
      });
    }
    this.changed();
  }

  /**
   * For SERDE_NOT_READY from the middle of a record, which only a restart can undo: the next start
   * of the task that it names, or else of all, waits for the serde.
   */
  holdNextStart(error: StreambedError): void {
    const named = this.running.filter(({ inputs }) =>
      inputs.some(({ topic, partition }) => topic === error.topic && partition === error.partition),
    );
    for (const { id } of named.length > 0 ? named : this.running) this.held.get(id)!.lacks = error;
  }

  /** No commit of these may be under way. The stores close in the background. */
  remove(tasks: readonly Task[]): void {
    for (const task of tasks) {
      this.halt(task);
      this.held.delete(task.id);
      this.files.close(task);
    }
    this.changed();
  }

  /** Flushes every open store to disk. */
  async flushStores(): Promise<void> {
    const stores = [...this.held.values()].flatMap(({ task }): LocalStore[] => [
      ...task.openStores.values(),
    ]);
    for (const store of stores) {
      await store.flush().catch((error: unknown) => {
        store.rows.noteFailure(error);
        // A damaged store is rebuilt by whatever uses it.
        if (!hasCode(error, 'CLOSED', 'CORRUPTION')) throw error;
      });
    }
    await sweepGlobalTables(this.globals);
  }

  private hold(place: TaskAssignment, role: Role): Held {
    const copy = this.held.get(taskIdOf(place))?.task;
    if (copy) this.halt(copy);
    const task =
      copy ??
      new Task(place.subtopology, place.partition, {
        ...this.environment,
        globalStore: this.globalStore,
      });
    const entry = { task, place, role, background: newBackground() };
    this.held.set(task.id, entry);
    return entry;
  }

  private readonly globalStore = (name: string): GlobalRead => {
    let known: readonly Task[] = [];
    let replicas = known;
    return globalReader(name, () => {
      if (known !== this.globals) {
        known = this.globals;
        replicas = known.filter(({ subtopology }) => subtopology.stores[0]!.name === name);
      }
      return replicas;
    });
  };

  private halt(task: Task): Held {
    const entry = this.held.get(task.id)!;
    entry.background.abort();
    task.stop();
    return entry;
  }

  private readonly changed = (): void => {
    const inRole = (wanted: Role): Task[] =>
      [...this.held.values()].filter(({ role }) => role === wanted).map(({ task }) => task);
    this.all = inRole('active');
    this.running = this.all.filter((task) => task.running);
    this.standbys = inRole('standby');
    this.globals = inRole('global');
    if (this.globalsAreLoaded) {
      this.globalsWereLoaded.resolve();
      this.globalsWereLoaded = deferred();
    }
    this.environment.onChange();
  };

  private async prepare(task: Task, facts: TaskOffsets, signal: AbortSignal): Promise<void> {
    try {
      await this.restorer.restore(task, facts, signal);
      const loss = findLostOffsets(task, facts, this.environment.config);
      if (loss) {
        this.environment.onFailure(loss);
        return;
      }
      await this.restorer.start(task, facts, signal, async () => {
        while (!this.globalsAreLoaded) await untilAborted(this.globalsWereLoaded.promise, signal);
      });
    } catch (error) {
      if (signal.aborted || !hasCode(error, 'OFFSET_OUT_OF_RANGE', 'COMMIT_REFUSED')) throw error;
      // Retention overtook the restore, or a commit failed. New answers from the log say what to do.
      this.restart([task]);
    }
  }
}
