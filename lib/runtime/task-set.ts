// The tasks that this instance owns, and their way from assigned through restored to closed.
// All of it runs in the background, so that other tasks keep processing.
import type { Log, Reader } from '../log/log';
import type { StateDirectory } from '../state/state-directory';
import { hasCode, messageOf, quote } from '../support/errors';
import { Limiter, ignore, untilAborted } from '../support/waiting';
import type { AppConfig } from './options';
import type { RestoreProgress } from './replay';
import { type TaskFacts, type TaskPlace, lookUpTasks } from './start-positions';
import { StoreRecovery } from './store-recovery';
import { Task, type TaskEnvironment } from './task';
import { changelogName } from './topic-names';

const CONCURRENT_RESTORES = 3;

export interface TaskSetEnvironment extends TaskEnvironment {
  readonly config: AppConfig;
  readonly log: Log;
  readonly reader: Reader;
  readonly directory: StateDirectory;
  readonly onRestore: (progress: RestoreProgress) => void;
  /** A task was added or removed, or started or stopped running. */
  readonly onChange: () => void;
  readonly onFailure: (error: unknown) => void;
}

interface Owned {
  readonly task: Task;
  readonly place: TaskPlace;
  preparation: AbortController;
}

export class TaskSet {
  /** Replaced, never changed, so that a loop over it is safe. */
  running: readonly Task[] = [];
  /** Copies of tasks that other instances own. */
  standbys: readonly Task[] = [];
  private readonly owned = new Map<string, Owned>();
  /** The last thing asked of each task's files. The next waits for it. */
  private readonly fileWork = new Map<string, Promise<void>>();
  private readonly restores = new Limiter(CONCURRENT_RESTORES);

  constructor(private readonly environment: TaskSetEnvironment) {}

  get all(): Task[] {
    return [...this.owned.values()].map(({ task }) => task);
  }

  add(places: readonly TaskPlace[]): void {
    const added = places
      .map((place) => ({
        place,
        task: new Task(place.subtopology, place.partition, this.environment),
      }))
      .filter(({ task }) => !this.owned.has(task.id));
    for (const { task, place } of added)
      this.owned.set(task.id, { task, place, preparation: new AbortController() });
    this.restart(added.map(({ task }) => task));
  }

  /** Drops what is not committed, and starts again from what is. No commit may be under way. */
  restart(tasks: readonly Task[]): void {
    const { log, config, onFailure } = this.environment;
    const entries = tasks.map((task) => this.halt(task));
    const lookup =
      entries.length > 0
        ? lookUpTasks(
            log,
            config,
            entries.map(({ place }) => place),
          )
        : Promise.resolve([]);
    // Each task reports a failed lookup, unless it is gone by then.
    lookup.catch(ignore);
    for (const [index, entry] of entries.entries()) {
      const { signal } = (entry.preparation = new AbortController());
      this.enqueue(entry.task, async () => {
        try {
          await this.prepare(entry.task, (await untilAborted(lookup, signal))[index]!, signal);
        } catch (error) {
          if (!signal.aborted) onFailure(error);
        }
      });
    }
    this.changed();
  }

  /** No commit may be under way. The stores close in the background. */
  remove(tasks: readonly Task[]): void {
    const { logger } = this.environment.config;
    for (const task of tasks) {
      this.halt(task);
      this.owned.delete(task.id);
      this.enqueue(task, () =>
        // Nothing committed is lost: what a failed last flush leaves out is in the changelog or the WAL.
        task.closeStores().catch((error: unknown) => {
          logger.warn(
            `A store of task ${task.id} did not close cleanly: ${quote(messageOf(error))}`,
          );
        }),
      );
    }
    this.changed();
  }

  /** Flushes every running store to disk. */
  async flushStores(): Promise<void> {
    for (const store of this.running.flatMap(({ stores }) => stores)) {
      await store.flush().catch((error: unknown) => {
        store.rows.noteFailure(error);
        if (!hasCode(error, 'CLOSED')) throw error;
      });
    }
  }

  /** Resolves once no task's files are being opened, restored or closed. */
  async idle(): Promise<void> {
    await Promise.all(this.fileWork.values());
  }

  private halt(task: Task): Owned {
    const entry = this.owned.get(task.id)!;
    entry.preparation.abort();
    task.stop();
    return entry;
  }

  private changed(): void {
    this.running = this.all.filter((task) => task.running);
    this.environment.onChange();
  }

  /** `work` must not reject. */
  private enqueue({ id }: Task, work: () => Promise<void>): void {
    this.fileWork.set(id, (this.fileWork.get(id) ?? Promise.resolve()).then(work));
  }

  private async prepare(task: Task, facts: TaskFacts, signal: AbortSignal): Promise<void> {
    const { config, directory, outputs, reader, onRestore } = this.environment;
    const exactlyOnce = config.guarantee === 'exactly-once';
    const context = {
      task,
      facts,
      signal,
      reader,
      exactlyOnce,
      logger: config.logger,
      report: onRestore,
    };
    for (const spec of task.subtopology.stores) {
      const settings = {
        spec,
        partition: task.partition,
        topic: changelogName(config.applicationId, spec),
        directory: spec.persistent ? directory.storePath(task.id, spec.name) : undefined,
        meter: outputs.meter,
        setter: config.rocksdbConfigSetter,
        config: { ...config },
      };
      await this.restores.run(signal, () => new StoreRecovery(settings, context).run());
    }
    signal.throwIfAborted();
    task.start(facts.starts);
    this.changed();
  }
}
