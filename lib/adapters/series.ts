// The metric definitions as labelled series, which is how both adapters export them.
import { type AppMetrics, LABELS, METRICS, type StoreMetrics } from '../metrics/definitions';
import type { Description } from '../metrics/metric';
import type { Histogram } from '../rocksdb/statistics';

export type Labels = Record<string, string>;

/** One app's metrics at one moment. */
export interface Reading {
  readonly application: string;
  readonly metrics: AppMetrics;
  /** The tickers and histograms to export, or true for all. */
  readonly raw: true | ReadonlySet<string>;
}

export type Sample = readonly [labels: Labels, value: number];

/** All the series of one metric. Times are in seconds. */
export interface Family extends Omit<Description, 'unit'> {
  readonly unit: string;
  readonly labelNames: readonly string[];
  samples(reading: Reading): Iterable<Sample>;
}

function familyOf(part: keyof typeof METRICS, key: string, metric: Description): Family {
  const isTime = metric.unit === 'ms';
  return {
    name: `streambed.${metric.name}`,
    kind: metric.kind,
    help: metric.help,
    unit: isTime ? 's' : metric.unit,
    labelNames: ['application', ...LABELS[part]],
    *samples({ application, metrics }) {
      const entries: object[] = [metrics[part]].flat();
      for (const entry of entries as Record<string, string | number | undefined>[]) {
        const value = entry[key];
        if (typeof value !== 'number') continue;
        const labels: Labels = { application };
        for (const name of LABELS[part]) labels[name] = String(entry[name]);
        yield [labels, isTime ? value / 1000 : value];
      }
    },
  };
}

type Raw<Part extends 'tickers' | 'histograms'> = StoreMetrics[Part][string];

/** RocksDB's own name is a label, since raw statistics have many units and no naming rule. */
function rawFamily<Part extends 'tickers' | 'histograms'>(
  { name, kind, help }: Omit<Description, 'unit'>,
  part: Part,
  samplesOf: (raw: Raw<Part>, labels: Labels) => Sample[],
): Family {
  const extraLabels = kind === 'gauge' ? ['statistic'] : [];
  return {
    name: `streambed.rocksdb.raw.${name}`,
    kind,
    help,
    unit: '',
    labelNames: ['application', ...LABELS.stores, 'name', ...extraLabels],
    *samples({ application, metrics: { stores }, raw }) {
      const known = Object.keys(stores[0]?.[part] ?? {});
      const names = raw === true ? known : known.filter((name) => raw.has(name));
      for (const { task, store, [part]: all } of stores) {
        for (const name of names)
          yield* samplesOf(all[name] as Raw<Part>, { application, task, store, name });
      }
    },
  };
}

const histogramTotal = (name: string, field: keyof Histogram, help: string): Family =>
  rawFamily({ name, kind: 'counter', help }, 'histograms', (raw, labels) => [[labels, raw[field]]]);

const STATISTICS = ['min', 'p50', 'p95', 'p99', 'max'] as const;

export const FAMILIES: readonly Family[] = [
  ...(Object.keys(METRICS) as (keyof typeof METRICS)[]).flatMap((part) =>
    Object.entries<Description>(METRICS[part]).map(([key, metric]) => familyOf(part, key, metric)),
  ),
  rawFamily(
    { name: 'ticks', kind: 'counter', help: 'A RocksDB ticker.' },
    'tickers',
    (count, labels) => [[labels, count]],
  ),
  histogramTotal('samples', 'count', 'The number of samples in a RocksDB histogram.'),
  histogramTotal('sampled', 'sum', 'The sum of the samples in a RocksDB histogram.'),
  rawFamily(
    { name: 'distribution', kind: 'gauge', help: 'Extremes and percentiles of those samples.' },
    'histograms',
    (raw, labels) => STATISTICS.map((statistic) => [{ ...labels, statistic }, raw[statistic]]),
  ),
];

const PROMETHEUS_UNITS: Partial<Record<string, string>> = {
  By: '_bytes',
  'By/s': '_bytes_per_second',
  s: '_seconds',
  1: '_ratio',
};

/** The name that OpenTelemetry's own rules would give, so one dashboard serves both adapters. */
export function prometheusName({ name, unit, kind }: Family): string {
  const base = name.replaceAll('.', '_');
  const suffix = PROMETHEUS_UNITS[unit] ?? '';
  return `${base}${base.endsWith(suffix) ? '' : suffix}${kind === 'counter' ? '_total' : ''}`;
}
