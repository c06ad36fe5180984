import { ByteWriter } from '../../support/bytes';
import { StreambedError } from '../../support/errors';
import { OFFSET, ORIGIN, PARTITION, PREFIX_SIZE, RecordCursor } from '../batch';
import { DeliveryError, type PartitionOffset } from '../log';
import { CHUNK_BYTES, NEVER } from './format';
import type { Change, Partition } from './partition';

/** About what Kafka counts for a batch of one record, besides its key, value and headers. */
const KAFKA_OVERHEAD_BYTES = 70;

/**
 * Retention ignores a timestamp further ahead, which would keep all later records from expiring.
 */
const MAX_LEAD_MS = 3_600_000;

/** Records that wait to be written to the embedded log, grouped by partition. */
export class Staging {
  bytes = 0;
  private readonly writers = new Map<Partition, ByteWriter>();

  /** Takes all of the batch, or throws and takes none of it. */
  add(topic: string, partitions: readonly Partition[], batch: Buffer): void {
    check(topic, partitions, batch);
    const cursor = new RecordCursor().load(batch);
    // Consecutive records of one partition are copied together.
    for (let more = cursor.next(); more;) {
      const { start } = cursor;
      const number = cursor.field(PARTITION);
      let end;
      do end = cursor.end;
      while ((more = cursor.next()) && cursor.field(PARTITION) === number);
      this.writerOf(partitions[number]!).writeBytes(batch, start, end);
    }
    this.bytes += batch.length;
  }

  /** Gives the records their offsets, and returns where each partition then ends. */
  writeTo(change: Change, now: number): PartitionOffset[] {
    return Array.from(this.writers, ([partition, writer]) => {
      const end = putChunks(change, partition, writer.written(), now);
      const dirty = partition.policy.compacts ? writer.length : 0;
      change.update(partition, { end, unindexedBytes: partition.state.unindexedBytes + dirty });
      return { topic: partition.topic, partition: partition.partition, offset: end };
    });
  }

  private writerOf(partition: Partition): ByteWriter {
    let writer = this.writers.get(partition);
    if (!writer) this.writers.set(partition, (writer = new ByteWriter()));
    return writer;
  }
}

function check(topic: string, partitions: readonly Partition[], batch: Buffer): void {
  const cursor = new RecordCursor().load(batch);
  while (cursor.end + PREFIX_SIZE <= batch.length && cursor.next()) {
    if (cursor.end < cursor.headersStart) break;
    const partition = cursor.field(PARTITION);
    const reason =
      partitions.length === 0
        ? 'there is no such topic'
        : reasonToReject(cursor, partitions[partition]);
    if (reason !== undefined) {
      throw new DeliveryError({ topic, partition }, reason, cursor.field(ORIGIN), cursor.offset);
    }
  }
  if (cursor.end !== batch.length || cursor.end < cursor.headersStart) {
    throw new StreambedError('CORRUPT_BATCH', 'The lengths in a packed batch do not add up');
  }
}

function reasonToReject(
  record: RecordCursor,
  partition: Partition | undefined,
): string | undefined {
  if (!partition) return 'there is no such partition';
  const { compacts, maxMessageBytes } = partition.policy;
  if (compacts && record.keyLength < 0) return 'a compacted topic takes no record without a key';
  const size = record.end - record.start - PREFIX_SIZE + KAFKA_OVERHEAD_BYTES;
  if (size <= maxMessageBytes) return undefined;
  return `its ${size} bytes are above the limit of ${maxMessageBytes} (max.message.bytes, up to 100 MiB)`;
}

/** Returns the offset after the last record. */
function putChunks(change: Change, partition: Partition, batch: Buffer, now: number): number {
  const cursor = new RecordCursor().load(batch);
  let { end } = partition.state;
  for (let more = cursor.next(); more;) {
    const { start } = cursor;
    let newest = now;
    let stop;
    do {
      cursor.view.setFloat64(cursor.start + OFFSET, end++, true);
      cursor.view.setInt32(cursor.start + ORIGIN, -1, true);
      if (cursor.timestamp > newest && cursor.timestamp <= now + MAX_LEAD_MS)
        newest = cursor.timestamp;
      stop = cursor.end;
    } while ((more = cursor.next()) && cursor.end - start <= CHUNK_BYTES);
    const records = batch.subarray(start, stop);
    change.putChunk(partition, { end, newest, tombstonesSince: NEVER, records });
  }
  return end;
}
