// The records of a foreign-key join, in Java's bytes. Numbers are big-endian.
//
//   subscription  version ‖ instruction ‖ hash ‖ left key ‖ i32 left partition (not in version 0)
//   answer        version ‖ hash ‖ right value (nothing for null)
//   store key     i32 length of the foreign key ‖ foreign key ‖ left key
//
// The hash is 16 bytes, of the left value. A deleted row has none, and sets the version's top bit.
// Java writes subscriptions of version 0 up to Kafka 3.3, and of version 1 since 3.4.
import { writeNullable } from '../../../../log/batch';
import { type Site, builtIn, codecFor, failRead, failWrite } from '../../../../serdes/codec';
import { identified } from '../../../../serdes/identity';
import type { Codec, HeaderSource, Serde } from '../../../../serdes/serde';
import type { ByteWriter } from '../../../../support/bytes';
import { writeInt32 } from '../../buffer-value';
import { isMarkedEmpty } from './empty-answers';
import type { Hash } from './murmur3';

export const Instruction = {
  unsubscribe: 0,
  unsubscribeAndAnswer: 1,
  subscribeAndAnswer: 2,
  subscribeAndAnswerMatch: 3,
} as const;

export interface Subscription {
  instruction: number;
  hash: Hash | null;
  primaryKey: unknown;
  /** -1 in version 0. */
  partition: number;
}

export interface Answer {
  hash: Hash | null;
  value: unknown;
  /** The partition that the answer is sent to. It is not serialized. */
  partition: number;
}

export interface SubscriptionKey {
  foreignKey: unknown;
  primaryKey: unknown;
}

const NO_HASH = 0x80;
const HASH_SIZE = 16;

/** The topic that a key's serde is told. As in Java, it is the subscription topic with a suffix. */
type PartTopic = (site: Site, part: 'pk' | 'fk') => string;

function writeByte(writer: ByteWriter, byte: number): void {
  const at = writer.skip(1);
  writer.buffer[at] = byte;
}

function writeHash(writer: ByteWriter, hash: Hash | null): void {
  if (hash === null) return;
  const at = writer.skip(HASH_SIZE);
  for (let index = 0; index < 4; index++) writer.view.setInt32(at + 4 * index, hash[index]!);
}

function readHash(view: DataView, at: number): Hash {
  return [view.getInt32(at), view.getInt32(at + 4), view.getInt32(at + 8), view.getInt32(at + 12)];
}

function refuse(site: Site, what: string): never {
  failRead(
    site,
    `it is not ${what} of a foreign-key join in a version that is known here. ` +
      'If the topology has changed, give the join a new name',
  );
}

/** Appends a key, which must not serialize to null, and returns its length. */
function writePart(
  site: Site,
  writer: ByteWriter,
  codec: Codec<unknown>,
  key: unknown,
  record: HeaderSource,
): number {
  const length = writeNullable(writer, codec, key, record);
  if (length < 0)
    failWrite(site, 'its serde returned null for a key of a join', 'Return bytes from serialize');
  return length;
}

export function subscriptionSerde(
  leftKey: Serde<unknown>,
  topicOf: PartTopic,
): Serde<Subscription> {
  const serde = builtIn<Subscription>((site) => {
    const codec = codecFor(leftKey, topicOf(site, 'pk'), true);
    return {
      read(bytes, view, start, end, record) {
        const first = bytes[start]!;
        const version = first & ~NO_HASH;
        const keyStart = start + 2 + (first & NO_HASH ? 0 : HASH_SIZE);
        const keyEnd = version === 0 ? end : end - 4;
        const instruction = bytes[start + 1]!;
        if (keyStart > keyEnd || version > 1 || instruction > Instruction.subscribeAndAnswerMatch)
          refuse(site, 'a subscription');
        return {
          instruction,
          hash: first & NO_HASH ? null : readHash(view, start + 2),
          primaryKey: codec.read(bytes, view, keyStart, keyEnd, record),
          partition: version === 0 ? -1 : view.getInt32(keyEnd),
        };
      },
      write(writer, { instruction, hash, primaryKey, partition }, record) {
        writeByte(writer, (partition < 0 ? 0 : 1) | (hash ? 0 : NO_HASH));
        writeByte(writer, instruction);
        writeHash(writer, hash);
        writePart(site, writer, codec, primaryKey, record);
        if (partition >= 0) writeInt32(writer, partition);
        return true;
      },
    };
  });
  return identified('subscription', [leftKey], serde);
}

export function answerSerde(rightValue: Serde<unknown>): Serde<Answer> {
  const serde = builtIn<Answer>((site) => {
    const codec = codecFor(rightValue, site.topic, false);
    return {
      read(bytes, view, start, end, record) {
        const first = bytes[start]!;
        const valueStart = start + 1 + (first & NO_HASH ? 0 : HASH_SIZE);
        if (valueStart > end || (first & ~NO_HASH) !== 0) refuse(site, 'an answer');
        const hasValue = valueStart < end || isMarkedEmpty(record);
        return {
          hash: first & NO_HASH ? null : readHash(view, start + 1),
          value: hasValue ? codec.read(bytes, view, valueStart, end, record) : null,
          partition: -1,
        };
      },
      write(writer, { hash, value }, record) {
        writeByte(writer, hash ? 0 : NO_HASH);
        writeHash(writer, hash);
        writeNullable(writer, codec, value, record);
        return true;
      },
    };
  });
  return identified('answer', [rightValue], serde);
}

/** Appends the prefix that the store keys of one foreign key share. */
export function writePrefix(
  site: Site,
  writer: ByteWriter,
  codec: Codec<unknown>,
  foreignKey: unknown,
  record: HeaderSource,
): void {
  const at = writer.skip(4);
  const length = writePart(site, writer, codec, foreignKey, record);
  writer.view.setInt32(at, length);
}

export function subscriptionKeySerde(
  rightKey: Serde<unknown>,
  leftKey: Serde<unknown>,
  topicOf: PartTopic,
): Serde<SubscriptionKey> {
  const serde = builtIn<SubscriptionKey>((site) => {
    const foreign = codecFor(rightKey, topicOf(site, 'fk'), true);
    const primary = codecFor(leftKey, topicOf(site, 'pk'), true);
    return {
      read(bytes, view, start, end, record) {
        const middle = end - start < 4 ? Infinity : start + 4 + view.getUint32(start);
        if (middle > end) refuse(site, 'a key');
        return {
          foreignKey: foreign.read(bytes, view, start + 4, middle, record),
          primaryKey: primary.read(bytes, view, middle, end, record),
        };
      },
      write(writer, { foreignKey, primaryKey }, record) {
        writePrefix(site, writer, foreign, foreignKey, record);
        writePart(site, writer, primary, primaryKey, record);
        return true;
      },
    };
  });
  return identified('subscription key', [rightKey, leftKey], serde);
}
