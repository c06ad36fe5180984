// The entries in a committed offset's metadata through which tasks learn of each other's time.
import type { CommittedOffset } from '../../log/log';
import { type StoreSpec, storedNameOf } from '../../state/partition/store-spec';
import type { Subtopology } from '../../topology/graph';
import { decodeEntries, decodePartitionTime, entryNameOf } from '../offsets/offset-metadata';
import { clockNameOf } from './time-plan';

/** The fingerprint of the last snapshot after which the task had nothing left to close. */
export const SETTLED_ENTRY = '~s';

/**
 * Operators name their clocks and numbers after a store, as in "counts idle", or after a user's
 * processor, as in "audit processor". This puts the stored name in that name's place.
 */
export function storedOwnerOf({ nodes, stores }: Subtopology, owner: string): string {
  const [name, word] = owner.split(' ') as [string, string?];
  const named = (word === 'processor' ? nodes : stores).find((each) => each.name === name);
  return named ? storedNameOf(named) + owner.slice(name.length) : owner;
}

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
  const clock = clockNameOf(spec);
  if (clock === undefined || spec.kind.type === 'key-value') return Infinity;
  const metadata = Array.from(committed, (offset) => offset.metadata);
  const saved = metadata.flatMap((text) => decodeEntries(text).get(clockEntries(clock).time) ?? []);
  const times = saved.length > 0 ? saved : metadata.map((text) => decodePartitionTime(text) ?? -1);
  return Math.max(-1, ...times) - (spec.expiry?.delayMs ?? 0);
}
