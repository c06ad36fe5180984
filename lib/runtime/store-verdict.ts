// Decides whether a store's local files can be built on. The changelog is the truth.
import type { CommittedOffset } from '../log/log';
import type { Checkpoint, InputOffsets } from '../state/checkpoint';
import { STAMP_ENTRY, decodeEntries, decodePartitionTime } from './offset-metadata';
import type { ChangelogFacts } from './start-positions';
import { isCompacted } from './topic-plan';

const DEFAULT_TOMBSTONE_RETENTION_MS = 86_400_000;

export interface RestoreTarget extends ChangelogFacts {
  readonly topic: string;
  readonly timestamped: boolean;
  /** Where the restore ends: the changelog's end, or for a source topic where processing starts. */
  readonly limit: number;
  /** How far behind a store can be with nothing missing: a transaction's marker takes an offset. */
  readonly slack: number;
}

/** Why a store with a changelog must be rebuilt from it, or undefined if its tail is enough. */
export function reasonToRebuild(
  { changelog, timestamped }: Checkpoint,
  target: RestoreTarget,
): string | undefined {
  if (!changelog) return 'it was written with logging off';
  if (changelog.topic !== target.topic) return 'it was written with another changelog';
  if (changelog.topicId !== target.info.id) return 'its changelog was deleted and created again';
  if (timestamped !== target.timestamped) return 'its timestamped option has changed';
  const { offset } = changelog;
  if (offset > target.limit)
    return `it is at offset ${offset}, past the ${target.limit} that the log vouches for`;
  if (target.limit - offset <= target.slack) return undefined;
  if (offset < target.start)
    return `it is at offset ${offset}, and its changelog now starts at ${target.start}`;
  const retentionMs = Number(
    target.info.config['delete.retention.ms'] ?? DEFAULT_TOMBSTONE_RETENTION_MS,
  );
  if (isCompacted(target.info) !== false && Date.now() - changelog.currentAtMs > retentionMs) {
    return "it is behind, and older than its changelog's delete.retention.ms, so it could miss deletes";
  }
  return undefined;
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
