// Brings tasks' stores up to date: once for a task that is restoring, and continually for a
// follower, which is a standby or a partition of a global table.
import { usesOf } from '../../serdes/preparation';
import type { StoreSpec } from '../../state/partition/store-spec';
import { prepareForRows } from '../../state/reads/row-sample';
import { hasCode } from '../../support/errors';
import { Limiter, ignore, untilAborted } from '../../support/waiting';
import { CommitMarks } from '../offsets/commit-marks';
import { LoggedTable } from '../offsets/logged-table';
import { type TaskAssignment, lookUpTasks } from '../offsets/start-offsets';
import { prepareSerdes } from '../task/serde-waits';
import type { Task, Warmth } from '../task/task';
import { isLogged } from '../task/unlogged-stores';
import { serdeTopicOf, tableTopicOf } from '../topics/topic-names';
import type { AppEnvironment, RestoreContext } from './context';
import type { InputProgress } from './input-progress';
import { withScratch } from './key-sets';
import { MissedDeletes } from './missed-deletes';
import { StoreRecovery } from './store-recovery';
import { RowsElsewhereError } from './table-move';

const CONCURRENT_RESTORES = 3;
/** How often a standby of a source-backed table asks how far the active task has committed. */
const FOLLOWER_ROUND_MS = 1000;

export class Restorer {
  private readonly restores = new Limiter(CONCURRENT_RESTORES);
  private readonly standbys = new Limiter(1);
  private readonly underWay = new Set<Promise<void>>();

  constructor(
    private readonly environment: AppEnvironment,
    private readonly progress: InputProgress,
  ) {}

  async restore(context: RestoreContext): Promise<void> {
    const restoring = this.restoreStores(context);
    this.underWay.add(restoring);
    try {
      await restoring;
    } catch (error) {
      // Before it fails, this instance finishes moving the tables whose files it has. Starting each
      // instance in turn thus moves them all.
      if (error instanceof RowsElsewhereError)
        await untilAborted(Promise.allSettled(this.underWay), context.signal);
      throw error;
    } finally {
      this.underWay.delete(restoring);
    }
  }

  private async restoreStores(context: RestoreContext): Promise<void> {
    const { task, applicationId, signal } = context;
    await prepareSerdes(applicationId, task.subtopology, signal);
    // Tables go last. A table's move commits, and an unlogged store must see the offsets before that.
    const isTable = (spec: StoreSpec): number => Number(tableTopicOf(spec) !== undefined);
    for (const spec of task.subtopology.stores.toSorted((a, b) => isTable(a) - isTable(b))) {
      await this.restores.run(signal, () => new StoreRecovery(spec, context).run());
      await prepareAndCheckRows(spec, context);
    }
  }

  /** Starts a restored task once `whenReady` resolves. It settles once it needs no more files. */
  async start(context: RestoreContext, whenReady: () => Promise<void>): Promise<void> {
    const { task, offsets, applicationId, clock, signal, onChange } = context;
    const tables = task.subtopology.stores.flatMap(
      (spec) => LoggedTable.of(spec, task.subtopology, applicationId, offsets) ?? [],
    );
    const start = async (missed: readonly MissedDeletes[]): Promise<void> => {
      const marks = new CommitMarks(offsets, tables);
      await whenReady();
      await this.progress.begin(context, marks.opening);
      signal.throwIfAborted();
      task.start({
        starts: offsets.starts,
        marks,
        beforeInput: (topic, forward, services) =>
          missed.find(({ table }) => table.start.topic === topic)?.forwardTo(forward, services),
      });
      onChange();
    };
    const suspects = tables.filter((table) => MissedDeletes.arePossible(table, clock.wallMs()));
    if (suspects.length === 0) return start([]);
    const families = suspects.flatMap((table) => MissedDeletes.familiesOf(table));
    await withScratch(context, families, async (scratch) => {
      const missed = [];
      for (const table of suspects) missed.push(await MissedDeletes.find(table, scratch, context));
      await start(missed);
      await untilAborted(Promise.all(missed.map(({ forwarded }) => forwarded)), signal);
    });
  }

  /** Follows the task's changelogs until the signal aborts, and resolves once every write has ended. */
  async follow(task: Task, assignment: TaskAssignment, signal: AbortSignal): Promise<void> {
    const logged = task.subtopology.stores.filter(isLogged);
    await Promise.all(
      logged.map((spec) =>
        this.followStore(task, assignment, spec, signal).catch((error: unknown) => {
          if (!signal.aborted) this.environment.onFailure(error);
        }),
      ),
    );
  }

  private async followStore(
    task: Task,
    assignment: TaskAssignment,
    spec: StoreSpec,
    signal: AbortSignal,
  ): Promise<never> {
    const { log, config, onChange } = this.environment;
    const isGlobal = task.subtopology.global === true;
    const role = isGlobal ? 'global' : 'standby';
    const onRestore = isGlobal ? this.environment.onRestore : ignore;
    if (isGlobal) await prepareSerdes(config.applicationId, task.subtopology, signal);
    const become = (warmth: Warmth): void => {
      if (task.setWarmth(spec.name, warmth)) onChange();
    };
    for (;;) {
      signal.throwIfAborted();
      const startedAtMs = config.clock.monotonicMs();
      const [offsets] = await untilAborted(lookUpTasks(log, config, [assignment], role), signal);
      const context = { ...this.environment, task, offsets: offsets!, signal, onRestore };
      const recovery = new StoreRecovery(spec, context);
      try {
        const limiter = isGlobal ? this.restores : this.standbys;
        if (!(await limiter.run(signal, () => recovery.run({ isFollower: true })))) {
          become('blocked');
          await config.clock.sleep(FOLLOWER_ROUND_MS, signal);
          continue;
        }
        if (isGlobal) await prepareAndCheckRows(spec, context);
        signal.throwIfAborted();
        if (task.markCaughtUp(task.stores.get(spec.name)!)) onChange();
        // Past its committed offset, a source topic is input that the active task may yet change.
        if (isGlobal || spec.changelog.kind === 'own') {
          await recovery.follow(() => {
            become('warm');
          });
        } else if (config.clock.monotonicMs() - startedAtMs < FOLLOWER_ROUND_MS) {
          become('warm');
        }
      } catch (error) {
        // The next round validates the files, and rebuilds them if it must.
        if (!hasCode(error, 'OFFSET_OUT_OF_RANGE', 'CORRUPTION')) throw error;
        become('cold');
      }
      await config.clock.sleep(FOLLOWER_ROUND_MS, signal);
    }
  }
}

/** Makes the store's serdes ready for the restored rows, and checks a sample of their keys. */
async function prepareAndCheckRows(spec: StoreSpec, context: RestoreContext): Promise<void> {
  const { task, applicationId, keyChecks, signal } = context;
  const store = task.stores.get(spec.name)!;
  const topic = serdeTopicOf(applicationId, spec);
  if (usesOf(topic, spec).length > 0) await prepareForRows(store.rows, signal);
  await keyChecks.checkRows(store, signal);
}
