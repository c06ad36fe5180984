// The stored format, which docs/embedded-log.md lays out. A change here needs a new VERSION.
import { createHash } from 'node:crypto';
import { open, readFile, rename, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { StreambedError, quote } from '../../support/errors';
import type { TopicPartition } from '../log';

const VERSION = 1;
const VERSION_FILE = 'FORMAT';
export const DATABASE_DIRECTORY = 'db';

/** Stands for an infinite time, which JSON cannot hold. */
export const NEVER = Number.MAX_SAFE_INTEGER;

/** A chunk is larger only if its one record is. */
export const CHUNK_BYTES = 64 * 1024;
const CHUNK_HEADER_BYTES = 16;
/** Keys from this length on are indexed by a digest, padded so that no shorter key equals it. */
const LONG_KEY_BYTES = 256;

/** A run of one partition's records. */
export interface Chunk {
  /** Above the offsets of its records, and at or below those of the next chunk. */
  readonly end: number;
  /** The latest of its records' timestamps and append times. */
  readonly newest: number;
  /** When compaction first kept its tombstones, or NEVER. */
  readonly tombstonesSince: number;
  /** A packed batch. */
  readonly records: Buffer;
}

export interface StoredTopic {
  readonly id: string;
  /** Identifies the topic in RocksDB keys. */
  readonly number: number;
  readonly partitions: number;
  readonly config: Readonly<Record<string, string>>;
}

/** How far a compaction pass has come in rewriting the chunks, and what it has kept so far. */
export interface Sweep {
  readonly at: number;
  readonly bytes: number;
  readonly tombstonesSince: number;
}

export interface PartitionState {
  readonly start: number;
  readonly end: number;
  /** Records below this offset were swept, or have their keys in the index. */
  readonly indexedTo: number;
  /** The byte counts only decide when to compact. Purging may leave them too high. */
  readonly unindexedBytes: number;
  readonly indexedBytes: number;
  readonly cleanBytes: number;
  /** The earliest `tombstonesSince` of the partition's chunks. */
  readonly tombstonesSince: number;
  readonly sweep: Sweep | null;
}

export const EMPTY_PARTITION: PartitionState = {
  start: 0,
  end: 0,
  indexedTo: 0,
  unindexedBytes: 0,
  indexedBytes: 0,
  cleanBytes: 0,
  tombstonesSince: NEVER,
  sweep: null,
};

export const TOPIC_KEYS = { gte: Buffer.from('t'), lt: Buffer.from('u') };

export function topicKey(name: string): Buffer {
  return Buffer.from(`t${name}`);
}

export function offsetKey(applicationId: string, { topic, partition }: TopicPartition): Buffer {
  return Buffer.from(`o${applicationId}/${topic}/${partition}`);
}

export const OFFSET_KEYS = { gte: Buffer.from('o'), lt: Buffer.from('p') };

/** No application id or topic has a slash in its name. */
export function parseOffsetKey(key: Buffer): TopicPartition & { group: string } {
  const [group = '', topic = '', partition] = key.toString('utf8', 1).split('/');
  return { group, topic, partition: Number(partition) };
}

/** A letter for the kind of row, and then each number as a big-endian u32. */
function prefixOf(kind: string, ...numbers: number[]): Buffer {
  const key = Buffer.alloc(1 + 4 * numbers.length, kind);
  for (const [index, number] of numbers.entries()) key.writeUInt32BE(number, 1 + 4 * index);
  return key;
}

/** The ranges of keys that hold all rows of a topic's partitions. */
export function partitionRanges(topic: number): [gte: Buffer, lt: Buffer][] {
  return ['c', 'k', 'p'].map((kind) => [prefixOf(kind, topic), prefixOf(kind, topic + 1)]);
}

/** The keys of one partition's rows. */
export class PartitionKeys {
  readonly state: Buffer;
  readonly indexStart: Buffer;
  readonly indexEnd: Buffer;
  private readonly chunkStart: Buffer;

  constructor(topicNumber: number, partition: number) {
    this.state = prefixOf('p', topicNumber, partition);
    this.indexStart = prefixOf('k', topicNumber, partition);
    this.indexEnd = prefixOf('k', topicNumber, partition + 1);
    this.chunkStart = prefixOf('c', topicNumber, partition);
  }

  chunk(end: number): Buffer {
    const key = Buffer.concat([this.chunkStart], this.chunkStart.length + 8);
    key.writeBigUInt64BE(BigInt(end), this.chunkStart.length);
    return key;
  }

  /** `key` is a record's key, read as Latin-1. */
  index(key: string): Buffer {
    const name =
      key.length < LONG_KEY_BYTES
        ? key
        : createHash('sha256').update(key, 'latin1').digest('hex').padEnd(LONG_KEY_BYTES);
    const row = Buffer.allocUnsafe(this.indexStart.length + name.length);
    row.set(this.indexStart);
    row.write(name, this.indexStart.length, 'latin1');
    return row;
  }
}

export function encodeChunk({ newest, tombstonesSince, records }: Omit<Chunk, 'end'>): Buffer {
  const value = Buffer.allocUnsafe(CHUNK_HEADER_BYTES + records.length);
  value.writeDoubleLE(newest, 0);
  value.writeDoubleLE(tombstonesSince, 8);
  value.set(records, CHUNK_HEADER_BYTES);
  return value;
}

export function decodeChunk(key: Buffer, value: Buffer): Chunk {
  return {
    end: Number(key.readBigUInt64BE(key.length - 8)),
    newest: value.readDoubleLE(0),
    tombstonesSince: value.readDoubleLE(8),
    records: value.subarray(CHUNK_HEADER_BYTES),
  };
}

export function encodeJson(value: unknown): Buffer {
  return Buffer.from(JSON.stringify(value));
}

export function decodeJson(value: Buffer): unknown {
  return JSON.parse(value.toString());
}

/**
 * Returns whether the directory has a format version, and throws unless it is ours. The version is
 * a file of its own, because merely opening a RocksDB database changes it.
 */
export async function checkVersion(directory: string): Promise<boolean> {
  const path = join(directory, VERSION_FILE);
  let text;
  try {
    text = await readFile(path, 'latin1');
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'ENOENT') return false;
    throw error;
  }
  const version = Number(/^[1-9]\d*(?=\r?\n)/.exec(text)?.[0]);
  if (version === VERSION) return true;
  if (version > VERSION) {
    throw new StreambedError(
      'NEWER_FORMAT',
      `The embedded log in ${quote(directory)} has format ${version}, but this release reads only format ${VERSION}. Upgrade streambed, or use another stateDir.`,
    );
  }
  throw new StreambedError(
    'CORRUPTION',
    `${quote(path)} holds no format version. Restore it from a backup, or use another stateDir.`,
  );
}

export async function writeVersion(directory: string): Promise<void> {
  const path = join(directory, VERSION_FILE);
  await writeFile(`${path}.new`, `${VERSION}\n`, { flush: true });
  await rename(`${path}.new`, path);
  // RocksDB syncs its own directory, but not its parents. Windows cannot sync a directory.
  if (process.platform === 'win32') return;
  for (const parent of [directory, dirname(directory)]) {
    const handle = await open(parent, 'r');
    await handle.sync().finally(() => handle.close());
  }
}
