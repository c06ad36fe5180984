// Turns a store's options into a StoreSpec, and refuses options that do not go together.
import { KEY_VALUE, type StoreKind, isWindowedKind } from '../../state/native/store-kind';
import type { ChangelogSpec, StoreSpec, StoreWriter } from '../../state/partition/store-spec';
import { StreambedError, quote } from '../../support/errors';
import type { Options, StoreOptions } from './options';

/** Refers to a store. It is read only in `build()`, since a table can get its store later. */
export interface StoreHolder {
  readonly store: StoreSpec | undefined;
  /** The node writes a table's rows to the store, under the keys of its records. */
  readonly isTable?: boolean;
}

export function storeOptionsOf({ store }: Options): StoreOptions {
  return typeof store === 'string' ? { name: store } : { ...store };
}

/** Whether Java would get an unnamed `Materialized`, for which some operators use up an index. */
export function isMaterializedUnnamed(options: Options): boolean {
  return (
    (options.store ?? options.key ?? options.value) !== undefined &&
    storeOptionsOf(options).name === undefined
  );
}

/** `natural` is the kind of store that the operator needs, before the options change it. */
export function storeSpec(
  writer: StoreWriter,
  name: string,
  { key, value }: Pick<StoreSpec, 'key' | 'value'>,
  options: StoreOptions,
  natural: StoreKind = KEY_VALUE,
): StoreSpec {
  const { byteStore, persistent = !byteStore, logging = true, timestamped = true } = options;
  const kind = kindFor(name, options, natural);
  const keepsEveryPut = kind.type === 'versioned' || (kind.type === 'window' && kind.duplicates);
  const caching = !keepsEveryPut && (options.caching ?? true);
  const settings = Object.entries(typeof logging === 'boolean' ? {} : logging);
  const config = Object.fromEntries(settings.map(([setting, to]) => [setting, String(to)]));
  const changelog: ChangelogSpec = logging ? { kind: 'own', config } : { kind: 'none' };
  const spec = { name, writer, kind, key, value, timestamped, persistent, caching, changelog };
  return byteStore ? { ...spec, byteStore } : spec;
}

/** The `retentionMs` of a windowed `natural` kind is both the default and the minimum. */
function kindFor(name: string, options: StoreOptions, natural: StoreKind): StoreKind {
  const refuse = (problem: string): never => {
    throw new StreambedError('INVALID_TOPOLOGY', `Store ${quote(name)} ${problem}`);
  };
  const { retentionMs, ttlMs, historyRetentionMs } = options;
  if (options.byteStore && options.logging === false)
    refuse('has a byteStore, which needs a changelog to stay consistent. Leave out logging: false');
  if (options.byteStore && options.persistent !== undefined)
    refuse('has a byteStore, which decides where its rows are. Leave out persistent');
  const expires = (ttlMs ?? historyRetentionMs) !== undefined;
  const option = ttlMs === undefined ? 'historyRetentionMs' : 'ttlMs';
  if (isWindowedKind(natural)) {
    if (expires) refuse(`holds windows, so it cannot have ${option}. Use retentionMs`);
    if (retentionMs === undefined) return natural;
    if (retentionMs < natural.retentionMs) {
      refuse(
        `has a retentionMs of ${retentionMs}, but its windows accept records for ${natural.retentionMs} ms, ` +
          `their size plus their grace. Raise it to at least ${natural.retentionMs}, or leave it out`,
      );
    }
    return { ...natural, retentionMs };
  }
  if (retentionMs !== undefined)
    refuse('holds no windows, so it cannot have retentionMs. Use ttlMs to delete old rows');
  if (!expires) return natural;
  if (options.timestamped === false)
    refuse(`needs its rows' timestamps for ${option}. Leave out timestamped: false`);
  if (historyRetentionMs === undefined) return { type: 'key-value', ttlMs };
  if (ttlMs !== undefined) refuse('cannot have both ttlMs and historyRetentionMs. Choose one');
  if (options.caching) refuse('keeps every version, so it cannot cache. Leave out caching: true');
  return { type: 'versioned', historyRetentionMs };
}
