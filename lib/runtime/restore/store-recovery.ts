// Opens one store of a task and makes it agree with what the group has committed.
import { readJournal, writeJournal } from '../../state/files/journal';
import { deleteStoreFiles, setStoreFilesAside } from '../../state/files/store-files';
import { LocalStore, type StoreSettings } from '../../state/local-store';
import { GlobalPartition } from '../../state/reads/global-partition';
import { StreambedError, hasCode, messageOf, quote } from '../../support/errors';
import { untilAborted } from '../../support/waiting';
import type { AppConfig } from '../config/options';
import { LoggedTable } from '../offsets/logged-table';
import { LOGGED_PREFIX, decodeEntries } from '../offsets/offset-metadata';
import type { ChangelogOffsets, TaskOffsets } from '../offsets/start-offsets';
import { committedTimeLimit } from '../time/entries';
import { mayExpire, topicExists } from '../topics/table-changelogs';
import { serdeTopicOf, tableTopicOf } from '../topics/topic-names';
import { ChangelogReader } from './changelog-reader';
import {
  type RestoreTarget,
  committedKeepFrom,
  journalIsDue,
  layoutChange,
  reasonToDropRowsAhead,
  reasonToRebuild,
  reasonToRefuse,
  taskRanElsewhere,
  watchForLoss,
} from './checkpoint-validation';
import { type MoveContext, TableMove } from './table-move';

export interface RecoveryContext extends MoveContext {
  readonly facts: TaskOffsets;
  readonly config: AppConfig;
}

export class StoreRecovery {
  private readonly label: string;
  private replay: ChangelogReader | undefined;

  /** The store is in `task.openStores` whenever it is open, so that closing the task closes it. */
  constructor(
    private readonly settings: StoreSettings,
    private readonly context: RecoveryContext,
  ) {
    this.label = `Store ${quote(settings.spec.name)} of task ${context.task.id}`;
  }

  /** Resolves with false if a replica must wait for the task's owner to move the table. */
  async run({ isReplica = false } = {}): Promise<boolean> {
    if (this.settings.spec.changelog.kind === 'none') {
      await this.recoverUnlogged();
      return true;
    }
    if (!isReplica) await this.refuseFallback();
    try {
      return await this.recoverLogged(isReplica);
    } catch (error) {
      if (!hasCode(error, 'CORRUPTION')) throw error;
      await this.startAfresh(`its files are damaged: ${quote(messageOf(error))}`);
      return this.recoverLogged(isReplica);
    }
  }

  /** After `run`, for a store with a changelog: keeps it up to date, as `Replay.follow` does. */
  async follow(): Promise<void> {
    await this.replay?.follow();
  }

  private async open(afresh = false, settings = this.settings): Promise<LocalStore> {
    const { openStores } = this.context.task;
    const store =
      openStores.get(this.settings.spec.name) ?? (await LocalStore.open(settings, { afresh }));
    openStores.set(store.spec.name, store);
    return store;
  }

  /** An instance chooses its tables' changelogs when it starts, and a later one may choose better. */
  private async refuseFallback(): Promise<void> {
    const { facts, log, config, signal } = this.context;
    const { spec } = this.settings;
    if (spec.changelog.kind !== 'source' || spec.changelog.isForced) return;
    const names = [
      ...decodeEntries(facts.committed.get(spec.changelog.topic)?.metadata ?? '').keys(),
    ];
    const own = serdeTopicOf(config.applicationId, spec);
    if (!names.some((name) => name.startsWith(LOGGED_PREFIX)) || facts.committed.has(own)) return;
    if (!(await untilAborted(topicExists(log, own), signal))) return;
    throw new StreambedError(
      'INVALID_STATE',
      `${this.label} was given the changelog ${quote(own)} after this instance started. Restart this instance.`,
    );
  }

  private async recoverLogged(isReplica: boolean): Promise<boolean> {
    const { task, facts, config } = this.context;
    const { spec, topic } = this.settings;
    const { checkpoint } = await this.open();
    const saved = checkpoint?.changelog;
    let changelog = facts.changelogs.get(topic);
    const table = LoggedTable.of(spec, task.subtopology, config.applicationId, facts);
    const move = table && new TableMove(table, checkpoint, this.context);
    // The partition has had no record, or an unfinished move made the files. Neither needs a warning.
    if (table && saved?.topic === table.start.topic && saved.offset === 0) await this.empty();
    if (move?.isDue) {
      if (isReplica) return false;
      changelog = await move.run({
        restoreFromChangelog: () => this.restore(table!.changelog),
        openAs: async (layout) => {
          await this.takeStore()?.close();
          return this.open(false, { ...this.settings, spec: { ...spec, ...layout } });
        },
      });
      await this.empty();
    }
    // A table's topic may have fewer partitions than its task's widest input.
    if (changelog) await this.restore(changelog);
    return true;
  }

  private async empty(): Promise<void> {
    const { directory } = this.settings;
    await this.takeStore()?.close();
    if (directory !== undefined) await deleteStoreFiles(directory);
    await this.open(true);
  }

  private async restore(lookedUp: ChangelogOffsets): Promise<LocalStore> {
    const { task, facts, config, signal } = this.context;
    const exactlyOnce = config.guarantee === 'exactly-once';
    const { spec, topic } = this.settings;
    let store = await this.open();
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
      : store.checkpoint &&
        (reasonToRebuild(store.checkpoint, target, this.context.clock.wallMs()) ??
          reasonToDropRowsAhead(store, target));
    if (!this.keepsExpiredRows(store, target, reason) && reason !== undefined)
      store = await this.startAfresh(reason);
    const global = task.subtopology.global && GlobalPartition.of(store);
    await global?.prepare(target.info.partitions, target.start, signal);
    const decoder = isSource ? task.decoderOf(topic) : undefined;
    this.replay = new ChangelogReader(store, target, decoder, this.context, global);
    const findLoss = watchForLoss(store, target);
    await this.replay.restore();
    const loss = findLoss();
    if (loss !== undefined) this.context.logger.warn(`${this.label} ${loss}`);
    return store;
  }

  /**
   * A global table has no changelog but its topic. Once retention has deleted records of that, a
   * rebuild would lose rows, so files that are merely behind are kept and brought up to date.
   */
  private keepsExpiredRows(
    { checkpoint, rows }: LocalStore,
    target: RestoreTarget,
    reason: string | undefined,
  ): boolean {
    const { task, logger } = this.context;
    const { topic, start, info } = target;
    if (!task.subtopology.global || start === 0 || !mayExpire(info)) return false;
    const saved = checkpoint?.changelog;
    const asIfCurrent = saved && { ...checkpoint, changelog: { ...saved, offset: target.limit } };
    const keeps =
      asIfCurrent !== undefined &&
      !rows.corrupt &&
      saved!.offset <= target.limit &&
      reasonToRebuild(asIfCurrent, target, this.context.clock.wallMs()) === undefined;
    const deleted = `retention has deleted the records of ${quote(topic)} below offset ${start}`;
    if (!keeps) logger.warn(`${this.label} lacks the oldest rows, because ${deleted}.`);
    else if (reason !== undefined)
      logger.warn(
        `${this.label} keeps its rows, because ${deleted}. Some may be outdated: ${reason}.`,
      );
    return keeps;
  }

  /** An end below the store's own offset would cost the store, and all rows past that end. */
  private async confirmEnd(
    { checkpoint }: LocalStore,
    first: ChangelogOffsets,
  ): Promise<ChangelogOffsets> {
    const { topic, partition } = this.settings;
    const saved = checkpoint?.changelog;
    if (saved?.topicId !== first.info.id || saved.offset <= first.end) return first;
    const request = { topic, partition, knownEnd: saved.offset };
    return { ...first, ...(await this.context.log.offsetRanges([request]))[0] };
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
    const { logger } = this.context;
    const { directory, spec } = this.settings;
    const store = this.takeStore();
    const isUnlogged = store?.checkpoint?.inputs !== undefined;
    const isOnlyCopy = isUnlogged || this.holdsExpiredRows(store);
    // Closing flushes, which damaged files can refuse.
    await store?.close().catch((error: unknown) => {
      if (isUnlogged) throw error;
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

  /** Whether the files were made from a source topic that has since lost records to retention. */
  private holdsExpiredRows(store: LocalStore | undefined): boolean {
    const saved = store?.checkpoint?.changelog;
    if (!saved || saved.offset === 0 || saved.topic !== tableTopicOf(this.settings.spec))
      return false;
    const source = this.context.facts.changelogs.get(saved.topic);
    return source?.info.id === saved.topicId && source.start > 0 && mayExpire(source.info);
  }

  /** The caller must close it. */
  private takeStore(): LocalStore | undefined {
    const { task } = this.context;
    const { name } = this.settings.spec;
    const store = task.openStores.get(name);
    task.openStores.delete(name);
    task.standbyStores.delete(name);
    return store;
  }
}
