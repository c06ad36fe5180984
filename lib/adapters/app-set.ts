// The apps that export to one registry or meter provider.
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { KafkaStreams } from '../app/kafka-streams';
import { statisticNames } from '../rocksdb/statistics';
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
import type { Family, Reading, Sample } from './series';

/** A scrape lets the event loop run once it has exported this many series. */
const SERIES_PER_TURN = 500;

export interface ExportOptions {
  /** The label that tells apps apart. Default: the app's `applicationId`. */
  readonly application?: string;
  /** RocksDB tickers and histograms to export too, by name, or `true` for all. Default: none. */
  readonly raw?: boolean | readonly string[];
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
    const rawNames = Object.values(statisticNames()).flat();
    if (rawNames.includes(name)) continue;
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

interface Entry extends Pick<Reading, 'raw'> {
  readonly app: KafkaStreams;
}

/** One reading of each app, and the exports of its families, which take turns. */
interface Scrape {
  readonly readings: readonly Reading[];
  lastExport: Promise<unknown>;
  seriesInTurn: number;
}

/** @internal */
export class AppSet {
  private readonly entries = new Map<string, Entry>();
  private scrape: Scrape | undefined;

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
    const entry: Entry = { app, raw: raw === true || new Set(raw === false ? [] : raw) };
    this.entries.set(label, entry);
    return () => {
      if (this.entries.get(label) === entry) this.entries.delete(label);
    };
  }

  /**
   * Calls `write` with the family's samples. A scrape asks for all families in one go, so they share
   * one reading of each app. Many stores have many series, so the calls are spread over turns of the
   * event loop, and so is the work that the library does after each.
   */
  export(family: Family, write: (samples: readonly Sample[]) => void): Promise<void> {
    if (!this.scrape) {
      this.scrape = { readings: this.read(), lastExport: Promise.resolve(), seriesInTurn: 0 };
      queueMicrotask(() => (this.scrape = undefined));
    }
    const { scrape } = this;
    const exported = scrape.lastExport.then(async () => {
      if (scrape.seriesInTurn >= SERIES_PER_TURN) {
        await nextTurn();
        scrape.seriesInTurn = 0;
      }
      const samples = scrape.readings.flatMap((reading) => [...family.samples(reading)]);
      scrape.seriesInTurn += samples.length;
      write(samples);
    });
    scrape.lastExport = exported.catch(ignore);
    return exported;
  }

  private read(): Reading[] {
    return [...this.entries].map(([application, { app, raw }]) => ({
      application,
      metrics: app.metrics(),
      raw,
    }));
  }
}
