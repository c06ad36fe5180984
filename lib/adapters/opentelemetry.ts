// `streambed/opentelemetry`: exports apps' metrics through OpenTelemetry's API.
import { type MeterProvider, metrics } from '@opentelemetry/api';
import type { KafkaStreams } from '../runtime/kafka-streams';
import { AppSet, type ExportOptions, exportOptionsWith } from './app-set';
import { FAMILIES } from './series';

export interface OpenTelemetryOptions extends ExportOptions {
  /** Default: the global one, which must be set by now. */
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
  meter.addBatchObservableCallback((result) => {
    for (const reading of apps.read()) {
      for (const [index, family] of FAMILIES.entries()) {
        family.each(reading, (labels, value) => {
          result.observe(instruments[index]!, value, labels);
        });
      }
    }
  }, instruments);
  appSets.set(provider, apps);
  return apps;
}

/**
 * Has a meter provider, which any number of apps can share, observe an app's metrics at each
 * collection. Returns the function that ends that.
 */
export function registerMetrics(app: KafkaStreams, options: OpenTelemetryOptions = {}): () => void {
  someOptions(options, 'options');
  const { meterProvider = metrics.getMeterProvider() } = options;
  return (appSets.get(meterProvider) ?? observe(meterProvider)).add(app, options);
}
