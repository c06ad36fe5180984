// Decides whether a task's input may be a repeat, which under at-least-once it is after a crash.
// An owner that stops in order says so in its last commit, and the next owner takes that back
// before it produces anything. So a task whose offsets do not say it may have left results of
// input that it never committed.
import type { CommittedOffset, OffsetRange } from '../../log/log';
import { CLOSED_ENTRY, decodeEntries, withEntries } from './offset-metadata';

/**
 * Whether nothing was produced for the input from these offsets on. A task without offsets has
 * never run, unless its changelogs show that its offsets have expired or were deleted.
 */
export function startsClean(
  committed: readonly CommittedOffset[],
  ownChangelogs: readonly OffsetRange[],
): boolean {
  if (committed.length === 0) return ownChangelogs.every(({ end }) => end === 0);
  // Java carries the entry along as it moves the offset, so it counts only at its own offset.
  return committed.every(
    ({ offset, metadata }) => decodeEntries(metadata).get(CLOSED_ENTRY) === offset,
  );
}

export function asOpen(committed: CommittedOffset): CommittedOffset {
  return withEntries(committed, { [CLOSED_ENTRY]: undefined });
}

export function asClosed(committed: CommittedOffset): CommittedOffset {
  return withEntries(committed, { [CLOSED_ENTRY]: committed.offset });
}
