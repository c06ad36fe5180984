// The control topic's records of how far the app has read the inputs that feed its stores. A tool
// that moves an offset overwrites the only other trace of that.
//
// A run of a task writes `running/…` before it commits any progress, and `stopped/…` after its last
// commit. They have separate keys, since one owner's stop can arrive after the next one's start.
import { type CommittedOffset, type TopicPartition, keyOfPartition } from '../../log/log';
import type { ControlEntry, ControlRecord } from '../topics/control-topic';

const ORIGIN_KEY = 'origin';

export type Records = ReadonlyMap<string, Pick<ControlRecord, 'value'>>;

/** An input topic, and the stores that have taken its records. */
export interface Feed {
  readonly topicId: string;
  /** The id of each store's changelog topic, or the store's name if it has none. */
  readonly stores: readonly string[];
}

/** What the app had when its first task started with this control topic. */
export interface Origin {
  /** The app had neither state nor commits of its own, because it was new or had been reset. */
  readonly isFresh: boolean;
  /** The group had offsets, be they a tool's. */
  readonly hadOffsets: boolean;
  /** The inputs that Java or an earlier release had read, without a record of how far. */
  readonly inherited: readonly (Feed & { readonly topic: string })[];
}

interface Position {
  /** Names a run. Null stands for those that came before the origin. */
  readonly run: string | null;
  readonly offset: number;
  readonly metadata: string;
}

export interface Progress extends Feed, Position {
  /** The app got exactly as far as `offset`. Otherwise it got at least as far. */
  readonly isExact: boolean;
}

export function originEntry(origin: Origin): ControlEntry {
  return [ORIGIN_KEY, origin];
}

export function originIn(records: Records): Origin | undefined {
  return (records.get(ORIGIN_KEY)?.value ?? undefined) as Origin | undefined;
}

const runningKey = (at: TopicPartition): string => `running/${keyOfPartition(at)}`;
const stoppedKey = (at: TopicPartition): string => `stopped/${keyOfPartition(at)}`;

export function runningEntry(run: string, feed: Feed, at: CommittedOffset): ControlEntry {
  return [runningKey(at), { run, ...feed, offset: at.offset, metadata: at.metadata }];
}

export function stoppedEntry(run: string | null, at: CommittedOffset): ControlEntry {
  return [stoppedKey(at), { run, offset: at.offset, metadata: at.metadata }];
}

/** Those of the records that `progressIn` and `isAccepted` read for these partitions. */
export function recordsOf(records: Records, partitions: readonly TopicPartition[]): Records {
  const keys = [ORIGIN_KEY, ...partitions.flatMap((at) => [runningKey(at), stoppedKey(at)])];
  return new Map(keys.map((key) => [key, { value: records.get(key)?.value ?? null }]));
}

/** Undefined if no store is known to have taken records of the partition. */
export function progressIn(records: Records, at: TopicPartition): Progress | undefined {
  const inherited = originIn(records)?.inherited.find(({ topic }) => topic === at.topic);
  const running =
    (records.get(runningKey(at))?.value as (Feed & Position) | undefined) ??
    (inherited && { ...inherited, run: null, offset: 0, metadata: '' });
  if (!running) return undefined;
  const stopped = records.get(stoppedKey(at))?.value as Position | undefined;
  const isExact = stopped?.run === running.run;
  return { ...running, ...(isExact && stopped), isExact };
}

export type Direction = 'back' | 'forward' | 'unknown';

/** Where a tool has moved an offset. "Forward" includes the very place at which the app stopped. */
export function directionOf(offset: number, progress: Progress, logEnd: number): Direction {
  if (offset < progress.offset) return 'back';
  return progress.isExact || offset >= logEnd ? 'forward' : 'unknown';
}

/** Makes the next start take this offset for the place at which the app stopped. */
export function acceptingEntry(records: Records, at: CommittedOffset): ControlEntry {
  const progress = progressIn(records, at);
  // The times of a later offset would make the records before it late.
  const metadata = progress && at.offset >= progress.offset ? progress.metadata : '';
  return stoppedEntry(progress?.run ?? null, { ...at, metadata });
}

/** Whether the app's last run stopped at this offset, or the user has accepted it since. */
export function isAccepted(records: Records, at: CommittedOffset): boolean {
  const stopped = records.get(stoppedKey(at))?.value as Position | undefined;
  return stopped?.offset === at.offset && stopped.run === (progressIn(records, at)?.run ?? null);
}
