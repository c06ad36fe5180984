// Records as users send and receive them: in app.input(), app.output() and the test driver.
import { types } from 'node:util';
import { RecordCursor, outsideCause } from '../../log/batch';
import type { TopicPartition } from '../../log/log';
import { aSerde, codecFor } from '../../serdes/codec';
import type { Codec, Header, Serde } from '../../serdes/serde';
import { withRecordLocation } from '../../support/errors';
import { type Rule, aTopicName, anInteger, optional, rule, shape } from '../../support/options';

export interface TopicSerdes<K, V> {
  readonly key: Serde<K>;
  readonly value: Serde<V>;
}

export interface TopicRecord<K, V> {
  readonly key: K | null;
  readonly value: V | null;
  readonly timestamp: number;
  readonly headers: readonly Header[];
}

/** A string value is written as UTF-8. */
export interface HeaderInput {
  readonly key: string;
  readonly value: Uint8Array | string | null;
}

const aHeader = shape({
  key: rule('a string', (key) => typeof key === 'string'),
  value: rule(
    'bytes, a string or null',
    (value) => value === null || typeof value === 'string' || types.isUint8Array(value),
  ),
});
const anArray = rule('an array of { key, value }', Array.isArray);

export const aTimestamp: Rule = optional(anInteger(0));
export const someHeaders: Rule = optional((headers, path) => {
  anArray(headers, path);
  for (const [index, header] of (headers as unknown[]).entries())
    aHeader(header, `${path}[${index}]`);
});

export function causeOf(
  timestamp: number,
  headers: readonly HeaderInput[] | undefined,
): RecordCursor {
  return outsideCause(
    timestamp,
    headers?.map(({ key, value }) => ({ key, value: value === null ? null : Buffer.from(value) })),
  );
}

const someSerdes = shape({ key: aSerde, value: aSerde });

export class TopicCodecs<K, V> {
  readonly key: Codec<K>;
  readonly value: Codec<V>;

  constructor(topic: string, serdes: TopicSerdes<K, V>) {
    aTopicName(topic, 'topic');
    someSerdes(serdes, 'serdes');
    this.key = codecFor(serdes.key, topic, true, false);
    this.value = codecFor(serdes.value, topic, false, false);
  }

  /** Decodes the record that the cursor is on. */
  read(record: RecordCursor): TopicRecord<K, V> {
    const { timestamp, headers } = record;
    return {
      key: record.readKey(this.key),
      value: record.readValue(this.value),
      timestamp,
      headers,
    };
  }

  readAll({ topic, partition }: TopicPartition, batch: Buffer): TopicRecord<K, V>[] {
    const record = Object.assign(new RecordCursor(), { topic, partition }).load(batch);
    const records = [];
    try {
      while (record.next()) records.push(this.read(record));
    } catch (error) {
      throw withRecordLocation(error, record);
    }
    return records;
  }
}
