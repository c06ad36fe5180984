'use strict';
const fs = require('node:fs');
const path = require('node:path');
const api = require('@opentelemetry/api');
const { DataPointType, MeterProvider, MetricReader } = require('@opentelemetry/sdk-metrics');
const { Registry, register } = require('prom-client');
const openTelemetry = require('streambed/opentelemetry');
const prometheus = require('streambed/prometheus');
const { FAMILIES, prometheusName } = require('../../../dist/adapters/series');
const { eventually, run, temporaryDirectory } = require('../../support');
const { ODD_NAME, closeApps, createApp, feed, startApp } = require('./apps');

afterEach(closeApps);

class Reader extends MetricReader {
  async onForceFlush() {}
  async onShutdown() {}
}

/** Each gives `add(app, options)`, and `scrape()` for a list of `{ name, labels, value }`. */
const TARGETS = {
  prometheus() {
    const registry = new Registry();
    return {
      add: (app, options) => prometheus.registerMetrics(app, { registry, ...options }),
      scrape: async () =>
        (await registry.getMetricsAsJSON()).flatMap(({ name, values }) =>
          values.map(({ labels, value }) => ({ name, labels, value })),
        ),
    };
  },
  opentelemetry() {
    const reader = new Reader();
    const meterProvider = new MeterProvider({ readers: [reader] });
    return {
      add: (app, options) => openTelemetry.registerMetrics(app, { meterProvider, ...options }),
      scrape: async () =>
        (await collect(reader)).flatMap(({ descriptor, dataPointType, dataPoints }) => {
          const kind = dataPointType === DataPointType.SUM ? 'counter' : 'gauge';
          const name = prometheusName({ ...descriptor, kind });
          return dataPoints.map(({ attributes, value }) => ({ name, labels: attributes, value }));
        }),
    };
  },
};

async function collect(reader) {
  const { resourceMetrics, errors } = await reader.collect();
  expect(errors).toEqual([]);
  return resourceMetrics.scopeMetrics.flatMap(({ metrics }) => metrics);
}

describe.each(Object.keys(TARGETS))('streambed/%s', (adapter) => {
  let add, scrape;
  beforeEach(() => ({ add, scrape } = TARGETS[adapter]()));
  const series = async (name) =>
    (await scrape()).filter((sample) => sample.name === `streambed_${name}`);

  test('exports every row of the table, in seconds, with names as plain labels', async () => {
    const { app } = createApp({ store: ODD_NAME });
    add(app, { raw: true });
    expect(await series('app_running')).toMatchObject([{ value: 0 }]);
    await app.start();
    await feed(app, 0, 10);
    await eventually(async () => (await series('consumer_lag')).length > 0);
    const names = new Set((await scrape()).map(({ name }) => name));
    expect([...names].sort()).toEqual(FAMILIES.map(prometheusName).sort());
    expect(await series('store_cache_misses_total')).toMatchObject([
      { labels: { application: 'app', task: '0_0', store: ODD_NAME }, value: 10 },
    ]);
    expect(await series('consumer_lag')).toMatchObject([
      { labels: { topic: 'in', partition: '0' }, value: 0 },
    ]);
    const [{ value }] = await series('app_commit_time_seconds_total');
    expect(value).toBeCloseTo(app.metrics().app.commitTimeTotalMs / 1000, 9);
  });

  test('reads each app once a scrape, and raw statistics only as asked', async () => {
    const [one, two] = [await startApp(), await startApp({ applicationId: 'two' })];
    add(one.app);
    add(two.app, { raw: ['rocksdb.number.keys.written', 'rocksdb.bytes.per.write'] });
    await feed(two.app, 0, 10);
    const reads = jest.spyOn(one.app, 'metrics');
    const raw = (await scrape()).filter(({ name }) => name.includes('_raw_'));
    expect(reads).toHaveBeenCalledTimes(1);
    const [{ tickers, histograms }] = two.app.metrics().stores;
    const { count, sum, min, p50, p95, p99, max } = histograms['rocksdb.bytes.per.write'];
    expect(raw.map(({ labels, value }) => [labels.application, value])).toEqual(
      [tickers['rocksdb.number.keys.written'], count, sum, min, p50, p95, p99, max].map((value) => [
        'two',
        value,
      ]),
    );
  });

  test('keeps apps apart, and lets a new one follow a closed one', async () => {
    const [one, two, three] = [await startApp(), await startApp(), await startApp()];
    const running = async () =>
      (await series('app_running')).map(({ labels, value }) => `${labels.application} ${value}`);
    const removeOne = add(one.app);
    expect(() => add(two.app)).toThrow(/options\.application must differ.*"app" is taken/);
    add(two.app, { application: 'second' });
    await one.app.close();
    expect(await running()).toEqual(['app 0', 'second 1']);
    add(three.app);
    removeOne();
    expect(await running()).toEqual(['app 1', 'second 1']);
  });

  test('leaves no gauge standing for a closed store or a removed app', async () => {
    const [one, two] = [await startApp(), await startApp({ applicationId: 'two' })];
    add(one.app);
    const removeTwo = add(two.app);
    const standing = async () =>
      (await series('rocksdb_memtable_size_bytes')).filter(({ value }) => value > 0);
    expect(await standing()).toHaveLength(2);
    await one.app.close();
    expect(await standing()).toMatchObject([{ labels: { application: 'two' } }]);
    removeTwo();
    expect(await standing()).toEqual([]);
  });

  test('refuses bad arguments by name', () => {
    const { app } = createApp();
    expect(() => add({})).toThrow(/must be a KafkaStreams app/);
    expect(() => add(app, { raw: 'all' })).toThrow(/options\.raw must be true, false or an array/);
    expect(() => add(app, { raw: ['rocksdb.block.cache.mis'] })).toThrow(
      /Did you mean "rocksdb\.block\.cache\.miss"/,
    );
    expect(() => add(app, { aplication: 'a' })).toThrow(/Did you mean "application"/);
    const target = adapter === 'prometheus' ? 'registry' : 'meterProvider';
    expect(() => add(app, { [target]: {} })).toThrow(`options.${target} must be`);
  });
});

test('prom-client’s global registry is the default, even after it was cleared', async () => {
  prometheus.registerMetrics(createApp().app)();
  register.clear();
  prometheus.registerMetrics(createApp().app);
  expect(await register.metrics()).toContain('streambed_app_running{application="app"} 0\n');
});

test('an OpenMetrics registry gets each family once, under the same names', async () => {
  const registry = new Registry(Registry.OPENMETRICS_CONTENT_TYPE);
  prometheus.registerMetrics(createApp().app, { registry });
  await registry.metrics();
  prometheus.registerMetrics(createApp({ applicationId: 'two' }).app, { registry });
  const text = await registry.metrics();
  expect(new Set(text.match(/^# TYPE \w+/gm)).size).toBe(FAMILIES.length);
  expect(text).toContain('streambed_app_commits_total{application="two"} 0\n');
});

test('OpenTelemetry’s global provider is the default, and the names follow its rules', async () => {
  const reader = new Reader();
  api.metrics.setGlobalMeterProvider(new MeterProvider({ readers: [reader] }));
  openTelemetry.registerMetrics((await startApp()).app);
  const descriptors = (await collect(reader)).map(({ descriptor }) => descriptor);
  api.metrics.disable();
  expect(descriptors).toContainEqual(
    expect.objectContaining({ name: 'streambed.rocksdb.written', unit: 'By' }),
  );
  const names = FAMILIES.map(({ name }) => name);
  for (const name of names) {
    expect(name).toMatch(/^streambed(\.[a-z][a-z_]*[a-z])+$/);
    expect(name).not.toMatch(/[._](total|bytes|seconds|ms)\b/);
    expect(names.filter((other) => other.startsWith(`${name}.`))).toEqual([]);
  }
});

test('the main entry point loads and type-checks without the optional peers', async () => {
  const project = temporaryDirectory();
  const root = path.dirname(require.resolve('streambed/package.json'));
  const modules = path.join(project, 'node_modules');
  for (const part of ['dist', 'package.json'])
    fs.cpSync(path.join(root, part), path.join(modules, 'streambed', part), { recursive: true });
  for (const needed of ['@types', '@msgpack', 'node-gyp-build'])
    fs.symlinkSync(path.join(root, 'node_modules', needed), path.join(modules, needed));
  fs.copyFileSync(path.join(__dirname, '../../types/adapters.ts'), path.join(project, 'usage.ts'));
  const node = (...args) => run(process.execPath, args, { cwd: project });

  const flags =
    '--noEmit --strict --skipDefaultLibCheck --lib es2022 --target es2022 --module node16 --types node usage.ts';
  const checked = await node(require.resolve('typescript/bin/tsc'), ...flags.split(' '));
  expect(checked).toMatchObject({ stdout: '', status: 0 });
  expect(await node('-r', 'streambed', '-e', '')).toMatchObject({ stderr: '', status: 0 });
  const adapter = await node('-r', 'streambed/prometheus', '-e', '');
  expect(adapter.stderr).toContain("Cannot find module 'prom-client'");
});
