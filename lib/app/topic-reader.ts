// app.output(): reads a topic's committed records, outside the app's group.
import { setImmediate as nextTurn } from 'node:timers/promises';
import { RecordCursor } from '../log/batch';
import type { Log, PartitionReader, TopicInfo } from '../log/log';
import type { TopicCodecs, TopicRecord } from '../runtime/records/topic-records';
import { whenPrepared } from '../serdes/preparation';
import type { Clock } from '../support/clock';
import { hasCode, withRecordLocation } from '../support/errors';
import { aBoolean, oneOf, optional, shape } from '../support/options';
import { Signal } from '../support/waiting';

export interface OutputOptions {
  /** Default `earliest`. With `latest`, reading starts when the loop first asks for a record. */
  readonly from?: 'earliest' | 'latest';
  /** Default true: waits for new records until the app closes. False stops at the initial end. */
  readonly follow?: boolean;
}

export interface OutputRecord<K, V> extends TopicRecord<K, V> {
  readonly partition: number;
  readonly offset: number;
}

export const someOutputOptions = shape({
  from: optional(oneOf('earliest', 'latest')),
  follow: optional(aBoolean),
});

/** What reading or writing one topic needs of the app. */
export interface TopicAccess {
  readonly log: Log;
  readonly clock: Clock;
  readonly describe: () => Promise<TopicInfo>;
  /** Aborts when the app stops. The reason is CLOSED if it stops cleanly. */
  readonly signal: AbortSignal;
}

export async function* readTopic<K, V>(
  topic: string,
  codecs: TopicCodecs<K, V>,
  { from = 'earliest', follow = true }: OutputOptions,
  { log, clock, describe, signal }: TopicAccess,
): AsyncGenerator<OutputRecord<K, V>, void> {
  const readable = new Signal(clock);
  let reader;
  try {
    const { partitions: length } = await describe();
    const partitions = Array.from({ length }, (_, partition) => ({ topic, partition }));
    const ranges = await log.offsetRanges(partitions);
    reader = await log.openReader();
    const unfinished = new Set<{ partition: number; end: number; source: PartitionReader }>();
    for (const [partition, { start, end }] of ranges.entries()) {
      const offset = from === 'earliest' ? start : end;
      if (!follow && offset >= end) continue;
      const source = reader.open({ topic, partition, offset }, readable.notify);
      unfinished.add({ partition, end: follow ? Infinity : end, source });
    }
    while (unfinished.size > 0) {
      let fetchedAny = false;
      for (const open of unfinished) {
        signal.throwIfAborted();
        const { partition, end, source } = open;
        const fetched = source.read();
        if (!fetched) continue;
        fetchedAny = true;
        const record = Object.assign(new RecordCursor(), { topic, partition }).load(fetched.batch);
        const decode = (): TopicRecord<K, V> => codecs.read(record);
        while (record.next() && record.offset < end) {
          let decoded;
          try {
            decoded = whenPrepared(decode, signal);
            if (decoded instanceof Promise) decoded = await decoded;
          } catch (error) {
            throw withRecordLocation(error, record);
          }
          yield { ...decoded, partition, offset: record.offset };
        }
        if (fetched.nextOffset < end) continue;
        unfinished.delete(open);
        source.close();
      }
      await (fetchedAny ? nextTurn() : readable.wait(1000, signal));
    }
  } catch (error) {
    if (!signal.aborted) throw error;
    // A clean stop is the normal end of a loop that follows the topic.
    if (!follow || !hasCode(signal.reason, 'CLOSED')) throw signal.reason;
  } finally {
    await reader?.close();
  }
}
