// Compares a store's rows with its changelog, up to the store's own offset.
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { TopicInfo } from '../log/log';
import { tombstoneRetentionMs } from '../runtime/topics/changelog-settings';
import type { ChangelogPosition } from '../state/files/checkpoint';
import {
  ChangelogIndex,
  type ChangelogSource,
  type Expected,
  digestOf,
  withIndexDatabase,
} from './changelog-index';
import { logKindOf } from './connect';
import { type RowName, type SortedRow, modelOf, pairByKey } from './row-model';
import type { StoreFiles } from './store-files';

const ROWS_PER_TURN = 4096;

/** A reason why a correct row can differ from what the log holds now. */
export type Excuse = 'compaction' | 'retention' | 'serdes';

export interface Difference extends RowName {
  /** Missing from the store, extra in it, or with another value or timestamp. */
  readonly kind: 'missing' | 'extra' | 'value' | 'timestamp';
  /** The offset of the record that the row was compared with. */
  readonly offset: number | undefined;
  readonly excuse: Excuse | undefined;
}

interface Comparison {
  readonly files: StoreFiles;
  readonly position: ChangelogPosition;
  readonly source: ChangelogSource;
  readonly info: TopicInfo;
  /** The first offset that the log still has. */
  readonly start: number;
  /** Whether the rows' bytes can be predicted. On a source topic, that takes the table's serdes. */
  readonly knowsBytes: boolean;
}

export function compare(
  comparison: Comparison,
  report: (difference: Difference) => void,
): Promise<{ rows: number; records: number }> {
  const { files, position, source, start } = comparison;
  return withIndexDatabase(async (db) => {
    const model = modelOf(files, () => index.expected());
    const index: ChangelogIndex = new ChangelogIndex(source, db, position.offset, model.index);
    await index.readFrom(start);
    const estimate = Number(files.db.property('rocksdb.estimate-num-keys'));
    let [rows, keys] = [0, 0];
    for (const [key, row, expected] of pairByKey(model.rows(), model.expected())) {
      if (row) rows++;
      if (++keys % ROWS_PER_TURN === 0) {
        source.progress('comparing', rows, estimate);
        await nextTurn();
      }
      const kind = differenceOf(row, expected, comparison);
      if (!kind) continue;
      const excuse =
        index.lastGap >= 0 && model.mayBeCompacted?.(key)
          ? 'compaction'
          : await excuseFor(key, expected, index, comparison);
      report({ kind, ...model.nameOf(key), offset: expected?.offset, excuse });
    }
    return { rows, records: index.records };
  });
}

function differenceOf(
  row: SortedRow | undefined,
  expected: Expected | undefined,
  { files, info, position }: Comparison,
): Difference['kind'] | undefined {
  if (!expected?.digest) return row && 'extra';
  if (!row) return 'missing';
  if (!digestOf(row.value).equals(expected.digest)) return 'value';
  // Timestamps rightly differ if a table has a timestamp extractor, or if the broker sets them.
  const isRestamped = info.config['message.timestamp.type'] === 'LogAppendTime';
  if (row.timestamp === undefined || files.usesSourceTopic || isRestamped) return undefined;
  // librdkafka cannot send a timestamp of 0, so Kafka has 1 for it.
  const isZero = row.timestamp === 0 && expected.timestamp === 1 && logKindOf(position) === 'kafka';
  return isZero || row.timestamp === expected.timestamp ? undefined : 'timestamp';
}

async function excuseFor(
  key: Buffer,
  expected: Expected | undefined,
  index: ChangelogIndex,
  { position, info, start, knowsBytes }: Comparison,
): Promise<Excuse | undefined> {
  if (!knowsBytes) return 'serdes';
  if (!expected && start > 0) return 'retention';
  // Compaction can have removed the row's record only if there is a gap after the one we found.
  if (index.lastGap <= (expected?.offset ?? -1)) return undefined;
  await index.readLater();
  if (index.hasLater(key)) return 'compaction';
  // A later tombstone removes the key's records, and is itself removed after its retention.
  const retentionMs = tombstoneRetentionMs(info);
  const mayHaveExpired = index.hasLaterGap && Date.now() - position.currentAtMs >= retentionMs;
  return !expected && mayHaveExpired ? 'compaction' : undefined;
}
