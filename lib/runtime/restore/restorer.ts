// Brings tasks' stores up to date: once for a task that is restoring, and continually for a
// follower, which is a standby or a partition of a global table.
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { CommittedOffset, Log, Reader, TopicBatch } from '../../log/log';
import { usesOf } from '../../serdes/preparation';
import type { StateDirectory } from '../../state/files/state-directory';
import type { StoreSettings } from '../../state/local-store';
import type { StoreSpec } from '../../state/partition/store-spec';
import { prepareForRows } from '../../state/reads/row-sample';
import { StreambedError, hasCode } from '../../support/errors';
import { Limiter, ignore, untilAborted } from '../../support/waiting';
import { type AppConfig, configForSetter } from '../config/options';
import type { KeyChecks } from '../keys/key-checks';
import { CommitMarks } from '../offsets/commit-marks';
import { LoggedTable } from '../offsets/logged-table';
import { type TaskOffsets, type TaskAssignment, lookUpTasks } from '../offsets/start-offsets';
import type { ErrorPolicy } from '../records/error-policy';
import type { OutputBuffer } from '../records/output-buffer';
import { prepareSerdes } from '../task/serde-waits';
import type { Task } from '../task/task';
import { isLogged } from '../task/unlogged-stores';
import { extraRetentionOf } from '../topics/changelog-settings';
import { changelogName, serdeTopicOf, tableTopicOf } from '../topics/topic-names';
import type { RestoreProgress } from './changelog-reader';
import { withScratch } from './key-sets';
import { MissedDeletes } from './missed-deletes';
import { StoreRecovery } from './store-recovery';
import { RowsElsewhereError } from './table-move';

const CONCURRENT_RESTORES = 3;
/** How often a standby of a source-backed table asks how far the active task has committed. */
const FOLLOWER_ROUND_MS = 1000;

export interface RestorerEnvironment {
  readonly config: AppConfig;
  readonly log: Log;
  readonly reader: Reader;
  readonly directory: StateDirectory;
  readonly outputs: OutputBuffer;
  readonly errors: ErrorPolicy;
  /** As `ProcessingLoop.commitOffsets`. */
  readonly commitOffsets: (
    offsets: readonly CommittedOffset[],
    signal: AbortSignal,
    sent?: TopicBatch,
  ) => Promise<boolean>;
  readonly keyChecks: KeyChecks;
  readonly onRestore: (progress: RestoreProgress) => void;
  /** A task was added or removed, or its stores became ready or stopped being so. */
  readonly onChange: () => void;
}

export class Restorer {
  private readonly restores = new Limiter(CONCURRENT_RESTORES);
  private readonly standbys = new Limiter(1);
  private readonly underWay = new Set<Promise<void>>();

  constructor(private readonly environment: RestorerEnvironment) {}

  async restore(task: Task, offsets: TaskOffsets, signal: AbortSignal): Promise<void> {
    const restoring = this.restoreStores(task, offsets, signal);
    this.underWay.add(restoring);
    try {
      await restoring;
    } catch (error) {
      // Before it fails, this instance finishes moving the tables whose files it has. Starting each
      // instance in turn thus moves them all.
      if (error instanceof RowsElsewhereError)
        await untilAborted(Promise.allSettled(this.underWay), signal);
      throw error;
    } finally {
      this.underWay.delete(restoring);
    }
  }

  private async restoreStores(
    task: Task,
    offsets: TaskOffsets,
    signal: AbortSignal,
  ): Promise<void> {
    await prepareSerdes(this.environment.config.applicationId, task.subtopology, signal);
    // Tables go last. A table's move commits, and an unlogged store must see the offsets before that.
    const isTable = (spec: StoreSpec): number => Number(tableTopicOf(spec) !== undefined);
    for (const spec of task.subtopology.stores.toSorted((a, b) => isTable(a) - isTable(b))) {
      await this.restores.run(signal, () =>
        this.recovery(task, spec, offsets, signal, this.environment.onRestore).run(),
      );
      await this.prepareForRows(task, spec, signal);
    }
  }

  /** Starts a restored task once `whenReady` resolves. It settles once it needs no more files. */
  async start(
    task: Task,
    offsets: TaskOffsets,
    signal: AbortSignal,
    whenReady: () => Promise<void>,
  ): Promise<void> {
    const { config, reader, directory, onChange } = this.environment;
    const { clock } = config;
    const tables = task.subtopology.stores.flatMap(
      (spec) => LoggedTable.of(spec, task.subtopology, config.applicationId, offsets) ?? [],
    );
    const start = async (missed: readonly MissedDeletes[]): Promise<void> => {
      const marks = new CommitMarks(offsets, tables);
      await whenReady();
      if (marks.opening.length > 0) await this.commit(signal, marks.opening);
      signal.throwIfAborted();
      task.start({
        starts: offsets.starts,
        marks,
        beforeInput: (topic, forward, context) =>
          missed.find(({ table }) => table.start.topic === topic)?.forwardTo(forward, context),
      });
      onChange();
    };
    const suspects = tables.filter((table) => MissedDeletes.arePossible(table, clock.wallMs()));
    if (suspects.length === 0) return start([]);
    const families = suspects.flatMap((table) => MissedDeletes.familiesOf(table));
    await withScratch(directory.scratchPath(task.id), families, async (scratch) => {
      const missed = [];
      for (const table of suspects)
        missed.push(await MissedDeletes.find(table, task, scratch, { reader, signal, clock }));
      await start(missed);
      await untilAborted(Promise.all(missed.map(({ forwarded }) => forwarded)), signal);
    });
  }

  /** Follows the task's changelogs until the signal aborts, and resolves once every write has ended. */
  async follow(
    task: Task,
    assignment: TaskAssignment,
    signal: AbortSignal,
    onFailure: (error: unknown) => void,
  ): Promise<void> {
    const logged = task.subtopology.stores.filter(isLogged);
    await Promise.all(
      logged.map((spec) =>
        this.followStore(task, assignment, spec, signal).catch((error: unknown) => {
          if (!signal.aborted) onFailure(error);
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
    const { log, config, onRestore, onChange } = this.environment;
    const isGlobal = task.subtopology.global === true;
    const role = isGlobal ? 'global' : 'standby';
    if (isGlobal)
      await prepareSerdes(this.environment.config.applicationId, task.subtopology, signal);
    for (;;) {
      signal.throwIfAborted();
      const [offsets] = await untilAborted(lookUpTasks(log, config, [assignment], role), signal);
      const recovery = this.recovery(task, spec, offsets!, signal, isGlobal ? onRestore : ignore);
      try {
        const limiter = isGlobal ? this.restores : this.standbys;
        if (!(await limiter.run(signal, () => recovery.run({ isFollower: true })))) {
          await config.clock.sleep(FOLLOWER_ROUND_MS, signal);
          continue;
        }
        if (isGlobal) await this.prepareForRows(task, spec, signal);
        signal.throwIfAborted();
        if (task.markCaughtUp(task.stores.get(spec.name)!)) onChange();
        // Past its committed offset, a source topic is input that the active task may yet change.
        if (isGlobal || spec.changelog.kind === 'own') await recovery.follow();
      } catch (error) {
        // The next round validates the files, and rebuilds them if it must.
        if (!hasCode(error, 'OFFSET_OUT_OF_RANGE', 'CORRUPTION')) throw error;
      }
      await config.clock.sleep(FOLLOWER_ROUND_MS, signal);
    }
  }

  /** The signal aborts before a task is revoked, so this never commits for another instance's task. */
  private async commit(
    signal: AbortSignal,
    offsets: readonly CommittedOffset[],
    sent?: TopicBatch,
  ): Promise<void> {
    if (await untilAborted(this.environment.commitOffsets(offsets, signal, sent), signal)) return;
    // A stopped loop refuses at once, so the task's next attempts could starve the event loop.
    await nextTurn(undefined, { signal });
    throw new StreambedError('COMMIT_REFUSED', 'A commit before the start of a task failed');
  }

  private async prepareForRows(task: Task, spec: StoreSpec, signal: AbortSignal): Promise<void> {
    const store = task.stores.get(spec.name)!;
    const topic = serdeTopicOf(this.environment.config.applicationId, spec);
    if (usesOf(topic, spec).length > 0) await prepareForRows(store.rows, signal);
    await this.environment.keyChecks.checkRows(store, signal);
  }

  private recovery(
    task: Task,
    spec: StoreSpec,
    offsets: TaskOffsets,
    signal: AbortSignal,
    report: (progress: RestoreProgress) => void,
  ): StoreRecovery {
    const { config, log, directory, outputs, reader, errors } = this.environment;
    const { partition, subtopology } = task;
    const settings: StoreSettings = {
      spec,
      partition,
      topic: changelogName(config.applicationId, spec),
      serdeTopic: serdeTopicOf(config.applicationId, spec),
      directory: spec.persistent
        ? subtopology.global
          ? directory.globalStorePath(spec.name, partition)
          : directory.storePath(task.id, spec.name)
        : undefined,
      extraRetentionMs: extraRetentionOf(spec, config),
      meter: outputs.meter,
      clock: config.clock,
      setter: config.rocksdbConfigSetter,
      config: configForSetter(config),
    };
    return new StoreRecovery(settings, {
      task,
      offsets,
      signal,
      reader,
      errors,
      log,
      config,
      logger: config.logger,
      clock: config.clock,
      report,
      scratchPath: directory.scratchPath(task.id),
      commit: (...args) => this.commit(signal, ...args),
    });
  }
}
