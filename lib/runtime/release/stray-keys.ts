// Judges from a sample of a topic's keys whether it has grown. A topic whose keys all follow a known
// hash always passes. A stray is a key that is not where its hash would put it now.
import { PARTITIONERS } from '../../log/partitioner';

interface SampledKey {
  readonly key: Buffer;
  readonly timestamp: number;
}

/** By partition, the distinct keys of its oldest records, each with its first timestamp. */
export type KeySample = readonly (readonly SampledKey[])[];

type Place = (key: Buffer, partitionCount: number) => number;

/** Keys that a custom hash has placed reach this much evidence once in 2^16 times. */
const CERTAIN_BITS = 16;
/** Fewer strays may be keys that a partitioner pins to a partition. */
const LEAST_STRAYS = 8;
/** One key in several partitions may be a constant, under which each task keeps a partial total. */
const LEAST_SHARED = 2;
/** The share of a new partition's keys that may have timestamps from before the topic grew. */
const LATE_SHARE = 1 / 8;

/** For each key that is in several partitions, the first two of them. */
export function sharedKeysIn(sample: KeySample): number[][] {
  const places = new Map<string, number[]>();
  for (const [partition, keys] of sample.entries()) {
    for (const id of keys.map(({ key }) => key.toString('latin1')))
      places.set(id, [...(places.get(id) ?? []), partition].slice(0, 2));
  }
  return [...places.values()].filter(({ length }) => length === 2);
}

export interface SampleFacts {
  /** How many bytes of a window end each key. A producer may leave them out of the hash. */
  readonly timeSize?: number;
  /** The topic is known to have grown, so one stray is enough. */
  readonly hasGrown?: boolean;
}

/** A smaller partition count by which a known hash has placed some of the keys, if there is one. */
export function formerCountOf(
  sample: KeySample,
  { timeSize = 0, hasGrown = false }: SampleFacts = {},
): number | undefined {
  const places = [...new Set([0, timeSize])].flatMap((suffix) =>
    PARTITIONERS.map(({ partitionOf }): Place => {
      return (key, count) => partitionOf(key, 0, Math.max(0, key.length - suffix), count);
    }),
  );
  const fitsNow = (place: Place): boolean =>
    sample.every((keys, at) => keys.every(({ key }) => place(key, sample.length) === at));
  if (places.some(fitsNow)) return undefined;
  for (const place of places) {
    const counts = countsThatFit(sample, place);
    if (counts && (hasGrown || isConvincing(sample, place, counts))) return counts[1];
  }
  return undefined;
}

/**
 * The present partition count, and then smaller ones by which the strays were placed. A topic can
 * have grown several times, so each partition may add one count to those before it.
 */
function countsThatFit(sample: KeySample, place: Place): number[] | undefined {
  const counts = [sample.length];
  for (const [partition, keys] of sample.entries()) {
    const rest = keys.filter(({ key }) => counts.every((count) => place(key, count) !== partition));
    if (rest.length === 0) continue;
    let count = sample.length - 1;
    while (count > partition && rest.some(({ key }) => place(key, count) !== partition)) count--;
    if (count === partition) return undefined;
    counts.push(count);
  }
  return counts;
}

/** Whether neither chance nor a partitioner that pins some keys is a likely reason for the fit. */
function isConvincing(sample: KeySample, place: Place, counts: readonly number[]): boolean {
  const { length } = sample;
  const times = sample
    .flatMap((keys, partition) => keys.filter(({ key }) => place(key, length) !== partition))
    .map(({ timestamp }) => timestamp)
    .sort((left, right) => left - right);
  // Pinned keys would not have come before those of the newest partition.
  const newest = sample.at(-1)!;
  const earlier = newest.filter(({ timestamp }) => timestamp < times[times.length >> 1]!);
  if (earlier.length > Math.ceil(newest.length * LATE_SHARE)) return false;
  if (sharedKeysIn(sample).length >= LEAST_SHARED) return true;

  const bitsOf = ({ key }: SampledKey): number =>
    Math.log2(length / new Set(counts.map((count) => place(key, count))).size);
  const bits = sample.flat().reduce((sum, key) => sum + bitsOf(key), 0);
  // Each smaller count was chosen to fit, which takes from the evidence.
  const chosenBits = (counts.length - 1) * Math.log2(length);
  return times.length >= LEAST_STRAYS && bits - chosenBits >= CERTAIN_BITS;
}
