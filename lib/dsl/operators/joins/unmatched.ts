// The records of a left or outer join that wait for a match, in Java's bytes:
//
//   key    i64 timestamp ‖ side ‖ key
//   value  01 ‖ i32 count ‖ for each record: i32 length ‖ side ‖ value
//
// The side is 01 for left and 00 for right.
import { writeNullable } from '../../../log/batch';
import { type Site, builtIn, codecFor, failRead } from '../../../serdes/codec';
import { identified } from '../../../serdes/identity';
import type { Serde } from '../../../serdes/serde';
import type { StoreSpec } from '../../../state/partition/store-spec';
import { readInt64, writeInt64 } from '../../../support/int64';
import type { StoreOptions } from '../../graph/options';
import { storeSpec } from '../../graph/store-specs';

export type SideName = 'left' | 'right';

export interface UnmatchedKey {
  timestamp: number;
  side: SideName;
  key: unknown;
}

/** One side's values with one key and timestamp. */
export interface Unmatched {
  readonly side: SideName;
  readonly values: unknown[];
}

interface JoinSerdes {
  readonly key: Serde<unknown>;
  readonly left: Serde<unknown>;
  readonly right: Serde<unknown>;
}

export const SIDE_AT = 8;
export const COUNT_AT = 1;
const WITH_LENGTHS = 1;

function refuse(site: Site): never {
  failRead(
    site,
    "it is not a join's unmatched record. If the topology has changed, rename the join's store",
  );
}

function keySerde(inner: Serde<unknown>): Serde<UnmatchedKey> {
  const serde = builtIn<UnmatchedKey>((site) => {
    const codec = codecFor(inner, site.topic, true);
    return {
      read(bytes, view, start, end, record) {
        if (end - start <= SIDE_AT) refuse(site);
        return {
          timestamp: readInt64(view, start),
          side: bytes[start + SIDE_AT] === 1 ? 'left' : 'right',
          key: codec.read(bytes, view, start + SIDE_AT + 1, end, record),
        };
      },
      write(writer, { timestamp, side, key }, record) {
        const start = writer.length;
        writeInt64(writer, timestamp);
        const at = writer.skip(1);
        writer.buffer[at] = Number(side === 'left');
        if (codec.write(writer, key, record)) return true;
        writer.length = start;
        return false;
      },
    };
  });
  return identified('unmatched key', [inner], serde);
}

function valueSerde({ left, right }: JoinSerdes): Serde<Unmatched> {
  const serde = builtIn<Unmatched>((site) => {
    const codecs = {
      left: codecFor(left, site.topic, false),
      right: codecFor(right, site.topic, false),
    };
    return {
      read(bytes, view, start, end, record) {
        if (end - start < 10 || bytes[start] !== WITH_LENGTHS) refuse(site);
        const side = bytes[start + 9] === 1 ? 'left' : 'right';
        const values = [];
        for (let at = start + 5; at < end;) {
          const next = at + 5 > end ? Infinity : at + 4 + view.getUint32(at);
          if (next > end || next < at + 5) refuse(site);
          values.push(codecs[side].read(bytes, view, at + 5, next, record));
          at = next;
        }
        return { side, values };
      },
      write(writer, { side, values }, record) {
        const start = writer.skip(5);
        let count = 0;
        for (const value of values) {
          const at = writer.skip(5);
          const length = writeNullable(writer, codecs[side], value, record);
          if (length < 0) {
            writer.length = at;
            continue;
          }
          writer.view.setInt32(at, length + 1);
          writer.buffer[at + 4] = Number(side === 'left');
          count++;
        }
        writer.buffer[start] = WITH_LENGTHS;
        writer.view.setInt32(start + COUNT_AT, count);
        if (count === 0) writer.length = start;
        return count > 0;
      },
    };
  });
  return identified('unmatched', [left, right], serde);
}

export function unmatchedSpec(name: string, serdes: JoinSerdes, options: StoreOptions): StoreSpec {
  const wrapped = { key: keySerde(serdes.key), value: valueSerde(serdes) };
  return storeSpec('unmatched records', name, wrapped, {
    ...options,
    caching: false,
    timestamped: false,
  });
}
