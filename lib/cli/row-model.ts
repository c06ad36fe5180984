// Models which rows a changelog gives each kind of store, independently of the store's own code.
// Records and rows are matched by a sort key, whose order is that of the store's reads.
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

/** A list in the order of its keys' bytes. */
type Sorted<T> = Generator<T, undefined>;

interface RowModel {
  /** Is given the changelog's records in order. It returns a null key to leave a record out. */
  readonly index: (update: Update, timestamp: number, isAccepted: boolean) => Update;
  /** The indexed records that the store should hold, which excludes those that have expired. */
  expected(): Sorted<Expected>;
  rows(): Sorted<SortedRow>;
  nameOf(sortKey: Buffer): RowName;
  /** Whether compaction may have removed this row's record, as it keeps only a key's last one. */
  mayBeCompacted?(sortKey: Buffer): boolean;
}

/** Escapes and terminates the key, so that one key's rows sort together whatever the suffix. */
function sortKeyOf(key: Buffer, suffix: Buffer): Buffer {
  const escaped = key.toString('latin1').replaceAll('\0', '\0\xff') + END_OF_KEY;
  return Buffer.concat([Buffer.from(escaped, 'latin1'), suffix]);
}

function keyIn(sortKey: Buffer, suffixSize: number): Buffer {
  const escaped = sortKey.toString('latin1', 0, sortKey.length - suffixSize - END_OF_KEY.length);
  return Buffer.from(escaped.replaceAll('\0\xff', '\0'), 'latin1');
}

/** `indexed` starts a pass over all that the model's `index` has let through. */
export function modelOf(files: StoreFiles, indexed: () => Sorted<Expected>): RowModel {
  const { kind } = files;
  if (kind.type === 'versioned') return versionedModel(files, indexed, kind.historyRetentionMs);
  if (!isWindowedKind(kind)) {
    return {
      index: (update) => update,
      expected: indexed,
      rows: () => files.rows(),
      nameOf: (key) => ({ key }),
    };
  }
  const size = keySuffixSize(kind);
  const expiredUpTo = files.store.readExpiryTime() - layoutOf(kind).retentionMs;
  const windowIn = (key: Buffer): { start: number; end: number } => ({
    start: windowStartAt(kind, viewOf(key), key.length),
    end: windowEndAt(kind, viewOf(key), key.length),
  });
  return {
    index([key, value]) {
      // A store that keeps duplicates ignores tombstones.
      if (!key || key.length < size || (!value && kind.type === 'window' && kind.duplicates))
        return [null, null];
      return [sortKeyOf(key.subarray(0, -size), key.subarray(-size)), value];
    },
    *expected(): Sorted<Expected> {
      for (const entry of indexed()) {
        const { start, end } = windowIn(entry.key);
        if ((kind.type === 'window' ? start : end) > expiredUpTo) yield entry;
      }
    },
    *rows(): Sorted<SortedRow> {
      for (const row of files.rows()) yield { ...row, key: sortKeyOf(row.key, row.suffix) };
    },
    nameOf: (sortKey) => ({ key: keyIn(sortKey, size), window: windowIn(sortKey) }),
  };
}

function versionedModel(
  files: StoreFiles,
  indexed: () => Sorted<Expected>,
  retentionMs: number,
): RowModel {
  const expiryTime = files.store.readExpiryTime();
  const historyStart = expiryTime - retentionMs;
  const versionKey = (key: Buffer, timestamp: number): Buffer => {
    const time = Buffer.alloc(TIME_SIZE);
    time.writeBigInt64BE(BigInt(timestamp));
    return sortKeyOf(key, time);
  };
  const timeIn = (key: Buffer): number => Number(key.readBigInt64BE(key.length - TIME_SIZE));
  const isOfSameKey = (left: Buffer, right: Buffer): boolean =>
    left.subarray(0, -TIME_SIZE).equals(right.subarray(0, -TIME_SIZE));
  function* loggedKeys(): Sorted<{ key: Buffer }> {
    let last: Buffer | undefined;
    for (const { key } of indexed()) {
      if (!last || !isOfSameKey(last, key)) yield { key: keyIn(key, TIME_SIZE) };
      last = key;
    }
  }
  let latest = -1;
  return {
    index([key, value], timestamp, isAccepted) {
      const isRejected = !isAccepted && timestamp < latest - retentionMs && latest <= expiryTime;
      if (!key || isRejected) return [null, null];
      latest = Math.max(latest, timestamp);
      return [versionKey(key, timestamp), value];
    },
    *expected(): Sorted<Expected> {
      let held: Expected | undefined;
      for (const next of indexed()) {
        if (held && (!isOfSameKey(held.key, next.key) || timeIn(next.key) > historyStart))
          yield held;
        held = next;
      }
      if (held) yield held;
    },
    *rows(): Sorted<SortedRow> {
      // A deleted key has a history but no latest version, so only the changelog names it.
      for (const [key] of pairByKey(files.rows(), loggedKeys())) {
        for (const row of files.rows(rangeOfKey(key, { versions: true })))
          yield { ...row, key: versionKey(key, row.timestamp!) };
      }
    },
    nameOf: (sortKey) => ({ key: keyIn(sortKey, TIME_SIZE), version: timeIn(sortKey) }),
    mayBeCompacted: (sortKey) => timeIn(sortKey) < historyStart,
  };
}

/** Merges two lists, and yields each key with its item from each list that has one. */
export function* pairByKey<Left extends { key: Buffer }, Right extends { key: Buffer }>(
  lefts: Sorted<Left>,
  rights: Sorted<Right>,
): Generator<[Buffer, Left | undefined, Right | undefined]> {
  for (let left = lefts.next().value, right = rights.next().value; left ?? right;) {
    const order = left && right ? left.key.compare(right.key) : left ? -1 : 1;
    const { key } = order <= 0 ? left! : right!;
    yield [key, order <= 0 ? left : undefined, order >= 0 ? right : undefined];
    if (order <= 0) left = lefts.next().value;
    if (order >= 0) right = rights.next().value;
  }
}
