// An app with many stores does a bounded amount of work for its metrics in one turn of the event loop.
'use strict';
const { MeterProvider, MetricReader } = require('@opentelemetry/sdk-metrics');
const { Registry } = require('prom-client');
const openTelemetry = require('streambed/opentelemetry');
const prometheus = require('streambed/prometheus');
const { RocksDB } = require('streambed/rocksdb');
const { FAMILIES } = require('../../../dist/adapters/series');
const { eventually } = require('../../support');
const { closeApps, feed, startApp } = require('./apps');

const STORES = 80;
let app;
beforeAll(async () => ({ app } = await startApp({ partitions: STORES })));
afterEach(() => jest.restoreAllMocks());
afterAll(closeApps);

/** The most that `count()` grows by in one turn of the event loop, while `work` runs. */
async function mostPerTurn(count, work) {
  let [most, last, isDone] = [0, count(), false];
  const done = work().finally(() => (isDone = true));
  do {
    await new Promise(setImmediate);
    most = Math.max(most, count() - last);
    last = count();
  } while (!isDone);
  await done;
  return most;
}

const missesIn = ({ stores }) => stores.reduce((sum, store) => sum + store.cacheMissesTotal, 0);

test('even the first call lists every store, and reads only 32', () => {
  const reads = jest.spyOn(RocksDB.prototype, 'statistics');
  const metrics = app.metrics();
  expect(metrics.stores).toHaveLength(STORES);
  expect(reads).toHaveBeenCalledTimes(32);
  expect(JSON.stringify(structuredClone(metrics))).toBe(JSON.stringify(metrics));
});

test('calls read the stores in turn', async () => {
  await feed(app, 0, 1000);
  app.metrics();
  app.metrics();
  expect(missesIn(app.metrics())).toBe(1000);
});

test('without calls, the stores are read in the background, a few at a time', async () => {
  await feed(app, 1000, 2000);
  const { mock } = jest.spyOn(RocksDB.prototype, 'statistics');
  const sweep = () => eventually(() => new Set(mock.contexts).size === STORES);
  expect(await mostPerTurn(() => mock.calls.length, sweep)).toBeLessThanOrEqual(16);
  expect(missesIn(app.metrics())).toBe(2000);
});

const SCRAPES = {
  prometheus() {
    const registry = new Registry();
    prometheus.registerMetrics(app, { registry });
    return () => registry.metrics();
  },
  opentelemetry() {
    const reader = new (class extends MetricReader {})();
    openTelemetry.registerMetrics(app, { meterProvider: new MeterProvider({ readers: [reader] }) });
    return () => reader.collect();
  },
};

test.each(Object.keys(SCRAPES))('a scrape of streambed/%s takes many turns', async (adapter) => {
  let series = 0;
  for (const family of FAMILIES) {
    const { samples } = family;
    jest.spyOn(family, 'samples').mockImplementation((reading) => {
      const all = [...samples(reading)];
      series += all.length;
      return all;
    });
  }
  expect(await mostPerTurn(() => series, SCRAPES[adapter]())).toBeLessThan(1500);
  expect(series).toBeGreaterThan(STORES * 60);
});
