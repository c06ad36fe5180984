// How a join reads a table by key: from its store, or through the tables that it is computed from.
import type { RecordCursor } from '../../log/batch';
import { ReadMode } from '../../state/native/addon';
import type { StoreSpec } from '../../state/partition/store-spec';
import { VersionedAccess } from '../../state/partition/timed-stores';
import type { TaskContext } from '../../topology/graph';
import type { StoreHolder } from '../graph/graph-builder';
import { reportIfBeforeHistory } from './late-versions';
import { OpenChanges } from './open-changes';

/**
 * - `latest`: the row now.
 * - `forwarded`: the row as the operators below know it, which lags while a cache holds a change.
 * - `before`: the same, but without the changes that are open, which some of those have yet to get.
 *   Its timestamps mean nothing.
 * - `as-of`: a versioned table's row at the record's timestamp, and any other's latest, unless its
 *   TTL has passed by then.
 */
export type View = 'latest' | 'forwarded' | 'before' | 'as-of';

export interface RowReader {
  /** Null if there is no row. */
  get(key: unknown, record: RecordCursor): unknown;
  /** The timestamp of the row that `get` last returned, or -1 if its store keeps none. */
  readonly timestamp: number;
}

export interface Lookup {
  /** The stores that a reader uses. */
  readonly stores: readonly StoreHolder[];
  /** Set if the table is versioned. */
  readonly historyRetentionMs?: number | undefined;
  open(task: TaskContext, view: View): RowReader;
}

/** With `isFinal`, time and not the cache decides when rows are sent on, so every view is the latest. */
export function storeLookup(spec: StoreSpec, isFinal = false): Lookup {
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
  const versions = new VersionedAccess(task.store(store));
  const history = { store, historyRetentionMs };
  return {
    get(key, record) {
      const row = versions.getAsOf(key, record.timestamp, record) ?? null;
      if (row === null) reportIfBeforeHistory(task, history, record);
      return row;
    },
    get timestamp() {
      return versions.lastTimestamp;
    },
  };
}

/** Gives a table's lookup the view `before`. `table` is what `OpenChanges` knows the table by. */
export function withOpenChanges(table: object, lookup: Lookup): Lookup {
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

/** The rows of `parent`, each put through `derive`. */
export function derivedLookup(
  parent: Lookup,
  derive: (key: unknown, value: unknown, record: RecordCursor) => unknown,
): Lookup {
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
