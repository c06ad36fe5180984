// Decides whether a store's local files can be built on. The changelog is the truth.
import type { CommittedOffset } from '../../log/log';
import type { ChangelogPosition, Checkpoint, InputOffsets } from '../../state/files/checkpoint';
import type { LocalStore } from '../../state/local-store';
import { ReadMode } from '../../state/native/addon';
import { KEY_VALUE, type StoreKind, isWindowedKind, layoutOf } from '../../state/native/store-kind';
import type { StoreSpec } from '../../state/partition/store-spec';
import { quote } from '../../support/errors';
import { STAMP_ENTRY, decodeEntries, decodePartitionTime } from '../offsets/offset-metadata';
import type { ChangelogOffsets } from '../offsets/start-offsets';
import { tombstoneRetentionMs } from '../topics/changelog-settings';
import { isCompacted } from '../topics/topic-layout';

export interface RestoreTarget extends ChangelogOffsets {
  readonly topic: string;
  readonly kind: StoreKind;
  readonly timestamped: boolean;
  /** Both as a TaskStore's. */
  readonly keepFrom: number;
  readonly timeLimit: number;
  /** Where the restore ends: the changelog's end, or for a source topic where processing starts. */
  readonly limit: number;
  /** How far behind a store can be with nothing missing: a transaction's marker takes an offset. */
  readonly slack: number;
  /** What the checkpoints say in place of how far the restore has come. */
  readonly savedAs?: ChangelogPosition | undefined;
}

/** A key has only its window's start, so the size decides what a row means. A join's rows have none. */
function sizeOf(kind: StoreKind): number {
  return kind.type === 'window' && !kind.duplicates ? kind.sizeMs : 0;
}

/** Says how the options that decide a store's files differ from those that wrote them, if they do. */
export function layoutChange(
  { kind = KEY_VALUE, timestamped }: Checkpoint,
  spec: Pick<StoreSpec, 'kind' | 'timestamped'>,
): string | undefined {
  const [was, is] = [layoutOf(kind), layoutOf(spec.kind)];
  if (was.type !== is.type) return `it was a ${was.type} store, and is now a ${is.type} store`;
  if (was.duplicates !== is.duplicates) return 'its duplicates option has changed';
  if (sizeOf(kind) !== sizeOf(spec.kind))
    return `its windows' size has changed from ${sizeOf(kind)} to ${sizeOf(spec.kind)} ms`;
  if (was.index !== is.index) {
    const option = isWindowedKind(kind) ? 'emit' : 'ttlMs';
    return `its ${option} option has ${is.index === 'none' ? 'removed its' : 'added a'} time index`;
  }
  if (timestamped !== spec.timestamped) return 'its timestamped option has changed';
  if (was.retentionMs !== is.retentionMs)
    return `its retention has changed from ${was.retentionMs} to ${is.retentionMs} ms`;
  return undefined;
}

/** Why neither a store's files nor its changelog can give the rows that it should have. */
export function reasonToRefuse(checkpoint: Checkpoint, target: RestoreTarget): string | undefined {
  const { changelog, kind = KEY_VALUE } = checkpoint;
  if (!changelog || changelog.offset === 0) return undefined;
  const keysOf = (of: StoreKind): string =>
    isWindowedKind(of) ? `${of.type} ${String(layoutOf(of).duplicates)} ${sizeOf(of)}` : '';
  if (changelog.topicId !== target.info.id || keysOf(kind) === keysOf(target.kind))
    return undefined;
  return `${layoutChange(checkpoint, target)!}, so its changelog's keys no longer fit`;
}

/**
 * A store's `keepFrom`, as the task that runs it last committed. Final results keep the close time
 * that they have reached under the store's name.
 */
export function committedKeepFrom(
  { name, kind }: StoreSpec,
  committed: ReadonlyMap<string, CommittedOffset>,
): number {
  const closeTimes = [...committed.values()].map(
    ({ metadata }) => decodeEntries(metadata).get(name) ?? 0,
  );
  return Math.max(0, Math.max(...closeTimes) - (kind.type === 'window' ? kind.sizeMs : 0));
}

/** Why a store with a changelog must be rebuilt from it, or undefined if its tail is enough. */
export function reasonToRebuild(
  checkpoint: Checkpoint,
  target: RestoreTarget,
  nowMs: number,
): string | undefined {
  const { changelog } = checkpoint;
  if (!changelog) return 'it was written with logging off';
  if (changelog.topic !== target.topic) return 'it was written with another changelog';
  if (changelog.topicId !== target.info.id) return 'its changelog was deleted and created again';
  const change = layoutChange(checkpoint, target);
  if (change !== undefined) return change;
  const { offset } = changelog;
  if (offset > target.limit)
    return `it is at offset ${offset}, past the ${target.limit} that the log vouches for`;
  if (target.limit - offset <= target.slack) return undefined;
  if (offset < target.start) {
    // The windows that it has missed have expired, or else its files have rows that the log has lost.
    if (isWindowedKind(target.kind)) return undefined;
    return `it is at offset ${offset}, and its changelog now starts at ${target.start}`;
  }
  // A versioned store's changelog is compacted under Java, so it may have been until just now.
  const mayLackDeletes = isCompacted(target.info) !== false || target.kind.type === 'versioned';
  if (mayLackDeletes && nowMs - changelog.currentAtMs > tombstoneRetentionMs(target.info)) {
    return "it is behind, and older than its changelog's delete.retention.ms, so it could miss deletes";
  }
  return undefined;
}

/**
 * Why a window or session store that its changelog has left behind must be rebuilt. A task deletes
 * records once their rows have expired or were logged again, but it does not repeat a delete.
 */
export function reasonToDropRowsAhead(
  { checkpoint, rows }: LocalStore,
  target: RestoreTarget,
): string | undefined {
  const offset = checkpoint?.changelog?.offset ?? target.start;
  if (!isWindowedKind(target.kind) || target.start - offset <= target.slack) return undefined;
  const horizon = target.timeLimit - layoutOf(target.kind).retentionMs;
  if (rows.expiryTime >= horizon || rows.storeTime(ReadMode.committed) < horizon) return undefined;
  return `it is at offset ${offset}, and its changelog now starts at ${target.start}`;
}

/**
 * Call it before a restore, and its result afterwards. That says what the store lacks, if records
 * that it had not read were deleted before they had expired.
 */
export function watchForLoss(store: LocalStore, target: RestoreTarget): () => string | undefined {
  const { topic, kind, start, slack } = target;
  const offset = store.checkpoint?.changelog?.offset ?? start;
  if (!isWindowedKind(kind) || start - offset <= slack) return () => undefined;
  const timeBefore = store.rows.expiryTime;
  return () => {
    // A task deletes records only once all that precede them have expired, so this was not a task.
    const elapsedMs = store.rows.expiryTime - timeBefore;
    if (timeBefore < 0 || elapsedMs > layoutOf(kind).retentionMs) return undefined;
    return `keeps its files, but lacks the changes at offsets ${offset} to ${start - 1} of ${quote(topic)}, which were deleted too early. Reset the app to process its input anew.`;
  };
}

/**
 * Whether the commit that a journal was written for took effect, even in part, without the store
 * getting it. A commit that holds more than its input's writes is known by its stamp.
 */
export function journalIsDue(
  journal: InputOffsets,
  before: InputOffsets | undefined,
  committed: ReadonlyMap<string, CommittedOffset>,
): boolean {
  const { [STAMP_ENTRY]: stamp, ...offsets } = journal;
  const stamps = [...committed.values()].map(({ metadata }) =>
    decodeEntries(metadata).get(STAMP_ENTRY),
  );
  if (stamp !== undefined && stamps.includes(stamp)) return true;
  const advanced = Object.entries(offsets).filter(([topic, offset]) => offset !== before?.[topic]);
  return advanced.some(([topic, offset]) => (committed.get(topic)?.offset ?? -1) >= offset);
}

/**
 * Whether another instance has processed input that a store with logging off never saw. An
 * operator who moves the offsets, to skip a record, commits no partition time.
 */
export function taskRanElsewhere(
  inputs: InputOffsets,
  committed: ReadonlyMap<string, CommittedOffset>,
): boolean {
  return Object.entries(inputs).some(([topic, offset]) => {
    const now = committed.get(topic);
    return (
      now !== undefined && now.offset > offset && decodePartitionTime(now.metadata) !== undefined
    );
  });
}
