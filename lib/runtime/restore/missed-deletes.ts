// Kafka removes a tombstone `delete.retention.ms` after it has compacted the key. A table with a
// changelog of its own would keep the row for ever if its app was away for that long. So its rows
// are then compared with the source topic, and each row whose key is gone gets a tombstone.
import { setImmediate as nextTurn } from 'node:timers/promises';
import { RecordCursor } from '../../log/batch';
import type { Entry, RocksDB } from '../../rocksdb';
import { ReadMode } from '../../state/native/addon';
import { keyOf } from '../../state/native/changelog-keys';
import { EVERY_ROW, rowsIn } from '../../state/reads/row-order';
import { viewOf } from '../../support/bytes';
import { deferred, untilAborted } from '../../support/waiting';
import type { Handler, TaskContext } from '../../topology/graph';
import type { LoggedTable } from '../offsets/logged-table';
import { tombstoneRetentionMs } from '../topics/changelog-settings';
import type { RestoreContext } from './context';
import { SourceKeys } from './key-sets';

const ROWS_PER_TURN = 4096;

export class MissedDeletes {
  private readonly done = deferred();
  /** Resolves once every delete has been forwarded. */
  readonly forwarded = this.done.promise;

  /** Whether a tombstone that the task has not processed can be gone from the source topic. */
  static arePossible(table: LoggedTable, nowMs: number): boolean {
    const { start, source, sourceHasEveryRow, currentAtMs = 0 } = table;
    if (!sourceHasEveryRow || start.offset === 0 || start.offset >= source.end) return false;
    // The tombstone must also last until the task has worked its way to it.
    return nowMs - currentAtMs >= tombstoneRetentionMs(source.info) / 2;
  }

  /** The names of the column families that `find` needs for the table. */
  static familiesOf({ spec }: LoggedTable): [source: string, gone: string] {
    return [`${spec.name}.all`, `${spec.name}.gone`];
  }

  /** The store must be restored. `scratch` must stay open until `forwarded` or the task's stop. */
  static async find(
    table: LoggedTable,
    scratch: RocksDB,
    context: RestoreContext,
  ): Promise<MissedDeletes> {
    const { topic, partition } = table.start;
    const { rows } = context.task.stores.get(table.spec.name)!;
    const [source, gone] = MissedDeletes.familiesOf(table).map((name) =>
      scratch.columnFamily(name),
    );
    const sourceKeys = new SourceKeys(source!, rows.keyCodec);
    await sourceKeys.collect({ topic, partition, offset: 0 }, context);
    let count = 0;
    for (const row of rowsIn(rows, EVERY_ROW, ReadMode.committed)) {
      if (sourceKeys.lacks(row)) gone!.put(keyOf(row), '');
      if (++count % ROWS_PER_TURN === 0) await untilAborted(nextTurn(), context.signal);
    }
    return new MissedDeletes(table, gone!.range());
  }

  private constructor(
    readonly table: LoggedTable,
    private readonly gone: Iterator<Entry, undefined>,
  ) {}

  /** Queues the deletes as tombstones for the source node's handler, ahead of any input. */
  forwardTo(forward: Handler, task: TaskContext): void {
    const { topic, partition, offset } = this.table.start;
    const timestamp = Math.max(this.table.partitionTime, 0);
    const cause = Object.assign(new RecordCursor(), { topic, partition, offset, timestamp });
    const { keyCodec } = task.store(this.table.spec.name);
    // Each delete queues the next, which thus waits for any resumable work that this one starts.
    const queueNext = (): void => {
      const key = this.gone.next().value?.[0];
      if (!key) {
        this.done.resolve();
        return;
      }
      task.resume(cause, (record) => {
        try {
          forward(keyCodec.read(key, viewOf(key), 0, key.length, record), null, record);
        } finally {
          queueNext();
        }
        return false;
      });
    };
    queueNext();
  }
}
