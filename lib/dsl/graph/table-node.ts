// Where a table's rows are kept, and whether its changes carry the old row.
import type { RecordCursor } from '../../log/batch';
import type { StoreKind } from '../../state/native/store-kind';
import type {
  ChangelogSpec,
  FlushListener,
  StoreSpec,
  TaskStore,
} from '../../state/partition/store-spec';
import { VersionPut } from '../../state/partition/timed-stores';
import { FAR_AHEAD_MS } from '../../topology/event-clock';
import { type Handler, type TaskContext, fanOut } from '../../topology/graph';
import { reportRejectedVersion } from '../operators/late-versions';
import { type Lookup, storeLookup, withOpenChanges } from '../operators/table-lookup';
import type { StoreHolder } from './graph-builder';
import type { Options, StoreOptions } from './options';
import { kindFor } from './store-specs';
import type { KnownSerdes } from './stream-node';

export function storeOptionsOf({ store }: Options): StoreOptions {
  return typeof store === 'string' ? { name: store } : { ...store };
}

/**
 * Whether Java would be given a `Materialized` without a name, for which some operators skip an
 * index.
 */
export function isMaterializedUnnamed(options: Options): boolean {
  return (
    (options.store ?? options.key ?? options.value) !== undefined &&
    storeOptionsOf(options).name === undefined
  );
}

/** `natural` is the kind that the operator needs, as `kindFor` takes it. */
export function storeSpec(
  name: string,
  { key, value }: KnownSerdes,
  options: StoreOptions,
  natural?: StoreKind,
): StoreSpec {
  const { byteStore, persistent = !byteStore, logging = true, timestamped = true } = options;
  const kind = kindFor(name, options, natural);
  const keepsEveryPut = kind.type === 'versioned' || (kind.type === 'window' && kind.duplicates);
  const caching = !keepsEveryPut && (options.caching ?? true);
  const settings = Object.entries(typeof logging === 'boolean' ? {} : logging);
  const changelog: ChangelogSpec = logging
    ? {
        kind: 'own',
        config: Object.fromEntries(settings.map(([setting, to]) => [setting, String(to)])),
      }
    : { kind: 'none' };
  const spec = { name, kind, key, value, timestamped, persistent, caching, changelog };
  return byteStore ? { ...spec, byteStore } : spec;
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

  constructor(private readonly origin: Origin) {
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

  /** How the operator `neededBy` reads rows by key. It adds a store where none has the rows. */
  lookup(neededBy: string): Lookup {
    this.store ??= this.origin.storeOnDemand?.(neededBy);
    const { lookup, holdsBack } = this.origin;
    return withOpenChanges(this, lookup?.(neededBy) ?? storeLookup(this.store!, holdsBack));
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

/** One task's store of a table, with the nodes below it. */
export class RowWriter {
  readonly store: TaskStore;
  /** Whether `write` uses its `oldValue`. Otherwise the read that finds it can be saved. */
  readonly needsOldValue: boolean;
  /** The cache sends the changes on, so the operator itself need not know what it writes. */
  readonly isCached: boolean;
  private readonly forward: Handler | undefined;
  private readonly isVersioned: boolean;
  private readonly isComputed: boolean;
  private readonly storeName: string;

  constructor(
    private readonly task: TaskContext,
    rows: TableNode,
    children: readonly Handler[],
  ) {
    this.storeName = rows.store!.name;
    this.store = task.store(this.storeName);
    this.isVersioned = rows.isVersioned;
    this.isComputed = rows.isComputed;
    const forward = fanOut(children);
    const listener: FlushListener = (key, value, oldValue, record) => {
      forward(key, value, record, oldValue);
    };
    // Without a listener, the cache's changes are never decoded.
    this.isCached =
      children.length === 0
        ? rows.store!.caching
        : this.store.listen(listener, rows.sendsOldValues);
    this.forward = this.isCached ? undefined : forward;
    this.needsOldValue = rows.sendsOldValues && !this.isCached;
  }

  read(key: unknown, record: RecordCursor): unknown {
    return this.store.get(key, record) ?? null;
  }

  /** A delete leaves no row to keep `timestamp`, so the cache and changelog give it the input's. */
  write(
    key: unknown,
    value: unknown,
    record: RecordCursor,
    oldValue: unknown,
    timestamp = record.timestamp,
  ): void {
    const inputTimestamp = record.timestamp;
    if (this.isVersioned) {
      record.timestamp = timestamp;
      this.addVersion(key, value, record, oldValue);
      record.timestamp = inputTimestamp;
      return;
    }
    if (value !== null) record.timestamp = timestamp;
    this.store.put(key, value, record);
    record.timestamp = timestamp;
    this.forward?.(key, value, record, oldValue);
    record.timestamp = inputTimestamp;
  }

  private addVersion(key: unknown, value: unknown, record: RecordCursor, oldValue: unknown): void {
    let outcome = this.store.putNow(key, value, record);
    // A result from the future would otherwise stay the latest version, and hide all later results.
    if (
      outcome !== VersionPut.latest &&
      this.isComputed &&
      this.replaceFutureVersion(key, value, record)
    )
      outcome = VersionPut.latest;
    if (outcome === VersionPut.rejected) {
      reportRejectedVersion(this.task, this.storeName, record);
      return;
    }
    const { isSuperseded } = record;
    record.isSuperseded = outcome !== VersionPut.latest;
    this.forward!(key, value, record, oldValue);
    record.isSuperseded = isSuperseded;
  }

  /** Gives `value` to the key's latest version too, if that is from the future. */
  private replaceFutureVersion(key: unknown, value: unknown, record: RecordCursor): boolean {
    const { store } = this;
    store.get(key, record);
    if (!this.task.present.isAhead(store.lastTimestamp, FAR_AHEAD_MS)) return false;
    const { timestamp } = record;
    record.timestamp = store.lastTimestamp;
    store.putNow(key, value, record);
    record.timestamp = timestamp;
    return true;
  }
}
