// `streambed/opentelemetry`: exports apps' metrics through OpenTelemetry's API.
import { type MeterProvider, metrics } from '@opentelemetry/api';
import type { KafkaStreams } from '../app/kafka-streams';
import { AppSet, type ExportOptions, exportOptionsWith } from './app-set';
import { FAMILIES, type Labels } from './series';

export interface OpenTelemetryOptions extends ExportOptions {
  /** Default: the global provider, which must be set before this call. */
  readonly meterProvider?: MeterProvider;
}

const someOptions = exportOptionsWith('meterProvider', 'a MeterProvider', 'getMeter');
const appSets = new WeakMap<MeterProvider, AppSet>();

function observe(provider: MeterProvider): AppSet {
  const apps = new AppSet();
  const meter = provider.getMeter('streambed');
  for (const family of FAMILIES) {
    const { name, kind, unit, help: description } = family;
    const instrument =
      kind === 'counter'
        ? meter.createObservableCounter(name, { unit, description })
        : meter.createObservableGauge(name, { unit, description });
    let standing = new Map<string, Labels>();
    instrument.addCallback((result) =>
      apps.export(family, (samples) => {
        for (const [labels, value] of samples) result.observe(value, labels);
        if (kind === 'counter') return;
        const before = standing;
        standing = new Map(samples.map(([labels]) => [JSON.stringify(labels), labels]));
        // The SDK repeats a series' last value for ever, so a task that moved would keep its lag.
        for (const [key, labels] of before) if (!standing.has(key)) result.observe(0, labels);
      }),
    );
  }
  appSets.set(provider, apps);
  return apps;
}

/**
 * Adds an app's metrics to a meter provider, which any number of apps can share. They are read at
 * each collection. Returns the function that removes them.
 */
export function registerMetrics(app: KafkaStreams, options: OpenTelemetryOptions = {}): () => void {
  someOptions(options, 'options');
  const { meterProvider = metrics.getMeterProvider() } = options;
  return (appSets.get(meterProvider) ?? observe(meterProvider)).add(app, options);
}
