// What a cache's flush writes to the stores below it must fit in the memory budget too.
'use strict';
const { Windows } = require('streambed');
const { acquireMemoryBudget } = require('../../../dist/rocksdb/memory');
const { storeAddon } = require('../../../dist/state/native/addon');
const { Clock } = require('../../../dist/support/clock');
const { testInMemory } = require('../../support/rig');
const { text, topologyOf } = require('./support');

const KEYS = 25_000;
const memoryBudgetBytes = 16 << 20;
const RUN_LENGTH = 16;

/**
 * The loop checks the buffers after each run of records, so they overshoot by up to one run. A run
 * is as many records as fit in a millisecond, which by this clock is RUN_LENGTH on every machine.
 */
class RecordClock extends Clock {
  records = 0;

  monotonicMs() {
    return this.records / RUN_LENGTH;
  }
}

/** The most that stores held in memory at each commit, as a part of their share of the budget. */
async function peaksOf(rig, define) {
  await rig.createTopics({ in: {} });
  const keys = Array.from({ length: KEYS }, (_, index) => `k${index}`);
  await rig.append('in', [
    ...keys.map((key) => ({ key, value: '', timestamp: 1, partition: 0 })),
    { key: 'z', value: '', timestamp: 1e6, partition: 0 },
  ]);
  const budget = acquireMemoryBudget(memoryBudgetBytes);
  rig.atEnd(() => budget.release());
  const peaks = [];
  const commit = (proceed) => {
    peaks.push(storeAddon().bufferBytes() / budget.bufferBytes);
    return proceed();
  };
  const clock = new RecordClock();
  const topology = topologyOf((_stream, builder) =>
    define(builder.stream(rig.topic('in'), text).peek(() => clock.records++)),
  );
  const options = { topics: { in: {} }, commitIntervalMs: 600_000, hooks: { commit }, clock };
  await rig.run(topology, options);
  return peaks;
}

testInMemory('windows fill a suppress() and leave it within the budget', async (rig) => {
  let results = 0;
  const peaks = await peaksOf(rig, (stream) =>
    stream
      .groupByKey()
      .windowedBy(Windows.tumbling({ sizeMs: 10 }))
      .count()
      .suppress({ until: 'window-closes' })
      .toStream()
      .foreach(() => results++),
  );
  expect(results).toBe(KEYS);
  expect(Math.max(...peaks)).toBeLessThan(1.25);
});

testInMemory('a flush that writes far more than expected does so only at first', async (rig) => {
  const peaks = await peaksOf(rig, (stream) =>
    stream.toTable({ store: 'small' }).mapValues(() => 'x'.repeat(1500), {
      value: text.value,
      store: 'large',
    }),
  );
  expect(peaks[0]).toBeGreaterThan(2);
  expect(peaks.length).toBeGreaterThan(10);
  expect(Math.max(...peaks.slice(2))).toBeLessThan(1.25);
});
