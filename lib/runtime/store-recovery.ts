// Opens one store of a task and makes it agree with what the group has committed.
import type { Log } from '../log/log';
import { readJournal, writeJournal } from '../state/journal';
import {
  LocalStore,
  type StoreSettings,
  deleteStoreFiles,
  setStoreFilesAside,
} from '../state/local-store';
import { StreambedError, hasCode, messageOf, quote } from '../support/errors';
import { untilAborted } from '../support/waiting';
import type { AppConfig } from './options';
import { Replay, type ReplayContext } from './replay';
import { SourceDecoder } from './source-decoder';
import { type ChangelogFacts, type TaskFacts, doubtShortEnds } from './start-positions';
import {
  type RestoreTarget,
  committedKeepFrom,
  journalIsDue,
  layoutChange,
  reasonToRebuild,
  reasonToRefuse,
  taskRanElsewhere,
  watchForLoss,
} from './store-verdict';
import type { Task } from './task';
import { committedTimeLimit } from './time/entries';

export interface RecoveryContext extends ReplayContext {
  readonly task: Task;
  readonly facts: TaskFacts;
  readonly log: Log;
  readonly config: AppConfig;
}

export class StoreRecovery {
  private readonly label: string;
  private replay: Replay | undefined;

  /** The store is in `task.openStores` whenever it is open, so that closing the task closes it. */
  constructor(
    private readonly settings: StoreSettings,
    private readonly context: RecoveryContext,
  ) {
    this.label = `Store ${quote(settings.spec.name)} of task ${context.task.id}`;
  }

  async run(): Promise<void> {
    if (this.settings.spec.changelog.kind === 'none') return this.recoverUnlogged();
    try {
      await this.recoverLogged();
    } catch (error) {
      if (!hasCode(error, 'CORRUPTION')) throw error;
      await this.startAfresh(`its files are damaged: ${quote(messageOf(error))}`);
      await this.recoverLogged();
    }
  }

  /** After `run`, for a store with a changelog: keeps it up to date, as `Replay.follow` does. */
  async follow(): Promise<void> {
    await this.replay?.follow();
  }

  private async open(afresh = false): Promise<LocalStore> {
    const { openStores } = this.context.task;
    const store =
      openStores.get(this.settings.spec.name) ?? (await LocalStore.open(this.settings, { afresh }));
    openStores.set(store.spec.name, store);
    return store;
  }

  private async recoverLogged(): Promise<void> {
    const { task, facts, config, signal } = this.context;
    const exactlyOnce = config.guarantee === 'exactly-once';
    const { spec, topic } = this.settings;
    let store = await this.open();
    const lookedUp = facts.changelogs.get(topic);
    // A table's topic may have fewer partitions than its task's widest input.
    if (!lookedUp) return;
    const changelog = await untilAborted(this.confirmEnd(store, lookedUp), signal);
    const isSource = spec.changelog.kind === 'source';
    const endsAtInput = isSource && !task.subtopology.global;
    const target: RestoreTarget = {
      ...changelog,
      topic,
      kind: spec.kind,
      timestamped: spec.timestamped,
      keepFrom: committedKeepFrom(spec, facts.committed),
      timeLimit: committedTimeLimit(spec, facts.committed.values()),
      limit: endsAtInput
        ? facts.starts.find((start) => start.topic === topic)!.offset
        : changelog.end,
      slack: exactlyOnce && !isSource ? 1 : 0,
    };
    const misfit = store.checkpoint && reasonToRefuse(store.checkpoint, target);
    if (misfit !== undefined) {
      throw new StreambedError(
        'INVALID_TOPOLOGY',
        `${this.label} cannot be opened: ${misfit}. Put the option back, or reset the app to ` +
          'process its input anew, or give the store a new name to start it empty.',
      );
    }
    const reason = store.rows.corrupt
      ? 'its files are damaged'
      : store.checkpoint && reasonToRebuild(store.checkpoint, target);
    if (reason !== undefined) store = await this.startAfresh(reason);
    const decoder = isSource ? new SourceDecoder(task.sourceOf(topic), topic) : undefined;
    this.replay = new Replay(store, target, decoder, this.context);
    const findLoss = watchForLoss(store, target);
    await this.replay.restore();
    const loss = findLoss();
    if (loss !== undefined) this.context.logger.warn(`${this.label} ${loss}`);
  }

  /** An end below the store's own offset would cost the store, and all rows past that end. */
  private confirmEnd({ checkpoint }: LocalStore, first: ChangelogFacts): Promise<ChangelogFacts> {
    const { log, config } = this.context;
    const { topic, partition } = this.settings;
    const saved = checkpoint?.changelog;
    return doubtShortEnds(
      config,
      first,
      ({ info, end }) => saved?.topicId === info.id && saved.offset > end,
      async () => ({ ...first, ...(await log.offsetRanges([{ topic, partition }]))[0] }),
    );
  }

  private async recoverUnlogged(): Promise<void> {
    try {
      await this.resumeUnlogged();
    } catch (cause) {
      if (!hasCode(cause, 'CORRUPTION')) throw cause;
      throw new StreambedError(
        'CORRUPTION',
        `${this.label} is damaged, and with logging off it has no other copy. Restore ` +
          `${quote(this.settings.directory ?? '')} from a backup, or remove it to start empty. ${cause.message}`,
        { cause },
      );
    }
  }

  private async resumeUnlogged(): Promise<void> {
    const { facts, logger } = this.context;
    const { timestamped } = this.settings.spec;
    let store = await this.open();
    if (store.rows.corrupt) throw new StreambedError('CORRUPTION', 'A read failed its checksum');
    const change = store.checkpoint && layoutChange(store.checkpoint, this.settings.spec);
    if (change !== undefined) {
      throw new StreambedError(
        'INVALID_TOPOLOGY',
        `${this.label} cannot be opened: ${change}, and with logging off it cannot be rebuilt. ` +
          'Put the option back, or give the store a new name.',
      );
    }

    const journal = store.heldJournal ?? readJournal(store.db);
    if (journal) {
      if (journalIsDue(journal.inputs, store.checkpoint?.inputs, facts.committed)) {
        const timeLimit = committedTimeLimit(this.settings.spec, facts.committed.values());
        await store.restore(journal.batches, { timestamped, inputs: journal.inputs }, 0, timeLimit);
      }
      store.heldJournal = undefined;
      if (store.journalled) await writeJournal(store.db, undefined);
    }

    const inputs = store.checkpoint?.inputs;
    if (inputs && taskRanElsewhere(inputs, facts.committed)) {
      store = await this.startAfresh(
        'its task has since run on another instance, and it has no changelog',
      );
    } else if (
      !store.checkpoint &&
      [...facts.committed.values()].some(({ offset }) => offset > 0)
    ) {
      logger.warn(`${this.label} starts empty: it has no changelog, and its task has run before.`);
    }
    // The next journal is judged by how its offsets differ from these.
    const starts = Object.fromEntries(facts.starts.map(({ topic, offset }) => [topic, offset]));
    await store.restore([], { timestamped, inputs: starts }, 0, -1);
  }

  /** Files that may be the only copy of their data are kept. */
  private async startAfresh(reason: string): Promise<LocalStore> {
    const { task, logger } = this.context;
    const { directory, spec } = this.settings;
    const store = task.openStores.get(spec.name);
    task.openStores.delete(spec.name);
    task.standbyStores.delete(spec.name);
    const isOnlyCopy = store?.checkpoint?.inputs !== undefined;
    // Closing flushes, which damaged files can refuse.
    await store?.close().catch((error: unknown) => {
      if (isOnlyCopy) throw error;
    });
    let kept = '';
    if (directory !== undefined && isOnlyCopy)
      kept = ` Its old files are in ${quote(await setStoreFilesAside(directory))}.`;
    else if (directory !== undefined) await deleteStoreFiles(directory);
    const outcome =
      spec.changelog.kind === 'none' ? 'starts empty' : 'is rebuilt from its changelog';
    logger.warn(`${this.label} ${outcome}, because ${reason}.${kept}`);
    return this.open(true);
  }
}
