// Reads a changelog into a store.
import { BatchWriter, RecordCursor } from '../log/batch';
import type { Reader } from '../log/log';
import type { LocalStore } from '../state/local-store';
import { quote } from '../support/errors';
import type { Logger } from '../support/logger';
import { Signal } from '../support/waiting';
import { type SourceDecoder, blame } from './source-decoder';
import type { RestoreTarget } from './store-verdict';

const BYTES_PER_WRITE = 4 << 20;
const STALL_WARNING_MS = 30_000;

/** Each restore of a store's partition reports a start, any number of steps, and an end. */
export interface RestoreProgress {
  readonly phase: 'start' | 'progress' | 'end';
  readonly store: string;
  readonly topic: string;
  readonly partition: number;
  /** Where this restore began. Above the topic's start, only a tail is replayed. */
  readonly startOffset: number;
  /** Reaches `endOffset` at the end. */
  readonly offset: number;
  readonly endOffset: number;
}

export interface ReplayContext {
  readonly reader: Reader;
  readonly logger: Logger;
  readonly signal: AbortSignal;
  readonly report: (progress: RestoreProgress) => void;
}

/** Makes changelog records of a source topic's records, as the table's processing would. */
function transcode(
  record: RecordCursor,
  limit: number,
  decoder: SourceDecoder,
  { rows }: LocalStore,
): Buffer {
  const writer = new BatchWriter(record.bytes.length);
  while (record.next() && record.offset < limit) {
    try {
      if (!decoder.decode(record) || decoder.key === null) continue;
      writer.append(rows.keyCodec, decoder.key, rows.valueCodec, decoder.value, record);
    } catch (error) {
      throw blame(error, record);
    }
  }
  return writer.written();
}

/**
 * Brings the store from its checkpoint to the target. `decoder` is for a table's source topic; any
 * other changelog goes from the log into RocksDB with no JavaScript per record.
 */
export async function replay(
  store: LocalStore,
  target: RestoreTarget,
  decoder: SourceDecoder | undefined,
  { reader, logger, signal, report }: ReplayContext,
): Promise<void> {
  const { topic, limit, timestamped } = target;
  const { partition } = store.settings;
  const saved = store.checkpoint?.changelog;
  const startOffset = Math.min(Math.max(saved?.offset ?? 0, target.start), limit);
  let offset = startOffset;
  const tell = (phase: RestoreProgress['phase']): void => {
    store.restored = { done: offset - startOffset, left: Math.max(0, limit - offset) };
    report({
      phase,
      store: store.spec.name,
      topic,
      partition,
      startOffset,
      offset: Math.min(offset, limit),
      endOffset: limit,
    });
  };
  const save = (batches: Buffer[]): Promise<void> => {
    const currentAtMs =
      offset >= target.end ? target.askedAtMs : (saved?.currentAtMs ?? target.askedAtMs);
    return store.restore(batches, {
      timestamped,
      changelog: { topic, topicId: target.info.id, offset, currentAtMs },
    });
  };

  tell('start');
  const batches: Buffer[] = [];
  if (offset < limit) {
    const readable = new Signal();
    const source = reader.open({ topic, partition, offset }, readable.notify);
    signal.addEventListener('abort', readable.notify);
    try {
      // The position decides, not a record's offset: markers and compaction leave gaps.
      for (let bytes = 0; offset < limit;) {
        signal.throwIfAborted();
        const fetched = source.read();
        if (!fetched) {
          if (await readable.wait(STALL_WARNING_MS)) continue;
          logger.warn(
            `The restore of ${quote(store.spec.name)} waits at offset ${offset} of ${limit} in partition ` +
              `${partition} of ${quote(topic)}, for a broker or for an open transaction.`,
          );
          continue;
        }
        const record = Object.assign(new RecordCursor(), { topic, partition }).load(fetched.batch);
        batches.push(decoder ? transcode(record, limit, decoder, store) : fetched.batch);
        offset = Math.max(
          offset,
          decoder ? Math.min(fetched.nextOffset, limit) : fetched.nextOffset,
        );
        bytes += fetched.batch.length;
        if (bytes < BYTES_PER_WRITE || offset >= limit) continue;
        await save(batches.splice(0));
        bytes = 0;
        tell('progress');
      }
    } finally {
      signal.removeEventListener('abort', readable.notify);
      source.close();
    }
  }
  await save(batches);
  tell('end');
}
