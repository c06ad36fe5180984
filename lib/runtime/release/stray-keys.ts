// Judges from a sample of a topic's keys whether it has grown, for a topic whose earlier partition
// count nobody has recorded. A topic whose keys all follow a known hash always passes.
import { EVERY_PARTITIONER, PARTITIONERS, partitionersThatFit } from '../../log/partitioner';

/** By partition, the distinct keys of its oldest records, each with its first timestamp. */
export type KeySample = readonly (readonly {
  readonly key: Buffer;
  readonly timestamp: number;
}[])[];

/** Keys that a custom hash has placed reach this much evidence once in 2^16 times. */
const CERTAIN_BITS = 16;

/** Two partitions that have one key, if there are any. */
export function partitionsSharingKey(sample: KeySample): [number, number] | undefined {
  const places = new Map<string, number>();
  for (const [partition, keys] of sample.entries()) {
    for (const key of keys.map((each) => each.key.toString('latin1'))) {
      if (places.has(key)) return [places.get(key)!, partition];
      places.set(key, partition);
    }
  }
  return undefined;
}

/** A smaller partition count by which a known hash has placed some of the keys, if there is one. */
export function formerCountOf(sample: KeySample): number | undefined {
  let fitting = EVERY_PARTITIONER;
  for (const [partition, keys] of sample.entries())
    for (const { key } of keys)
      fitting = partitionersThatFit(fitting, key, partition, sample.length);
  if (fitting !== 0) return undefined;
  for (const { partitionOf } of PARTITIONERS) {
    const former = formerCountBy(sample, (key, count) => partitionOf(key, 0, key.length, count));
    if (former !== undefined) return former;
  }
  return undefined;
}

/** A topic can have grown several times, so each partition may add one count to those before it. */
function formerCountBy(
  sample: KeySample,
  place: (key: Buffer, count: number) => number,
): number | undefined {
  const counts = [sample.length];
  for (const [partition, keys] of sample.entries()) {
    const strays = keys.filter(({ key }) =>
      counts.every((count) => place(key, count) !== partition),
    );
    if (strays.length === 0) continue;
    let count = sample.length - 1;
    while (count > partition && strays.some(({ key }) => place(key, count) !== partition)) count--;
    if (count === partition) return undefined;
    // Keys that a partitioner pins to a partition can look the same, but did not all come first.
    const { timestamp } = strays[strays.length >> 1]!;
    if (sample.at(-1)!.some((later) => later.timestamp < timestamp)) return undefined;
    counts.push(count);
  }
  const bitsOf = (key: Buffer): number =>
    Math.log2(sample.length / new Set(counts.map((count) => place(key, count))).size);
  // Each count was chosen to fit, which takes from the evidence.
  const bits = sample.flat().reduce((sum, { key }) => sum + bitsOf(key), 0);
  return bits - (counts.length - 1) * Math.log2(sample.length) >= CERTAIN_BITS
    ? counts[1]
    : undefined;
}
