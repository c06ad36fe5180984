import { isRecord, rule, type Rule } from '../support/options';
import type { RocksDBOptions } from './options';

/** Tunes the RocksDB databases of an app's stores. There is one for each store and task. */
export interface RocksDBConfigSetter {
  /**
   * Called before each database opens, with the defaults in `options`. Change them in place,
   * synchronously. `config` is the app's options.
   */
  setConfig(
    storeName: string,
    options: RocksDBOptions,
    config: Readonly<Record<string, unknown>>,
  ): void;
  /** Called with the same `options` once that database has closed, or has failed to open. */
  close?(storeName: string, options: RocksDBOptions): void;
}

/** @internal */
export const aConfigSetter: Rule = rule(
  'an object with a setConfig method, and optionally a close method',
  (value) =>
    isRecord(value) &&
    typeof value.setConfig === 'function' &&
    ['function', 'undefined'].includes(typeof value.close),
);
