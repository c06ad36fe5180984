// `streambed/prometheus`: exports apps' metrics through prom-client.
import { Counter, Gauge, type Registry, type RegistryContentType, register } from 'prom-client';
import type { KafkaStreams } from '../app/kafka-streams';
import { AppSet, type ExportOptions, exportOptionsWith } from './app-set';
import { FAMILIES, type Family, prometheusName } from './series';

export interface PrometheusOptions extends ExportOptions {
  /** Default: prom-client's global registry. */
  readonly registry?: Registry<RegistryContentType>;
}

const someOptions = exportOptionsWith('registry', "prom-client's Registry", 'registerMetric');

function metricFor(family: Family, apps: AppSet): Counter | Gauge {
  const { kind, help, labelNames } = family;
  const collect = (): Promise<void> =>
    apps.export(family, (samples) => {
      metric.reset();
      for (const [labels, value] of samples) metric.inc(labels, value);
    });
  const settings = { name: prometheusName(family), help, labelNames, registers: [], collect };
  const metric = kind === 'counter' ? new Counter(settings) : new Gauge(settings);
  return metric;
}

const appSets = new WeakMap<object, AppSet>();

/**
 * Adds an app's metrics to a registry, which any number of apps can share. They are read at each
 * scrape. Returns the function that removes them.
 */
export function registerMetrics(app: KafkaStreams, options: PrometheusOptions = {}): () => void {
  someOptions(options, 'options');
  const { registry = register } = options;
  const apps = appSets.get(registry) ?? new AppSet();
  appSets.set(registry, apps);
  // Checked each time, since the registry may have been cleared.
  for (const family of FAMILIES) {
    if (!registry.getSingleMetric(prometheusName(family)))
      registry.registerMetric(metricFor(family, apps));
  }
  return apps.add(app, options);
}
