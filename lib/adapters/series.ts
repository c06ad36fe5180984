// The table of metrics as labelled series, which is how both adapters export it.
import { type AppMetrics, LABELS, METRICS } from '../metrics/definitions';
import type { Description } from '../metrics/metric';
import type { Histogram } from '../rocksdb/database';

/** @internal */
export type Labels = Record<string, string>;

/**
 * One app's metrics at one moment.
 * @internal
 */
export interface Reading {
  readonly application: string;
  readonly metrics: AppMetrics;
  readonly wantsRaw: (name: string) => boolean;
}

/** @internal */
export type Report = (labels: Labels, value: number) => void;

/**
 * Times are in seconds.
 * @internal
 */
export interface Family extends Omit<Description, 'unit'> {
  readonly unit: string;
  readonly labelNames: readonly string[];
  readonly each: (reading: Reading, report: Report) => void;
}

function familyOf(part: keyof typeof METRICS, key: string, row: Description): Family {
  const isTime = row.unit === 'ms';
  return {
    name: `streambed.${row.name}`,
    kind: row.kind,
    help: row.help,
    unit: isTime ? 's' : row.unit,
    labelNames: ['application', ...LABELS[part]],
    each({ application, metrics }, report) {
      const entries: object[] = [metrics[part]].flat();
      for (const entry of entries as Record<string, string | number | undefined>[]) {
        const value = entry[key];
        if (typeof value !== 'number') continue;
        const labels: Labels = { application };
        for (const name of LABELS[part]) labels[name] = String(entry[name]);
        report(labels, isTime ? value / 1000 : value);
      }
    },
  };
}

/** RocksDB's own name is a label, since raw statistics have many units and follow no naming rule. */
function rawFamily<Part extends 'tickers' | 'histograms'>(
  { name, kind, help }: Omit<Description, 'unit'>,
  part: Part,
  read: (raw: AppMetrics['stores'][number][Part][string], labels: Labels, report: Report) => void,
): Family {
  return {
    name: `streambed.rocksdb.raw.${name}`,
    kind,
    help,
    unit: '',
    labelNames: [
      'application',
      'task',
      'store',
      'name',
      ...(kind === 'gauge' ? ['statistic'] : []),
    ],
    each({ application, metrics, wantsRaw }, report) {
      for (const { task, store, [part]: all } of metrics.stores) {
        for (const own of Object.keys(all).filter(wantsRaw))
          read(
            all[own] as Parameters<typeof read>[0],
            { application, task, store, name: own },
            report,
          );
      }
    },
  };
}

const histogramTotal = (name: string, field: keyof Histogram, help: string): Family =>
  rawFamily({ name, kind: 'counter', help }, 'histograms', (histogram, labels, report) => {
    report(labels, histogram[field]);
  });

/** @internal */
export const FAMILIES: readonly Family[] = [
  ...(Object.keys(METRICS) as (keyof typeof METRICS)[]).flatMap((part) =>
    Object.entries<Description>(METRICS[part]).map(([key, row]) => familyOf(part, key, row)),
  ),
  rawFamily(
    { name: 'ticks', kind: 'counter', help: 'A RocksDB ticker.' },
    'tickers',
    (count, labels, report) => {
      report(labels, count);
    },
  ),
  histogramTotal('samples', 'count', 'The number of samples in a RocksDB histogram.'),
  histogramTotal('sampled', 'sum', 'The sum of the samples in a RocksDB histogram.'),
  rawFamily(
    { name: 'distribution', kind: 'gauge', help: 'Extremes and percentiles of those samples.' },
    'histograms',
    (histogram, labels, report) => {
      for (const statistic of ['min', 'p50', 'p95', 'p99', 'max'] as const)
        report({ ...labels, statistic }, histogram[statistic]);
    },
  ),
];

const PROMETHEUS_UNITS: Partial<Record<string, string>> = {
  By: '_bytes',
  'By/s': '_bytes_per_second',
  s: '_seconds',
  1: '_ratio',
};

/**
 * As OpenTelemetry's own rules translate the family, so one dashboard serves both adapters.
 * @internal
 */
export function prometheusName({ name, unit, kind }: Family): string {
  const base = name.replaceAll('.', '_');
  const suffix = PROMETHEUS_UNITS[unit] ?? '';
  return `${base}${base.endsWith(suffix) ? '' : suffix}${kind === 'counter' ? '_total' : ''}`;
}
