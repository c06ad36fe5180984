// `streambed/prometheus`: exports apps' metrics through prom-client.
import { Counter, Gauge, type Registry, type RegistryContentType, register } from 'prom-client';
import type { KafkaStreams } from '../app/kafka-streams';
import { AppSet, type ExportOptions, exportOptionsWith } from './app-set';
import { FAMILIES, type Family, type Reading, prometheusName } from './series';

export interface PrometheusOptions extends ExportOptions {
  /** Default: prom-client's global registry. */
  readonly registry?: Registry<RegistryContentType>;
}

const someOptions = exportOptionsWith('registry', "prom-client's Registry", 'registerMetric');

class Exporter {
  readonly apps = new AppSet();
  private readings: Reading[] | undefined;

  metricFor(family: Family): Counter | Gauge {
    const { kind, help, labelNames } = family;
    const collect = (): void => {
      metric.reset();
      for (const reading of this.read()) {
        for (const [labels, value] of family.samples(reading)) metric.inc(labels, value);
      }
    };
    const settings = { name: prometheusName(family), help, labelNames, registers: [], collect };
    const metric = kind === 'counter' ? new Counter(settings) : new Gauge(settings);
    return metric;
  }

  /** A scrape collects all its metrics in one go, so they share one reading of each app. */
  private read(): Reading[] {
    if (!this.readings) queueMicrotask(() => (this.readings = undefined));
    return (this.readings ??= this.apps.read());
  }
}

const exporters = new WeakMap<object, Exporter>();

/**
 * Adds an app's metrics to a registry, which any number of apps can share. They are read at each
 * scrape. Returns the function that removes them.
 */
export function registerMetrics(app: KafkaStreams, options: PrometheusOptions = {}): () => void {
  someOptions(options, 'options');
  const { registry = register } = options;
  const exporter = exporters.get(registry) ?? new Exporter();
  exporters.set(registry, exporter);
  // Checked each time, since the registry may have been cleared.
  for (const family of FAMILIES) {
    if (!registry.getSingleMetric(prometheusName(family)))
      registry.registerMetric(exporter.metricFor(family));
  }
  return exporter.apps.add(app, options);
}
