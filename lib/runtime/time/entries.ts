// The entries in a committed offset's metadata through which tasks learn of each other's time.
import type { CommittedOffset } from '../../log/log';
import { type StoreSpec, storedNameOf } from '../../state/partition/store-spec';
import { decodeEntries, decodePartitionTime, entryNameOf } from '../offsets/offset-metadata';

/** The fingerprint of the last snapshot after which the task had nothing left to close. */
export const SETTLED_ENTRY = '~s';

/** Stands in for the watermark of a sink that has none yet in this release. */
export const UNPUBLISHED = -2;

/** Takes the stored name of the clock, as `sinkEntries` does that of the sink. */
export const clockEntries = (clock: string): { time: string; latest: string } => ({
  time: entryNameOf(clock),
  latest: entryNameOf(`${clock} latest`),
});

/** The names of the entries that hold the watermark of what the task has written to a sink. */
export const sinkEntries = (sink: string): { time: string; heldFrom: string } => ({
  time: entryNameOf(`${sink} watermark`),
  heldFrom: entryNameOf(`${sink} held from`),
});

/**
 * The time by which a restore may let a store's rows expire: that of its clock at the task's last
 * commit. The changelog can be far ahead of it. Java commits only the task's stream time.
 */
export function committedTimeLimit(spec: StoreSpec, committed: Iterable<CommittedOffset>): number {
  if (spec.kind.type === 'key-value') return Infinity;
  const clock = spec.expiry?.storedClock ?? spec.expiry?.clock ?? storedNameOf(spec);
  const metadata = Array.from(committed, (offset) => offset.metadata);
  const saved = metadata.flatMap((text) => decodeEntries(text).get(clockEntries(clock).time) ?? []);
  const times = saved.length > 0 ? saved : metadata.map((text) => decodePartitionTime(text) ?? -1);
  return Math.max(-1, ...times) - (spec.expiry?.delayMs ?? 0);
}
