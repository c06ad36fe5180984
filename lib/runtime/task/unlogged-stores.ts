// The rules for stores with logging off. Such a store has no changelog, so its files are the only
// copy of its rows. Each commit therefore syncs its frozen generation to a journal before Kafka
// commits. After a crash, the committed offsets say whether that journal belongs in the store.
import type { CommittedOffset } from '../../log/log';
import type { Checkpoint, InputOffsets } from '../../state/files/checkpoint';
import { readJournal, writeJournal } from '../../state/files/journal';
import { layoutChange } from '../../state/files/layout-change';
import type { LocalStore, StoreSettings } from '../../state/local-store';
import type { StoreSpec } from '../../state/partition/store-spec';
import type { Clock } from '../../support/clock';
import { StreambedError, hasCode, quote } from '../../support/errors';
import type { Logger } from '../../support/logger';
import { STAMP_ENTRY, decodeEntries, decodePartitionTime } from '../offsets/offset-metadata';
import type { TaskOffsets } from '../offsets/start-offsets';
import { committedTimeLimit } from '../time/entries';

export function isLogged({ changelog }: StoreSpec): boolean {
  return changelog.kind !== 'none';
}

/** Whether the files with this checkpoint must never be deleted, whatever their store is today. */
export function wasUnlogged(checkpoint: Checkpoint | undefined): boolean {
  return checkpoint !== undefined && !checkpoint.changelog;
}

/** The journals of one run's unlogged stores. */
export class Journals {
  private readonly stores: readonly LocalStore[];
  private stamp: number;

  constructor(
    stores: readonly LocalStore[],
    starts: readonly CommittedOffset[],
    private readonly clock: Clock,
  ) {
    this.stores = stores.filter(({ spec }) => !isLogged(spec));
    this.stamp = Math.max(0, ...stampsOf(starts));
  }

  /**
   * Timers and resumable work can write without moving an offset. Their commit gets a stamp that no
   * earlier commit of the task has had, by which a recovery knows whether it took effect.
   */
  stampFor(hasWrittenWithoutInput: boolean): number | undefined {
    if (!hasWrittenWithoutInput || this.stores.length === 0) return undefined;
    return (this.stamp = Math.max(this.stamp + 1, this.clock.wallMs()));
  }

  /** The jobs that sync each store's frozen generation, for the commit of these offsets. */
  writes(inputs: InputOffsets, stamp: number | undefined): (() => Promise<void>)[] {
    const proof = stamp === undefined ? inputs : { ...inputs, [STAMP_ENTRY]: stamp };
    return this.stores.map((store) => () => store.journal(proof));
  }
}

interface UnloggedRecovery {
  readonly settings: StoreSettings;
  /** Names the store and its task in messages. */
  readonly label: string;
  open(): Promise<LocalStore>;
  /** Sets the files aside with a warning, and opens the store empty. */
  startAfresh(reason: string): Promise<LocalStore>;
}

/** Opens the store, and makes it agree with what the group has committed. */
export async function recoverUnlogged(
  recovery: UnloggedRecovery,
  offsets: TaskOffsets,
  logger: Logger,
): Promise<void> {
  const { label, settings } = recovery;
  const { timestamped } = settings.spec;
  const { committed, starts } = offsets;
  try {
    let store = await recovery.open();
    if (store.rows.corrupt) throw new StreambedError('CORRUPTION', 'A read failed its checksum');
    const change = store.checkpoint && layoutChange(store.checkpoint, settings.spec);
    if (change !== undefined) {
      throw new StreambedError(
        'INVALID_TOPOLOGY',
        `${label} cannot be opened: ${change}, and with logging off it cannot be rebuilt. ` +
          'Put the option back, or give the store a new name.',
      );
    }
    await settleJournal(store, offsets);
    if (taskRanElsewhere(store.checkpoint?.inputs ?? {}, offsets)) {
      store = await recovery.startAfresh(
        'its task has since run on another instance, and it has no changelog',
      );
    } else if (!store.checkpoint && [...committed.values()].some(({ offset }) => offset > 0)) {
      logger.warn(`${label} starts empty: it has no changelog, and its task has run before.`);
    }
    // The next journal is judged by how its offsets differ from these.
    const inputs = Object.fromEntries(starts.map(({ topic, offset }) => [topic, offset]));
    await store.restore([], { timestamped, inputs }, 0, -1);
  } catch (cause) {
    if (!hasCode(cause, 'CORRUPTION')) throw cause;
    throw new StreambedError(
      'CORRUPTION',
      `${label} is damaged, and with logging off it has no other copy. Restore ` +
        `${quote(settings.directory ?? '')} from a backup, or remove it to start empty. ${cause.message}`,
      { cause },
    );
  }
}

/** Applies a journal that a crash or a rollback has left, if its commit took effect, and drops it. */
async function settleJournal(store: LocalStore, { committed }: TaskOffsets): Promise<void> {
  const journal = store.heldJournal ?? readJournal(store.db);
  if (!journal) return;
  const { inputs, batches } = journal;
  const { [STAMP_ENTRY]: stamp, ...offsets } = inputs;
  // Without a transaction, only some of the offsets may have been committed. One is enough.
  const tookEffect =
    (stamp !== undefined && stampsOf([...committed.values()]).includes(stamp)) ||
    Object.entries(offsets).some(
      ([topic, offset]) =>
        offset !== store.checkpoint?.inputs?.[topic] &&
        (committed.get(topic)?.offset ?? -1) >= offset,
    );
  if (tookEffect) {
    const timeLimit = committedTimeLimit(store.spec, committed.values());
    await store.restore(batches, { timestamped: store.spec.timestamped, inputs }, 0, timeLimit);
  }
  store.heldJournal = undefined;
  if (store.journalled) await writeJournal(store.db, undefined);
}

function stampsOf(offsets: readonly CommittedOffset[]): number[] {
  return offsets.flatMap(({ metadata }) => decodeEntries(metadata).get(STAMP_ENTRY) ?? []);
}

/**
 * Whether another instance has processed input that the store never saw. Offsets that were moved
 * with a tool, as to skip a record, do not count: they have no partition time.
 */
function taskRanElsewhere(inputs: InputOffsets, { committed }: TaskOffsets): boolean {
  return Object.entries(inputs).some(([topic, offset]) => {
    const now = committed.get(topic);
    return (
      now !== undefined && now.offset > offset && decodePartitionTime(now.metadata) !== undefined
    );
  });
}
