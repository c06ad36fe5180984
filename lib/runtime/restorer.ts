// Brings tasks' stores up to date: once for a task that is about to run, and for as long as it is
// asked to for a replica, which is a standby or a partition of a global table.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Log, Reader } from '../log/log';
import { prepareToWrite, usesOf } from '../serdes/preparation';
import type { StoreSettings } from '../state/local-store';
import { prepareForRows } from '../state/row-sample';
import type { StateDirectory } from '../state/state-directory';
import type { StoreSpec } from '../state/store-spec';
import { hasCode } from '../support/errors';
import { Limiter, ignore, untilAborted } from '../support/waiting';
import { extraRetentionOf } from './changelog-settings';
import type { ErrorPolicy } from './error-policy';
import type { AppConfig } from './options';
import type { Outputs } from './outputs';
import type { RestoreProgress } from './replay';
import { type TaskFacts, type TaskPlace, lookUpTasks } from './start-positions';
import { StoreRecovery } from './store-recovery';
import type { Task } from './task';
import { sinkDestinations, storeDestination } from './task-serdes';
import { changelogName, serdeTopicOf } from './topic-names';

const CONCURRENT_RESTORES = 3;
/** How often a standby of a source-backed table asks how far the active task has committed. */
const REPLICA_ROUND_MS = 1000;

export interface RestorerEnvironment {
  readonly config: AppConfig;
  readonly log: Log;
  readonly reader: Reader;
  readonly directory: StateDirectory;
  readonly outputs: Outputs;
  readonly errors: ErrorPolicy;
  readonly onRestore: (progress: RestoreProgress) => void;
  /** A task was added or removed, or its stores became ready or stopped being so. */
  readonly onChange: () => void;
}

export class Restorer {
  private readonly urgent = new Limiter(CONCURRENT_RESTORES);
  private readonly standbys = new Limiter(1);

  constructor(private readonly environment: RestorerEnvironment) {}

  async restore(task: Task, facts: TaskFacts, signal: AbortSignal): Promise<void> {
    await this.prepareSerdes(task, signal);
    for (const spec of task.subtopology.stores) {
      await this.urgent.run(signal, () =>
        this.recovery(task, spec, facts, signal, this.environment.onRestore).run(),
      );
      await this.prepareForRows(task, spec, signal);
    }
  }

  /** Follows the task's changelogs until the signal aborts. Resolves once all its stores are left alone. */
  async replicate(
    task: Task,
    place: TaskPlace,
    signal: AbortSignal,
    onFailure: (error: unknown) => void,
  ): Promise<void> {
    const logged = task.subtopology.stores.filter(({ changelog }) => changelog.kind !== 'none');
    await Promise.all(
      logged.map((spec) =>
        this.replicateStore(task, place, spec, signal).catch((error: unknown) => {
          if (!signal.aborted) onFailure(error);
        }),
      ),
    );
  }

  private async replicateStore(
    task: Task,
    place: TaskPlace,
    spec: StoreSpec,
    signal: AbortSignal,
  ): Promise<never> {
    const { log, config, onRestore, onChange } = this.environment;
    const isGlobal = task.subtopology.global === true;
    const role = isGlobal ? 'global' : 'standby';
    if (isGlobal) await this.prepareSerdes(task, signal);
    for (;;) {
      signal.throwIfAborted();
      const [facts] = await untilAborted(lookUpTasks(log, config, [place], role), signal);
      const recovery = this.recovery(task, spec, facts!, signal, isGlobal ? onRestore : ignore);
      try {
        await (isGlobal ? this.urgent : this.standbys).run(signal, () => recovery.run());
        if (isGlobal) await this.prepareForRows(task, spec, signal);
        signal.throwIfAborted();
        if (!task.standbyStores.has(spec.name)) {
          task.standbyStores.set(spec.name, task.openStores.get(spec.name)!);
          onChange();
        }
        // Past its committed offset, a source topic is input that the active task may yet change.
        if (isGlobal || spec.changelog.kind === 'own') await recovery.follow();
      } catch (error) {
        // The next round finds out why, and rebuilds.
        if (!hasCode(error, 'OFFSET_OUT_OF_RANGE', 'CORRUPTION')) throw error;
      }
      await sleep(REPLICA_ROUND_MS, undefined, { signal });
    }
  }

  private async prepareSerdes({ subtopology }: Task, signal: AbortSignal): Promise<void> {
    const { applicationId } = this.environment.config;
    const stores = subtopology.stores.map((spec) => storeDestination(applicationId, spec));
    await prepareToWrite([...stores, ...sinkDestinations(applicationId, subtopology)], signal);
  }

  private async prepareForRows(task: Task, spec: StoreSpec, signal: AbortSignal): Promise<void> {
    if (usesOf(storeDestination(this.environment.config.applicationId, spec)).length > 0)
      await prepareForRows(task.openStores.get(spec.name)!.rows, signal);
  }

  private recovery(
    task: Task,
    spec: StoreSpec,
    facts: TaskFacts,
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
      setter: config.rocksdbConfigSetter,
      config: { ...config },
    };
    return new StoreRecovery(settings, {
      task,
      facts,
      signal,
      reader,
      errors,
      log,
      config,
      logger: config.logger,
      report,
    });
  }
}
