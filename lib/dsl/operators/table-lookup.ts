// How a join reads a table by key: from its store, or through the tables that it is computed from.
import type { RecordCursor } from '../../log/batch';
import { ReadMode } from '../../state/native/addon';
import type { StoreSpec } from '../../state/partition/store-spec';
import type { TaskContext } from '../../topology/graph';
import type { Lookup, RowReader, TableNode } from '../graph/table-node';
import { reportIfBeforeHistory } from './late-versions';
import { OpenChanges } from './open-changes';

/** With `isFinal`, time and not the cache decides when rows are forwarded, so no view lags. */
function storeLookup(spec: StoreSpec, isFinal = false): Lookup {
  const { kind } = spec;
  return {
    stores: [{ store: spec }],
    historyRetentionMs: kind.type === 'versioned' ? kind.historyRetentionMs : undefined,
    open(task, view) {
      const store = task.store(spec.name);
      if (kind.type === 'versioned' && view === 'as-of')
        return versionReader(task, spec.name, kind.historyRetentionMs);
      const lags = !isFinal && (view === 'forwarded' || view === 'before');
      const mode = lags ? ReadMode.forwarded : ReadMode.task;
      if (lags) store.keepForwardedValues();
      // A record that is ahead of the watermark can meet a row that has expired by its own time.
      const ttlMs = (view === 'as-of' && kind.type === 'key-value' && kind.ttlMs) || Infinity;
      const reader = {
        timestamp: -1,
        get(key: unknown, record: RecordCursor): unknown {
          const value = store.get(key, record, mode) ?? null;
          reader.timestamp = store.lastTimestamp;
          return reader.timestamp + ttlMs > record.timestamp ? value : null;
        },
      };
      return reader;
    },
  };
}

function versionReader(task: TaskContext, store: string, historyRetentionMs: number): RowReader {
  const versions = task.store(store);
  const reader = {
    timestamp: -1,
    get(key: unknown, record: RecordCursor): unknown {
      const time = record.timestamp;
      const version = versions.select({ key, from: time, to: time, byTime: true }, record);
      const isFound = version.next();
      reader.timestamp = isFound ? version.timestamp : -1;
      const row = isFound ? (version.value() ?? null) : null;
      if (row === null) reportIfBeforeHistory(task, store, historyRetentionMs, record);
      return row;
    },
  };
  return reader;
}

/** Returns how the operator `neededBy` reads a table by key. It adds a store if one is needed. */
export function lookupOf(table: TableNode, neededBy: string): Lookup {
  const { origin } = table;
  table.store ??= origin.storeOnDemand?.(neededBy);
  const lookup = origin.lookup?.(neededBy) ?? storeLookup(table.store!, origin.holdsBack);
  return {
    ...lookup,
    open(task, view) {
      const rows = lookup.open(task, view);
      if (view !== 'before') return rows;
      const changes = OpenChanges.of(task);
      return {
        timestamp: -1,
        get(key, record) {
          const change = changes.find(table, key);
          return change ? change.oldValue : rows.get(key, record);
        },
      };
    },
  };
}

/** Computes a row from the parent table's, which is not null. Null means no row. */
export type Derive = (key: unknown, value: unknown, record: RecordCursor) => unknown;

/** The rows of `parent`, each put through `derive`. */
export function derivedLookup(parent: Lookup, derive: Derive): Lookup {
  return {
    ...parent,
    open(task, view) {
      const rows = parent.open(task, view);
      const reader = {
        timestamp: -1,
        get(key: unknown, record: RecordCursor): unknown {
          const value = rows.get(key, record);
          reader.timestamp = rows.timestamp;
          return value === null ? null : derive(key, value, record);
        },
      };
      return reader;
    },
  };
}
