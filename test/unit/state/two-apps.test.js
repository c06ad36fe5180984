// The apps of a process share one memory budget, but a stalled app must not throttle another.
'use strict';
const { TopologyTestDriver } = require('streambed/testing');
const { acquireMemoryBudget } = require('../../../dist/rocksdb/memory');
const { storeAddon } = require('../../../dist/state/native/addon');
const { eventually } = require('../../support');
const { Rig, testOnEmbeddedLog } = require('../../support/rig');
const { text, topologyOf } = require('../dsl/support');

const recordsOf = (count, keys, valueBytes) =>
  Array.from({ length: count }, (_, index) => ({
    key: `k${index % keys}`,
    value: 'x'.repeat(valueBytes),
    partition: 0,
  }));

/** Starts an app that keeps its input in a table, and commits only when it is full or drained. */
async function startApp(owner, beforeCommit) {
  const rig = new Rig({});
  owner.atEnd(() => rig.end());
  await rig.createTopics({ in: {} });
  const seen = { records: 0, commits: 0 };
  const topology = topologyOf((_stream, builder) =>
    builder
      .stream(rig.topic('in'), text)
      .peek(() => seen.records++)
      .toTable({ store: 'rows' }),
  );
  const commit = async (proceed) => {
    seen.commits++;
    await beforeCommit();
    return proceed();
  };
  const app = await rig.start(topology, { commitIntervalMs: 600_000, hooks: { commit } });
  return { rig, app, seen };
}

/** Returns how many commits the app made for these records. */
async function commitsFor({ rig, app, seen }, records) {
  const before = { ...seen };
  await rig.append('in', records);
  await app.drain();
  expect(seen.records - before.records).toBe(records.length);
  return seen.commits - before.commits;
}

testOnEmbeddedLog('an app whose commit is held does not make another commit more', async (rig) => {
  const budget = acquireMemoryBudget(32 << 20);
  rig.atEnd(() => budget.release());
  const fewRows = recordsOf(30_000, 10, 1);
  const manyRows = recordsOf(30_000, 30_000, 300);
  let peakBytes = 0;
  const notePeak = () => (peakBytes = Math.max(peakBytes, storeAddon().bufferBytes()));

  const first = await startApp(rig, notePeak);
  const alone = [await commitsFor(first, fewRows), await commitsFor(first, manyRows)];
  await first.app.close();

  let release;
  const held = new Promise((resolve) => (release = resolve));
  rig.atEnd(release);
  let holdsCommits = false;
  const stalled = await startApp(rig, () => holdsCommits && held);
  const other = await startApp(rig, notePeak);
  holdsCommits = true;
  await stalled.rig.append('in', manyRows);
  let processed;
  const hasStopped = () => processed === (processed = stalled.seen.records);
  await eventually(() => hasStopped() && processed > 0, { intervalMs: 100 });

  // With half of the room, it may need twice the commits.
  expect(await commitsFor(other, fewRows)).toBeLessThanOrEqual(alone[0] + 2);
  expect(await commitsFor(other, manyRows)).toBeLessThanOrEqual(2 * alone[1] + 2);
  expect(stalled.seen.records).toBeLessThan(manyRows.length);
  expect(peakBytes / budget.bufferBytes).toBeLessThan(1.25);

  release();
  await stalled.app.drain();
  expect(stalled.seen.records).toBe(manyRows.length);
});

testOnEmbeddedLog("open test drivers take nothing of an app's share", async (rig) => {
  const budget = acquireMemoryBudget(256 << 20);
  rig.atEnd(() => budget.release());
  const records = recordsOf(30_000, 30_000, 300);
  const running = await startApp(rig, () => undefined);
  const alone = await commitsFor(running, records);
  for (let count = 0; count < 20; count++) {
    const driver = new TopologyTestDriver(
      topologyOf((stream) => stream.toTable({ store: 'rows' })),
    );
    rig.atEnd(() => driver.close());
  }
  expect(await commitsFor(running, records)).toBeLessThanOrEqual(alone + 2);
});
