// The hashes by which Kafka's clients choose a key's partition.
const SEED = 0x9747b28c;
const MULTIPLIER = 0x5bd1e995;

/** The partition that Java's producer gives a key: 32-bit MurmurHash2 of its bytes. */
export function partitionForKey(
  bytes: Uint8Array,
  start: number,
  end: number,
  partitionCount: number,
): number {
  let hash = SEED ^ (end - start);
  let at = start;
  for (; at + 4 <= end; at += 4) {
    let word = bytes[at]! | (bytes[at + 1]! << 8) | (bytes[at + 2]! << 16) | (bytes[at + 3]! << 24);
    word = Math.imul(word, MULTIPLIER);
    hash = Math.imul(hash, MULTIPLIER) ^ Math.imul(word ^ (word >>> 24), MULTIPLIER);
  }
  if (at < end) {
    for (let shift = 0; at < end; at++, shift += 8) hash ^= bytes[at]! << shift;
    hash = Math.imul(hash, MULTIPLIER);
  }
  hash = Math.imul(hash ^ (hash >>> 13), MULTIPLIER);
  return ((hash ^ (hash >>> 15)) & 0x7fffffff) % partitionCount;
}

const CRC_TABLE = Int32Array.from({ length: 256 }, (_, byte) => {
  let crc = byte;
  for (let bit = 0; bit < 8; bit++) crc = crc & 1 ? 0xedb88320 ^ (crc >>> 1) : crc >>> 1;
  return crc;
});

/** Node has `zlib.crc32` only from 20.15 on, and it would need a Buffer for each key. */
const partitionByCrc32: typeof partitionForKey = (bytes, start, end, partitionCount) => {
  let crc = -1;
  for (let at = start; at < end; at++) crc = CRC_TABLE[(crc ^ bytes[at]!) & 0xff]! ^ (crc >>> 8);
  return (~crc >>> 0) % partitionCount;
};

const partitionByFnv1a: typeof partitionForKey = (bytes, start, end, partitionCount) => {
  let hash = 0x811c9dc5 | 0;
  for (let at = start; at < end; at++) hash = Math.imul(hash ^ bytes[at]!, 0x01000193);
  return Math.abs(hash) % partitionCount;
};

/**
 * A set of partitioners is a number with one bit for each, in this order. Global tables store such
 * sets, so a new partitioner goes at the end.
 */
export const PARTITIONERS = [
  { name: "murmur2 (Java's and Streambed's default)", partitionOf: partitionForKey },
  { name: "CRC32 (librdkafka's and node-rdkafka's default)", partitionOf: partitionByCrc32 },
  { name: "FNV-1a (Sarama's default)", partitionOf: partitionByFnv1a },
] as const;

export const EVERY_PARTITIONER = 2 ** PARTITIONERS.length - 1;

/** Returns those of a set of partitioners that put the key in this partition. */
export function partitionersThatFit(
  set: number,
  key: Uint8Array,
  partition: number,
  partitionCount: number,
): number {
  let fitting = 0;
  for (let index = 0; index < PARTITIONERS.length; index++) {
    const bit = set & (1 << index);
    if (bit && PARTITIONERS[index]!.partitionOf(key, 0, key.length, partitionCount) === partition)
      fitting |= bit;
  }
  return fitting;
}

/** Returns the first partitioner of a set, or undefined if the set is empty. */
export function firstPartitioner(set: number): (typeof PARTITIONERS)[number] | undefined {
  return set === 0 ? undefined : PARTITIONERS[31 - Math.clz32(set & -set)];
}
