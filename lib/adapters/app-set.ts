// The apps that export to one registry or meter provider.
import type { KafkaStreams } from '../app/kafka-streams';
import { openStoreDatabaseSync } from '../rocksdb/store-database';
import { StreambedError, quote } from '../support/errors';
import {
  type Rule,
  aString,
  isRecord,
  nearest,
  optional,
  refuseOption,
  rule,
  shape,
} from '../support/options';
import { ignore } from '../support/waiting';
import type { Reading } from './series';

export interface ExportOptions {
  /** The label that tells apps apart. Default: the app's `applicationId`. */
  readonly application?: string;
  /** RocksDB tickers and histograms to export too, by name, or `true` for all. Default: none. */
  readonly raw?: boolean | readonly string[];
}

let rawNames: string[] | undefined;

/** RocksDB lists its tickers and histograms only through an open database. */
function listRawNames(): string[] {
  const scratch = openStoreDatabaseSync({ directory: undefined, storeName: '', config: {} });
  const { tickers, histograms } = scratch.db.statistics();
  scratch.close().catch(ignore);
  return Object.keys({ ...tickers, ...histograms });
}

const aRawChoice = rule(
  'true, false or an array of names',
  (raw) =>
    typeof raw === 'boolean' ||
    (Array.isArray(raw) && Array.from(raw).every((name) => typeof name === 'string')),
);

const someRawNames: Rule = (raw, path) => {
  aRawChoice(raw, path);
  for (const name of Array.isArray(raw) ? (raw as string[]) : []) {
    if ((rawNames ??= listRawNames()).includes(name)) continue;
    refuseOption(
      path,
      `has ${quote(name)}, which is no RocksDB ticker or histogram. Did you mean ${quote(nearest(name, rawNames))}?`,
    );
  }
};

/**
 * Accepts the options of both adapters, and `target`: an optional object with that method.
 * @internal
 */
export function exportOptionsWith(target: string, expected: string, method: string): Rule {
  return shape({
    application: optional(aString),
    raw: optional(someRawNames),
    [target]: optional(
      rule(expected, (value) => isRecord(value) && typeof value[method] === 'function'),
    ),
  });
}

interface Entry extends Pick<Reading, 'wantsRaw'> {
  readonly app: KafkaStreams;
}

/** @internal */
export class AppSet {
  private readonly entries = new Map<string, Entry>();

  /** An app replaces a stopped one that has its label. Returns the function that removes it. */
  add(app: KafkaStreams, { application, raw = false }: ExportOptions): () => void {
    if (typeof (app as Partial<KafkaStreams> | null)?.metrics !== 'function') {
      throw new StreambedError('INVALID_ARGUMENT', 'The first argument must be a KafkaStreams app');
    }
    // This also starts the lookups of lag, so that the first scrape has it.
    const { applicationId } = app.metrics();
    const label = application ?? applicationId;
    const state = this.entries.get(label)?.app.state;
    if (state !== undefined && !['closing', 'closed', 'failed'].includes(state)) {
      refuseOption(
        'options.application',
        `must differ between apps that export to one place, and ${quote(label)} is taken`,
      );
    }
    const names = new Set(typeof raw === 'boolean' ? [] : raw);
    const entry: Entry = { app, wantsRaw: (name) => raw === true || names.has(name) };
    this.entries.set(label, entry);
    return () => {
      if (this.entries.get(label) === entry) this.entries.delete(label);
    };
  }

  read(): Reading[] {
    return [...this.entries].map(([application, { app, wantsRaw }]) => ({
      application,
      metrics: app.metrics(),
      wantsRaw,
    }));
  }
}
