// What a changelog makes of each kind of store, worked out apart from the store's own code. Both
// sides name a row by a key that sorts as the store's reads do.
import { keySuffixSize, windowEndAt, windowStartAt } from '../state/native/changelog-keys';
import { isWindowedKind, layoutOf } from '../state/native/store-kind';
import { rangeOfKey } from '../state/reads/store-reads';
import { viewOf } from '../support/bytes';
import type { Expected, Update } from './changelog-index';
import type { Row, StoreFiles } from './store-files';

const TIME_SIZE = 8;
const END_OF_KEY = '\0\0';

export type SortedRow = Pick<Row, 'key' | 'value' | 'timestamp'>;

export interface RowName {
  readonly key: Buffer;
  readonly window?: { readonly start: number; readonly end: number };
  /** When the version begins. */
  readonly version?: number;
}

export interface RowModel {
  /** Takes the changelog's records in order. A null key leaves the record out. */
  readonly index: (update: Update, timestamp: number, isAccepted: boolean) => Update;
  /** Leaves out what has expired. `indexed` starts a pass over all that `index` gave. */
  expected(indexed: () => Iterable<Expected>): Iterator<Expected, undefined>;
  rows(indexed: () => Iterable<Expected>): Iterator<SortedRow, undefined>;
  nameOf(sortKey: Buffer): RowName;
  /** Compaction keeps a key's last record, which need not be this row's. */
  mayBeCompacted?(sortKey: Buffer): boolean;
}

/** No key's rows come to lie among another's. */
function sortKeyOf(key: Buffer, suffix: Buffer): Buffer {
  const escaped = key.toString('latin1').replaceAll('\0', '\0\xff') + END_OF_KEY;
  return Buffer.concat([Buffer.from(escaped, 'latin1'), suffix]);
}

function keyIn(sortKey: Buffer, suffixSize: number): Buffer {
  const escaped = sortKey.toString('latin1', 0, sortKey.length - suffixSize - END_OF_KEY.length);
  return Buffer.from(escaped.replaceAll('\0\xff', '\0'), 'latin1');
}

export function modelOf(files: StoreFiles): RowModel {
  const { kind } = files;
  if (kind.type === 'versioned') return versionedModel(files, kind.historyRetentionMs);
  if (!isWindowedKind(kind)) {
    return {
      index: (update) => update,
      expected: (indexed) => indexed()[Symbol.iterator]() as Iterator<Expected, undefined>,
      rows: () => files.rows(),
      nameOf: (key) => ({ key }),
    };
  }
  const size = keySuffixSize(kind);
  const expiredUpTo = files.expiryTime() - layoutOf(kind).retentionMs;
  const windowIn = (key: Buffer): { start: number; end: number } => ({
    start: windowStartAt(kind, viewOf(key), key.length),
    end: windowEndAt(kind, viewOf(key), key.length),
  });
  return {
    index([key, value]) {
      // Nothing deletes a duplicate.
      if (!key || key.length < size || (!value && kind.type === 'window' && kind.duplicates))
        return [null, null];
      return [sortKeyOf(key.subarray(0, -size), key.subarray(-size)), value];
    },
    *expected(indexed): Generator<Expected, undefined> {
      for (const entry of indexed()) {
        const { start, end } = windowIn(entry.key);
        if ((kind.type === 'window' ? start : end) > expiredUpTo) yield entry;
      }
    },
    *rows(): Generator<SortedRow, undefined> {
      for (const row of files.rows()) yield { ...row, key: sortKeyOf(row.key, row.suffix) };
    },
    nameOf: (sortKey) => ({ key: keyIn(sortKey, size), window: windowIn(sortKey) }),
  };
}

function versionedModel(files: StoreFiles, retentionMs: number): RowModel {
  const expiryTime = files.expiryTime();
  const historyStart = expiryTime - retentionMs;
  const versionKey = (key: Buffer, timestamp: number): Buffer => {
    const time = Buffer.alloc(TIME_SIZE);
    time.writeBigInt64BE(BigInt(timestamp));
    return sortKeyOf(key, time);
  };
  const timeIn = (key: Buffer): number => Number(key.readBigInt64BE(key.length - TIME_SIZE));
  const isOfSameKey = (left: Buffer, right: Buffer): boolean =>
    left.subarray(0, -TIME_SIZE).equals(right.subarray(0, -TIME_SIZE));
  let latest = -1;
  return {
    index([key, value], timestamp, isAccepted) {
      const isRejected = !isAccepted && timestamp < latest - retentionMs && latest <= expiryTime;
      if (!key || isRejected) return [null, null];
      latest = Math.max(latest, timestamp);
      return [versionKey(key, timestamp), value];
    },
    *expected(indexed): Generator<Expected, undefined> {
      let held: Expected | undefined;
      for (const next of indexed()) {
        if (held && (!isOfSameKey(held.key, next.key) || timeIn(next.key) > historyStart))
          yield held;
        held = next;
      }
      if (held) yield held;
    },
    *rows(indexed): Generator<SortedRow, undefined> {
      // A deleted key has a history but no latest version, so only the changelog names it.
      for (const key of union(keysOf(files.rows()), keysOf(indexed(), TIME_SIZE))) {
        for (const row of files.rows(rangeOfKey(key, { versions: true })))
          yield { ...row, key: versionKey(key, row.timestamp!) };
      }
    },
    nameOf: (sortKey) => ({ key: keyIn(sortKey, TIME_SIZE), version: timeIn(sortKey) }),
    mayBeCompacted: (sortKey) => timeIn(sortKey) < historyStart,
  };
}

function* keysOf(
  rows: Iterable<{ key: Buffer }>,
  suffixSize?: number,
): Generator<Buffer, undefined> {
  for (const { key } of rows) yield suffixSize === undefined ? key : keyIn(key, suffixSize);
}

/** Each key of two sorted lists, once. */
function* union(
  ...lists: [Iterator<Buffer, undefined>, Iterator<Buffer, undefined>]
): Generator<Buffer> {
  const heads = lists.map((list) => list.next().value);
  for (let last: Buffer | undefined; heads.some(Boolean);) {
    const [left, right] = heads;
    const side = left && (!right || left.compare(right) <= 0) ? 0 : 1;
    const key = heads[side]!;
    heads[side] = lists[side].next().value;
    if (!last?.equals(key)) yield (last = key);
  }
}
