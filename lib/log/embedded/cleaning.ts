// Purging and compaction, as steps of bounded size. A step is one atomic write that also holds its
// progress, so any process can take the next one.
//
// A compaction pass first indexes new records, with one row for the latest offset of each key, and
// then sweeps the partition from its start, dropping each record that the index has superseded.
import type { RocksDB } from '../../rocksdb';
import { ByteWriter } from '../../support/bytes';
import { PREFIX_SIZE, RecordCursor } from '../batch';
import { CHUNK_BYTES, type Chunk, NEVER, type Sweep } from './format';
import { Change, type Partition } from './partition';

/** Purging parses no records, so its steps can be longer than those of compaction. */
const PURGE_STEP_BYTES = 16 * CHUNK_BYTES;

export interface Step {
  readonly change: Change;
  /** How many bytes of the partition the step covered. */
  readonly bytes: number;
}

export function purgeStep(partition: Partition, now: number): Step | undefined {
  const { retentionMs } = partition.policy;
  if (retentionMs === Infinity || now <= partition.purgeNotBefore) return undefined;
  const { start, end } = partition.state;
  const chunks = partition.chunks(start, end, PURGE_STEP_BYTES);
  const expired = takeWhile(chunks, ({ newest }) => newest + retentionMs < now);
  const last = expired.at(-1);
  if (!last) {
    partition.purgeNotBefore = (chunks[0]?.newest ?? now) + retentionMs;
    return undefined;
  }
  const change = new Change();
  change.deleteBefore(partition, last.end);
  return { change, bytes: sizeOf(expired) };
}

/** A pass is due once the new records outweigh both the compacted ones and `minDirtyBytes`. */
export function compactionStep(
  db: RocksDB,
  partition: Partition,
  now: number,
  minDirtyBytes: number,
): Step | undefined {
  const { state, policy } = partition;
  if (!policy.compacts) return undefined;
  const threshold = Math.max(minDirtyBytes, state.cleanBytes);
  if (
    state.sweep ||
    state.indexedBytes >= threshold ||
    state.tombstonesSince + policy.deleteRetentionMs <= now
  ) {
    return sweepStep(db, partition, now);
  }
  return state.indexedBytes + state.unindexedBytes >= threshold
    ? indexStep(partition, now)
    : undefined;
}

function indexStep(partition: Partition, now: number): Step | undefined {
  if (now < partition.indexNotBefore) return undefined;
  const { state, keys } = partition;
  const lagMs = partition.policy.compactionLagMs;
  const chunks = partition.chunks(Math.max(state.start, state.indexedTo), state.end, CHUNK_BYTES);
  const compactable = takeWhile(chunks, ({ newest }) => lagMs === 0 || newest + lagMs <= now);
  if (chunks[0] && compactable.length === 0) {
    partition.indexNotBefore = chunks[0].newest + lagMs;
    return undefined;
  }
  const change = new Change();
  for (const [key, offset] of latestOffsets(compactable)) {
    const value = Buffer.allocUnsafe(8);
    value.writeDoubleLE(offset);
    change.batch.put(keys.index(key), value);
  }
  const bytes = sizeOf(compactable);
  const indexedTo = compactable.at(-1)?.end ?? state.end;
  change.update(partition, {
    indexedTo,
    indexedBytes: state.indexedBytes + bytes,
    unindexedBytes: indexedTo === state.end ? 0 : state.unindexedBytes - bytes,
  });
  return { change, bytes };
}

function sweepStep(db: RocksDB, partition: Partition, now: number): Step {
  const { state, keys } = partition;
  let sweep: Sweep = state.sweep ?? { at: 0, bytes: 0, tombstonesSince: NEVER };
  const chunks = partition.chunks(Math.max(state.start, sweep.at), state.indexedTo, CHUNK_BYTES);
  const change = new Change();
  const last = chunks.at(-1);
  if (!last) {
    change.batch.deleteRange(keys.indexStart, keys.indexEnd);
    const { bytes: cleanBytes, tombstonesSince } = sweep;
    change.update(partition, { sweep: null, indexedBytes: 0, cleanBytes, tombstonesSince });
    return { change, bytes: 0 };
  }

  const latest = latestOffsets(chunks);
  const names = [...latest.keys()];
  for (const [at, indexed] of db.getMany(names.map((key) => keys.index(key))).entries()) {
    if (indexed) latest.set(names[at]!, indexed.readDoubleLE());
  }
  const { deleteRetentionMs } = partition.policy;
  const kept = merge(chunks.flatMap((chunk) => survivors(chunk, latest, now, deleteRetentionMs)));
  const untouched = new Set(chunks.filter((chunk) => kept.includes(chunk)));
  for (const chunk of chunks) if (!untouched.has(chunk)) change.batch.delete(keys.chunk(chunk.end));
  for (const chunk of kept) if (!untouched.has(chunk)) change.putChunk(partition, chunk);
  sweep = {
    at: last.end,
    bytes: sweep.bytes + sizeOf(kept),
    tombstonesSince: Math.min(sweep.tombstonesSince, ...kept.map((chunk) => chunk.tombstonesSince)),
  };
  change.update(partition, { sweep });
  partition.purgeNotBefore = -Infinity;
  return { change, bytes: sizeOf(chunks) };
}

/** What is left of a chunk: itself if nothing changes, and none if no record stays. */
function survivors(
  chunk: Chunk,
  latest: ReadonlyMap<string, number>,
  now: number,
  deleteRetentionMs: number,
): Chunk[] {
  const dropsTombstones = chunk.tombstonesSince + deleteRetentionMs <= now;
  const kept = new ByteWriter(chunk.records.length);
  let tombstonesSince = NEVER;
  for (const cursor = new RecordCursor().load(chunk.records); cursor.next();) {
    if (cursor.offset < latest.get(keyOf(cursor))!) continue;
    if (cursor.valueLength < 0) {
      if (dropsTombstones) continue;
      tombstonesSince = chunk.tombstonesSince === NEVER ? now : chunk.tombstonesSince;
    }
    kept.writeBytes(chunk.records, cursor.start, cursor.end);
  }
  if (kept.length === 0) return [];
  const same = kept.length === chunk.records.length && tombstonesSince === chunk.tombstonesSince;
  return [same ? chunk : { ...chunk, tombstonesSince, records: kept.written() }];
}

/** Joins neighbours that fit in one chunk, unless their tombstones expire at different times. */
function merge(chunks: readonly Chunk[]): Chunk[] {
  const merged = [];
  for (let first = 0, next = 0; first < chunks.length; first = next) {
    let { newest, tombstonesSince } = chunks[first]!;
    let bytes = chunks[first]!.records.length;
    for (let chunk; (chunk = chunks[++next]);) {
      const since = chunk.tombstonesSince;
      if (tombstonesSince !== since && tombstonesSince !== NEVER && since !== NEVER) break;
      if ((bytes += chunk.records.length) > CHUNK_BYTES) break;
      newest = Math.max(newest, chunk.newest);
      tombstonesSince = Math.min(tombstonesSince, since);
    }
    const last = chunks[next - 1]!;
    if (next === first + 1) merged.push(last);
    else {
      const records = Buffer.concat(chunks.slice(first, next).map((chunk) => chunk.records));
      merged.push({ end: last.end, newest, tombstonesSince, records });
    }
  }
  return merged;
}

function latestOffsets(chunks: readonly Chunk[]): Map<string, number> {
  const latest = new Map<string, number>();
  const cursor = new RecordCursor();
  for (const { records } of chunks) {
    for (cursor.load(records); cursor.next();) latest.set(keyOf(cursor), cursor.offset);
  }
  return latest;
}

function keyOf({ bytes, start, valueStart }: RecordCursor): string {
  return bytes.toString('latin1', start + PREFIX_SIZE, valueStart);
}

function sizeOf(chunks: readonly Chunk[]): number {
  return chunks.reduce((sum, { records }) => sum + records.length, 0);
}

function takeWhile(chunks: readonly Chunk[], test: (chunk: Chunk) => boolean): Chunk[] {
  const count = chunks.findIndex((chunk) => !test(chunk));
  return chunks.slice(0, count < 0 ? undefined : count);
}
