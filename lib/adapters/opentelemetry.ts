// `streambed/opentelemetry`: exports apps' metrics through OpenTelemetry's API.
import { type MeterProvider, type Observable, metrics } from '@opentelemetry/api';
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
  const instruments = FAMILIES.map(({ name, kind, unit, help: description }) =>
    kind === 'counter'
      ? meter.createObservableCounter(name, { unit, description })
      : meter.createObservableGauge(name, { unit, description }),
  );
  let gauges = new Map<string, [Observable, Labels]>();
  meter.addBatchObservableCallback((result) => {
    const gone = gauges;
    gauges = new Map();
    for (const reading of apps.read()) {
      for (const [index, family] of FAMILIES.entries()) {
        const instrument = instruments[index]!;
        for (const [labels, value] of family.samples(reading)) {
          result.observe(instrument, value, labels);
          if (family.kind !== 'gauge') continue;
          const key = JSON.stringify([index, labels]);
          gauges.set(key, [instrument, labels]);
          gone.delete(key);
        }
      }
    }
    // The SDK repeats a series' last value for ever, so a task that moved away would keep its lag.
    for (const [instrument, labels] of gone.values()) result.observe(instrument, 0, labels);
  }, instruments);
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
