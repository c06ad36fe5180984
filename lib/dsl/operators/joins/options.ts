// The options of joins: their public types, and the rules that check them.
import type { RecordContext } from '../../../log/batch';
import { aDuration, aPositiveDuration } from '../../../serdes/windows';
import {
  type Rule,
  aFunction,
  anInteger,
  isRecord,
  optional,
  refuseOption,
  shape,
} from '../../../support/options';
import {
  SERDES,
  STORE,
  type StoreOptions,
  type Stored,
  VALUE,
  type WithSerdes,
  type WithValue,
} from '../../graph/options';

/** How a join stores its own records. Each must be written at once, so there is no cache. */
export interface JoinStoreOptions extends Pick<StoreOptions, 'name' | 'persistent' | 'logging'> {
  readonly caching?: false | undefined;
}

export interface WindowedJoinStoreOptions extends JoinStoreOptions {
  /** Must be `beforeMs + afterMs + graceMs`, which is the default. */
  readonly retentionMs?: number | undefined;
}

/** A left record at time t matches right ones from `t - beforeMs` to `t + afterMs`, inclusive. */
export interface JoinWindow {
  readonly beforeMs: number;
  readonly afterMs: number;
  /** How much longer records are kept, and wait for a match that is out of order. Default 0. */
  readonly graceMs?: number | undefined;
}

export interface StreamJoinOptions<R> extends WithValue<R> {
  readonly window: JoinWindow;
  /** Applies to all the join's stores. Its name is the prefix of their names. */
  readonly store?: string | WindowedJoinStoreOptions | undefined;
  /** Overrides `store` for the left stream's store. Its name is that store's whole name. */
  readonly leftStore?: string | WindowedJoinStoreOptions | undefined;
  /** The same for the right stream. */
  readonly rightStore?: string | WindowedJoinStoreOptions | undefined;
}

export interface OuterStreamJoinOptions<R> extends StreamJoinOptions<R> {
  /** Once input has been quiet for this long, the wall clock ends the wait for a match. */
  readonly idleTimeoutMs?: number | undefined;
}

export interface StreamTableJoinOptions<R> extends WithValue<R> {
  /** Holds each record until event time is this far past it. The table must be versioned. */
  readonly graceMs?: number | undefined;
  /** The store for the records that `graceMs` holds back. */
  readonly store?: string | JoinStoreOptions | undefined;
  /** Once input has been quiet for this long, the wall clock ends their wait. */
  readonly idleTimeoutMs?: number | undefined;
}

/** Gives the key of the right table's row, or null for none. */
export type ForeignKey<K, V, KO> = (
  value: V,
  key: K,
  record: RecordContext,
) => KO | null | undefined;

export interface GlobalJoinOptions<K, V, KO, R> extends WithValue<R> {
  /** The key to look up, in place of the record's own. */
  readonly foreignKey: ForeignKey<K, V, KO>;
}

export interface ForeignKeyJoinOptions<K, V, KO, R> extends WithSerdes<K, R>, Stored {
  /** It is also called with a changed row's old value, and must give what it gave then. */
  readonly foreignKey: ForeignKey<K, V, KO>;
  /** How the right table's topic is partitioned, if not by Java's hash of the key. */
  readonly foreignPartitioner?: ((key: KO, partitionCount: number) => number) | undefined;
  /** The store that lists, for each right row, the left rows that refer to it. */
  readonly subscriptionStore?: string | JoinStoreOptions | undefined;
}

/** The usual check of a `store` option, limited to the fields that a join's store can have. */
function aJoinStore(extra: Record<string, Rule> = {}): Rule {
  const checkedBelow: Rule = () => undefined;
  const common = ['name', 'persistent', 'logging', 'caching'].map(
    (name) => [name, checkedBelow] as const,
  );
  const fields = shape({ ...Object.fromEntries(common), ...extra });
  return (value, path) => {
    if (isRecord(value)) {
      fields(value, path);
      const { name, persistent, logging, caching } = value;
      if (caching === true)
        refuseOption(`${path}.caching`, 'must be false: a join needs each of its records at once');
      STORE.store({ name, persistent, logging, caching }, path);
    } else STORE.store(value, path);
  };
}

const anOffset = anInteger(-(10 ** 15), 10 ** 15);
const windowFields = shape({ beforeMs: anOffset, afterMs: anOffset, graceMs: optional(aDuration) });
const aJoinWindow: Rule = (value, path) => {
  if (value === undefined)
    refuseOption(path, 'is needed to join two streams, as in { beforeMs: 5000, afterMs: 5000 }');
  windowFields(value, path);
  const { beforeMs, afterMs } = value as JoinWindow;
  if (beforeMs + afterMs >= 0) return;
  refuseOption(path, `is empty: beforeMs (${beforeMs}) and afterMs (${afterMs}) add up to below 0`);
};
const aWindowedStore = aJoinStore({ retentionMs: optional(aDuration) });
const IDLE = { idleTimeoutMs: optional(aPositiveDuration) };

export const STREAM_JOIN = {
  ...VALUE,
  window: aJoinWindow,
  store: aWindowedStore,
  leftStore: aWindowedStore,
  rightStore: aWindowedStore,
};
export const OUTER_STREAM_JOIN = { ...STREAM_JOIN, ...IDLE };
export const STREAM_TABLE_JOIN = {
  ...VALUE,
  ...IDLE,
  graceMs: optional(aDuration),
  store: aJoinStore(),
};
export const GLOBAL_JOIN = { ...VALUE, foreignKey: optional(aFunction) };
export const TABLE_JOIN = { ...SERDES, ...STORE };
export const FOREIGN_KEY_JOIN = {
  ...TABLE_JOIN,
  foreignKey: aFunction,
  foreignPartitioner: optional(aFunction),
  subscriptionStore: aJoinStore(),
};
