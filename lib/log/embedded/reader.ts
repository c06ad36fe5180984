// Reads partitions of the embedded log, straight from its database.
import { clearImmediate, setImmediate } from 'node:timers';
import { StreambedError, quote } from '../../support/errors';
import { RecordCursor } from '../batch';
import type { Fetched, PartitionOffset, PartitionReader, Reader } from '../log';
import { CHUNK_BYTES } from './format';
import { keepAlive } from './keep-alive';
import type { Partition } from './partition';
import type { LogStore } from './store';

/** A fetch ends with the chunk that crosses this size, so it has about 256 KiB at most. */
const FETCH_BYTES = 256 * 1024 - CHUNK_BYTES;

export class EmbeddedReader implements Reader {
  private readonly readers = new Map<Partition, PartitionReader>();
  private closed = false;

  constructor(
    private readonly store: LogStore,
    private readonly onClose: () => void,
  ) {}

  open(from: PartitionOffset, wake: () => void): PartitionReader {
    if (this.closed) throw new StreambedError('CLOSED', 'The reader is closed');
    const partition = this.store.partition(from);
    if (this.readers.has(partition)) {
      throw new StreambedError(
        'INVALID_STATE',
        `Partition ${from.partition} of ${quote(from.topic)} is already open in this reader`,
      );
    }
    const forget = (): boolean => this.readers.delete(partition);
    const reader = new EmbeddedPartitionReader(partition, from.offset, wake, forget);
    this.readers.set(partition, reader);
    return reader;
  }

  close(): Promise<void> {
    this.closed = true;
    for (const reader of this.readers.values()) reader.close();
    this.onClose();
    return Promise.resolve();
  }
}

/** Holds nothing but its position: each read goes to the database. */
class EmbeddedPartitionReader implements PartitionReader {
  private reportedEnd = false;
  private closed = false;
  private waking: NodeJS.Immediate | undefined;
  private readonly release = keepAlive();

  constructor(
    private readonly partition: Partition,
    private position: number,
    private readonly wake: () => void,
    private readonly onClose: () => void,
  ) {
    partition.watchers.add(this.wakeSoon);
    this.wakeSoon();
  }

  read(): Fetched | undefined {
    if (this.closed) return undefined;
    const { partition, position } = this;
    const { start, end } = partition.state;
    if (!(position >= start && position <= end)) throw partition.outOfRange(position);
    if (position === end && this.reportedEnd) return undefined;

    const chunks = partition.chunks(position, end, FETCH_BYTES);
    const batch = Buffer.concat(chunks.map(({ records }) => records));
    // With no chunk left, compaction has removed everything up to the end.
    this.position = chunks.at(-1)?.end ?? end;
    this.reportedEnd = this.position === end;
    return { batch: skipTo(position, batch), nextOffset: this.position, atEnd: this.reportedEnd };
  }

  close(): void {
    if (this.closed) return;
    this.closed = true;
    this.partition.watchers.delete(this.wakeSoon);
    clearImmediate(this.waking);
    this.release();
    this.onClose();
  }

  private readonly wakeSoon = (): void => {
    this.waking ??= setImmediate(() => {
      this.waking = undefined;
      this.wake();
    });
  };
}

/** The part of the batch at and after the offset. */
function skipTo(offset: number, batch: Buffer): Buffer {
  const cursor = new RecordCursor().load(batch);
  while (cursor.next()) if (cursor.offset >= offset) return batch.subarray(cursor.start);
  return batch.subarray(batch.length);
}
