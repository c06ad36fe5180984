// A task's view of a global table, whose partitions are stores of their own.
import { type RecordCursor, writeNullable } from '../../log/batch';
import { ReadMode } from '../../state/native/addon';
import { GlobalPartition, partitionWithRow } from '../../state/reads/global-partition';
import { inOrderOf, writesPropertyOrder } from '../../state/reads/property-order';
import { EVERY_ROW, rowsIn } from '../../state/reads/row-order';
import { ByteWriter } from '../../support/bytes';
import { StreambedError, hasCode, quote } from '../../support/errors';
import type { GlobalRead } from '../../topology/graph';
import type { Task } from './task';

/** Takes a table's followers in the order of their partitions, and throws unless all are loaded. */
export function globalCopies(name: string, followers: readonly Task[]): GlobalPartition[] {
  return followers.map((task) => {
    const store = task.readableStore(name);
    if (store) return GlobalPartition.of(store);
    throw new StreambedError('STORE_NOT_READY', `The global table ${quote(name)} is being loaded`);
  });
}

/** `followers` gives the table's tasks as they are now, in the order of their partitions. */
export function globalReader(name: string, followers: () => readonly Task[]): GlobalRead {
  const scratch = new ByteWriter();
  let copies: GlobalPartition[] = [];
  let modelKey: unknown;
  const find = (key: unknown, record: RecordCursor): unknown => {
    let partition = 0;
    if (copies.length > 1) {
      scratch.clear();
      if (writeNullable(scratch, copies[0]!.rows.keyCodec, key, record) < 0) return undefined;
      partition = partitionWithRow(copies, scratch.written());
    }
    // A follower writes to RocksDB and not to the row cache, so only a committed read is current.
    return copies[partition]?.rows.get(key, record, ReadMode.committed);
  };
  return (key, record) => {
    const all = followers();
    const isCurrent =
      all.length === copies.length &&
      all.every((task, at) => task.readableStore(name) === copies[at]!.store);
    if (!isCurrent) copies = globalCopies(name, all);
    const value = find(key, record);
    if (value !== undefined) return value;
    if (typeof key !== 'object' || !writesPropertyOrder(copies[0]!.store.spec.key)) return null;
    const reordered = inOrderOf((modelKey ??= anyKeyOf(copies)), key);
    return reordered === key ? null : (find(reordered, record) ?? null);
  };
}

function anyKeyOf(copies: readonly GlobalPartition[]): unknown {
  for (const { rows } of copies)
    for (const row of rowsIn(rows, EVERY_ROW, ReadMode.committed))
      return row.readKey(rows.keyCodec);
  return undefined;
}

/** Lets every global table forget the tombstones that it no longer needs. */
export async function sweepGlobalTables(tasks: readonly Task[]): Promise<void> {
  for (const table of new Set(tasks.map(({ subtopology }) => subtopology))) {
    const followers = tasks.filter(({ subtopology }) => subtopology === table);
    try {
      const copies = globalCopies(table.stores[0]!.name, followers);
      for (const copy of copies) await copy.sweep(copies);
    } catch (error) {
      // A table that is being loaded, rebuilt or closed is swept another time.
      if (!hasCode(error, 'STORE_NOT_READY', 'CLOSED', 'CORRUPTION')) throw error;
    }
  }
}
