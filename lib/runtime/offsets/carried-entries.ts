// Operators commit their times with the offsets of their task's sources. When a release gives a store
// other sources, as by adding a repartition above it, its manifest carries those times across. A task
// takes them in once, and its commits then say so.
import type { CommittedOffset } from '../../log/log';
import type { CarriedEntries } from '../../topology/graph';
import {
  CARRIED_ENTRY,
  PUNCTUATED_ENTRY,
  decodeEntries,
  decodePartitionTime,
  withEntries,
} from './offset-metadata';

/** Other entries are about the offset that they are committed with. */
function belongsToOperator(name: string): boolean {
  return !name.startsWith('~') || name === PUNCTUATED_ENTRY || /^~[\w-]{7}$/.test(name);
}

/** The highest value of each operator's entry. */
export function operatorEntriesIn(
  commits: readonly CommittedOffset[],
  others: readonly CarriedEntries['entries'][] = [],
): Record<string, number> {
  const entries = new Map<string, number>();
  for (const [name, value] of [
    ...commits.flatMap(({ metadata }) => [...decodeEntries(metadata)]),
    ...others.flatMap((each) => Object.entries(each)),
  ]) {
    if (belongsToOperator(name)) entries.set(name, Math.max(value, entries.get(name) ?? value));
  }
  return Object.fromEntries(entries);
}

/** Whether a task with these commits has yet to take the entries in. */
export function isStillCarried(
  { version }: CarriedEntries,
  commits: readonly CommittedOffset[],
): boolean {
  return commits.every(({ metadata }) => decodeEntries(metadata).get(CARRIED_ENTRY) !== version);
}

/**
 * Replaces the operators' entries, since those of a topic that was not read for a while are stale.
 * `former` are the commits on the task's former sources, which may be later than the manifest.
 */
export function withCarried(
  offset: CommittedOffset,
  { version, entries }: CarriedEntries,
  former: readonly CommittedOffset[],
): CommittedOffset {
  const stale = Object.keys(operatorEntriesIn([offset])).map((name) => [name, undefined] as const);
  return withEntries(offset, {
    ...Object.fromEntries(stale),
    ...operatorEntriesIn(former, [entries]),
    [CARRIED_ENTRY]: version,
  });
}

/** A tool's commit has no metadata, and must go on showing that. */
export function isByApp({ metadata }: CommittedOffset): boolean {
  return decodePartitionTime(metadata) !== undefined;
}
