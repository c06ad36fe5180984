// Where a table's rows are kept, and whether its changes carry the old row.
import type { RecordCursor } from '../../log/batch';
import type { StoreSpec } from '../../state/partition/store-spec';
import type { TaskContext } from '../../topology/graph';
import type { StoreOptions } from './options';
import type { StoreHolder } from './store-specs';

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

interface Origin {
  readonly store?: StoreSpec | undefined;
  /** The store that the table gets if an operator below turns out to need its rows. */
  readonly storeOnDemand?: (operator: string) => StoreSpec;
  /** The table that a table without a store computes its rows from. */
  readonly parent?: TableNode;
  /** The two sides of a join by primary key. */
  readonly sides?: readonly TableNode[];
  /** How joins read the table, if not from its own store. */
  readonly lookup?: ((neededBy: string) => Lookup) | undefined;
  /** Its changes leave when time has passed, and not when they are made or flushed. */
  readonly holdsBack?: boolean;
}

export class TableNode implements StoreHolder {
  readonly isTable = true;
  store: StoreSpec | undefined;
  sendsOldValues = false;

  constructor(readonly origin: Origin) {
    this.store = origin.store;
  }

  /**
   * The rows of `table` or `toTable`, which have their store from the start only if it is named,
   * decides which rows there are, or is the user's own.
   */
  static upserted(
    { name, historyRetentionMs, ttlMs, byteStore }: StoreOptions,
    storeOnDemand: (operator?: string) => StoreSpec,
  ): TableNode {
    const hasStore = (name ?? historyRetentionMs ?? ttlMs ?? byteStore) !== undefined;
    return new TableNode({ store: hasStore ? storeOnDemand() : undefined, storeOnDemand });
  }

  /**
   * Makes changes carry the old row if a store has it, and returns whether they do. If an operator
   * is named as `neededBy`, a store is added where none has.
   */
  sendOldValues(neededBy?: string): boolean {
    if (neededBy !== undefined) this.store ??= this.origin.storeOnDemand?.(neededBy);
    for (const side of this.origin.sides ?? []) this.sendsOldValues = side.sendOldValues('join');
    this.sendsOldValues ||=
      this.store !== undefined || (this.origin.parent?.sendOldValues(neededBy) ?? false);
    return this.sendsOldValues;
  }

  /** Whether its changes can be out of order, and are then marked as superseded. */
  get isVersioned(): boolean {
    if (this.origin.holdsBack) return false;
    return this.store
      ? this.store.kind.type === 'versioned'
      : (this.origin.parent?.isVersioned ?? false);
  }

  /** Whether each change is computed from the latest rows, whatever its timestamp is. */
  get isComputed(): boolean {
    return !this.origin.storeOnDemand && !this.origin.parent?.isVersioned;
  }

  /** Whether its changes all come out of caches, and so only while a commit flushes those. */
  get isCached(): boolean {
    const { lookup, parent, sides = parent ? [parent] : [] } = this.origin;
    if (this.origin.holdsBack) return false;
    if (this.store) return this.store.caching && !lookup;
    return sides.length > 0 && sides.every((side) => side.isCached);
  }
}
