// Fills a table's changelog with the rows that it had while it was restored from its source topic.
//
// The rows are first brought together in the store: its own files if they came from the source
// topic, or else what the changelog has, and on top of that the source topic up to the committed
// offset. They are then written to the changelog in commits that leave that offset where it is.
// Those commits fence a former owner as any others do, and only the last says that the changelog is
// complete. After a crash, any instance can therefore do the same again.
import { setImmediate as nextTurn } from 'node:timers/promises';
import { BatchWriter, RecordCursor } from '../../log/batch';
import type { ColumnFamily, RocksDB } from '../../rocksdb';
import { codecFor } from '../../serdes/codec';
import { Serdes } from '../../serdes/serdes';
import type { ChangelogPosition, Checkpoint } from '../../state/files/checkpoint';
import type { LocalStore } from '../../state/local-store';
import { ReadMode } from '../../state/native/addon';
import { KEY_VALUE } from '../../state/native/store-kind';
import { keyOf } from '../../state/native/changelog-keys';
import type { StoreSpec } from '../../state/partition/store-spec';
import { EVERY_ROW, rowsIn } from '../../state/reads/row-order';
import { prepareForRows } from '../../state/reads/row-sample';
import { EMPTY_BYTES } from '../../support/bytes';
import { StreambedError, quote } from '../../support/errors';
import { untilAborted } from '../../support/waiting';
import { type LoggedTable, CATCHING_UP, MOVING } from '../offsets/logged-table';
import type { ChangelogOffsets } from '../offsets/start-offsets';
import { mayExpire } from '../topics/table-changelogs';
import { ChangelogReader } from './changelog-reader';
import { type RestoreContext, commitBeforeStart } from './context';
import { SourceKeys, collectLiveKeys, withScratch } from './key-sets';

const BYTES_PER_COMMIT = 1 << 20;
const ROWS_PER_TURN = 4096;
const TIME_SIZE = 8;
const BYTES = codecFor(Serdes.bytes, '', false);

/** The two ways in which a move can open its store. */
export interface MovedStore {
  openAs(layout: Pick<StoreSpec, 'kind' | 'timestamped'>): Promise<LocalStore>;
  restoreFromChangelog(): Promise<LocalStore>;
}

/** The table is not moved, because only another instance's files can have all of its rows. */
export class RowsElsewhereError extends StreambedError {}

type Change = readonly [key: Buffer, value: Buffer | null, timestamp: number];

export class TableMove {
  /** Where the store's files stand in the source topic, if the move can build on them. */
  private readonly files: ChangelogPosition | undefined;

  constructor(
    private readonly table: LoggedTable,
    private readonly checkpoint: Checkpoint | undefined,
    private readonly context: RestoreContext,
    /** Names the store and its task in messages. */
    private readonly label: string,
  ) {
    const { start, source, loggedUpTo = 0 } = table;
    const saved = checkpoint?.changelog;
    const fits =
      saved?.topic === start.topic &&
      saved.topicId === source.info.id &&
      saved.offset > Math.max(loggedUpTo, 0) &&
      saved.offset <= start.offset &&
      // Files that the source topic cannot bring up to date may be older than the changelog.
      (saved.offset >= source.start || this.lacksRows);
    this.files = fits ? saved : undefined;
  }

  /**
   * Whether the table must be moved. Java writes the changelog or not, depending on its topology
   * optimization, and leaves no sign of which. A needless move changes no row, so doubt means a move.
   */
  get isDue(): boolean {
    const { isComplete, loggedUpTo, wasAsked, wasProcessed, committed, start, source } = this.table;
    if (isComplete) return false;
    if (this.files || loggedUpTo === MOVING || loggedUpTo === CATCHING_UP) return true;
    if (!this.lacksRows) return wasProcessed && !wasAsked;
    return committed ? committed.offset > 0 : !wasAsked && start.offset > source.start;
  }

  /** Returns the changelog as it is afterwards. The store's files are then of no more use. */
  async run(moved: MovedStore): Promise<ChangelogOffsets> {
    const { table, context } = this;
    const { start, changelog, changelogTopic: topic } = table;
    const { log, signal, config } = context;
    this.checkForLoss();
    const store = await this.gatherRows(moved);
    await withScratch(context, ['source', 'logged', 'versions'], async (scratch) => {
      const { changes, wasBehind } = await this.changes(store, scratch);
      const unfinished = [table.marked(start, this.markWhileUnfinished(wasBehind))];
      await commitBeforeStart(context, unfinished);
      const writer = new BatchWriter();
      const cause = Object.assign(new RecordCursor(), { partition: start.partition });
      for (const [key, value, timestamp] of changes) {
        cause.timestamp = timestamp;
        writer.append(BYTES, key, BYTES, value, cause);
        if (writer.length < BYTES_PER_COMMIT) continue;
        await commitBeforeStart(context, unfinished, { topic, batch: writer.written() });
        writer.clear();
      }
      await commitBeforeStart(context, [table.marked(start, start.offset)], {
        topic,
        batch: writer.written(),
      });
    });
    config.logger.info(
      `${this.label} has written its rows to ${quote(topic)}, and is restored from there from now on.`,
    );
    const askedAtMs = config.clock.wallMs();
    const ranges = log.offsetRanges([{ topic, partition: start.partition }]);
    return { ...changelog, ...(await untilAborted(ranges, signal))[0], askedAtMs };
  }

  private get lacksRows(): boolean {
    return this.table.changelog.end === 0 || this.table.loggedUpTo === MOVING;
  }

  /** The entry that tells a later attempt what the changelog lacked before this one wrote to it. */
  private markWhileUnfinished(wasBehind: boolean): number | undefined {
    if (this.lacksRows) return MOVING;
    return this.files || wasBehind ? CATCHING_UP : this.table.loggedUpTo;
  }

  /** The source offset from which records must be applied on top of the files or the changelog. */
  private get firstOffset(): number {
    const { loggedUpTo = 0, start } = this.table;
    return this.files?.offset ?? Math.min(Math.max(loggedUpTo, 0), start.offset);
  }

  /** Looks for records that the table once got, and that neither its files nor its topic have. */
  private checkForLoss(): void {
    const { table, firstOffset, lacksRows } = this;
    const { source, committed, start } = table;
    const end = Math.min(source.start, committed?.offset ?? 0);
    if (firstOffset >= end || !table.wasProcessed || !mayExpire(source.info)) return;
    const loss =
      `offsets ${firstOffset} to ${end - 1} of partition ${start.partition} of ` +
      `${quote(start.topic)}, which retention has deleted and this instance has no copy of`;
    const { changelog } = table.spec;
    const isNew = changelog.kind === 'own' && changelog.table?.wasAlwaysLogged;
    if (lacksRows && !table.wasAsked && !isNew) {
      throw new RowsElsewhereError(
        'INVALID_TOPOLOGY',
        `${this.label} cannot move to a changelog of its own without the rows from ${loss}. Start ` +
          'the instance that last ran the task, alone and with its stateDir, and then this one. Or ' +
          'give the table reuseSourceTopic: false to go on without those rows.',
      );
    }
    // Java may have kept the changelog up to date, and has done so if Streambed never ran the table.
    if (lacksRows || firstOffset > 0)
      this.context.config.logger.warn(`${this.label} may lack the rows from ${loss}.`);
  }

  private async gatherRows(moved: MovedStore): Promise<LocalStore> {
    const { table, files, context } = this;
    const { start, source } = table;
    const { topic } = start;
    const store = await (files
      ? moved.openAs({
          kind: this.checkpoint!.kind ?? KEY_VALUE,
          timestamped: this.checkpoint!.timestamped,
        })
      : moved.restoreFromChangelog());
    const { kind, timestamped } = store.spec;
    const target = { ...source, topic, kind, timestamped, limit: start.offset };
    // A later attempt must not take the files for current while they may have rows to drop.
    const before = files ?? { topic, topicId: source.info.id, offset: 0, currentAtMs: 0 };
    const savedAs = table.sourceHasEveryRow ? before : undefined;
    await new ChangelogReader(
      store,
      { ...target, keepFrom: 0, timeLimit: Infinity, slack: 0, savedAs },
      context.task.decoderOf(topic),
      context,
      undefined,
      this.firstOffset,
    ).restore();
    await prepareForRows(store.rows, context.signal);
    return store;
  }

  /** The records that make the changelog equal the store, whatever it has held so far. */
  private async changes(
    store: LocalStore,
    scratch: RocksDB,
  ): Promise<{ changes: Iterable<Change>; wasBehind: boolean }> {
    const { table, files, context } = this;
    const { start, source, changelog, changelogTopic } = table;
    const { topic, partition } = start;
    const logged = scratch.columnFamily('logged');
    // A copy that was behind the committed offset may have missed tombstones that the operators
    // below have seen. A current copy can have missed only later ones, which MissedDeletes forwards.
    let wasBehind = files !== undefined && files.offset < start.offset;
    if (changelog.end > 0) {
      const from = { topic: changelogTopic, partition, offset: changelog.start };
      const loggedTime = await collectLiveKeys(logged, from, changelog.end, context);
      if (!files)
        wasBehind =
          this.lacksRows || table.loggedUpTo === CATCHING_UP || loggedTime < table.partitionTime;
    }
    const dropsRows = wasBehind && table.sourceHasEveryRow;
    const isVersioned = store.spec.kind.type === 'versioned';
    const sourceKeys = new SourceKeys(scratch.columnFamily('source'), store.rows.keyCodec);
    if (dropsRows || isVersioned) {
      const from = { topic, partition, offset: source.start };
      await sourceKeys.collect(from, context);
    }
    const time = Math.max(table.partitionTime, 0);

    function* latest(): Generator<Change> {
      for (const row of rowsIn(store.rows, EVERY_ROW, ReadMode.committed)) {
        if (dropsRows && sourceKeys.lacks(row)) continue;
        if (changelog.end > 0) logged.delete(keyOf(row));
        yield [keyOf(row), valueOf(row), row.timestamp < 0 ? time : row.timestamp];
      }
    }
    // A deleted key of a versioned store has a history but no row, so the source topic must name it.
    function* versions(): Generator<Change> {
      for (const [key] of latest()) yield* versionsOf(store, key);
      for (const [key] of sourceKeys.keys.range()) yield* versionsOf(store, key);
    }
    let rows = isVersioned ? versions() : latest();
    // A versioned store refuses a record that is older than its history.
    if (isVersioned || table.spec.kind.type === 'versioned')
      rows = await byTime(rows, scratch.columnFamily('versions'), context.signal);
    function* all(): Generator<Change> {
      yield* rows;
      for (const [key] of logged.range()) yield [key, null, time];
    }
    return { changes: all(), wasBehind };
  }
}

function valueOf(row: RecordCursor): Buffer {
  return row.bytes.subarray(row.valueStart, row.headersStart);
}

/** Each version of the key, and a tombstone wherever one ends before the next begins. */
function* versionsOf({ rows }: LocalStore, key: Buffer): Generator<Change> {
  const range = { ...EVERY_ROW, lower: key, oneKey: true, versions: true };
  let validTo = -1;
  for (const row of rowsIn(rows, range, ReadMode.committed)) {
    if (validTo >= 0 && validTo < row.timestamp) yield [key, null, validTo];
    yield [key, valueOf(row), row.timestamp];
    validTo = row.offset;
  }
  if (validTo >= 0) yield [key, null, validTo];
}

/** Sorts in an empty column family, and keeps one change for each key and timestamp. */
async function byTime(
  changes: Iterable<Change>,
  sorted: ColumnFamily,
  signal: AbortSignal,
): Promise<Generator<Change>> {
  const time = Buffer.alloc(TIME_SIZE);
  let count = 0;
  for (const [key, value, timestamp] of changes) {
    time.writeBigInt64BE(BigInt(timestamp));
    sorted.put(
      Buffer.concat([time, key]),
      value ? Buffer.concat([Buffer.of(1), value]) : EMPTY_BYTES,
    );
    if (++count % ROWS_PER_TURN === 0) await untilAborted(nextTurn(), signal);
  }
  return changesIn(sorted);
}

function* changesIn(sorted: ColumnFamily): Generator<Change> {
  for (const [key, value] of sorted.range()) {
    const timestamp = Number(key.readBigInt64BE());
    yield [key.subarray(TIME_SIZE), value.length > 0 ? value.subarray(1) : null, timestamp];
  }
}
