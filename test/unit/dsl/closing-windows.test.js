// Windows close once and for good in a real app, whatever happens to it.
'use strict';
const { Serdes, StreamsBuilder, Windows } = require('streambed');
const { TopologyTestDriver } = require('streambed/testing');
const { StreamThread } = require('../../../dist/runtime/group/stream-thread');
const {
  decodeEntries,
  encodeOffsetMetadata,
} = require('../../../dist/runtime/offsets/offset-metadata');
const { storeAddon } = require('../../../dist/state/native/addon');
const { StreambedError } = require('../../../dist/support/errors');
const { GUARANTEES, testInMemory, testOnEmbeddedLog } = require('../../support/rig');
const { eventually, temporaryDirectory } = require('../../support');
const { failure, text } = require('./support');

const assignments = jest.spyOn(StreamThread.prototype, 'take');
const windows = Windows.tumbling({ sizeMs: 10_000 });
const DAY_MS = 86_400_000;
const WAYS = {
  emit: (groups, options) =>
    groups.windowedBy(windows, { emit: 'final', ...options }).count({ store: 'counts' }),
  suppress: (groups, options) =>
    groups
      .windowedBy(windows, options)
      .count({ store: 'counts' })
      .suppress({ until: 'window-closes' }),
};

async function prepare(rig, way, { partitions = 1, onResult, ...options } = {}) {
  await rig.createTopics({ in: { partitions }, out: {} });
  const builder = new StreamsBuilder();
  WAYS[way](builder.stream(rig.topic('in'), text).groupByKey(), options)
    .toStream()
    .peek(() => onResult?.())
    .to(rig.topic('out'));
  return builder.build();
}

const events = (keys, timestamp, partition = 0) =>
  keys.map((key) => ({ key, value: '', timestamp, partition }));
const manyKeys = (count) => Array.from({ length: count }, (_, index) => `k${index}`).sort();

async function results(rig) {
  const serde = Serdes.windowed(Serdes.string, windows);
  return (await rig.read('out')).map((record) => {
    const { key, window } = serde.deserialize(record.key);
    return `${key}@${window.start}=${Serdes.long.deserialize(record.value)}`;
  });
}

describe.each(Object.keys(WAYS))('with %s,', (way) => {
  for (const guarantee of GUARANTEES) {
    testOnEmbeddedLog(`a restart reopens no window (${guarantee})`, async (rig) => {
      const topology = await prepare(rig, way);
      await rig.append(
        'in',
        [1000, 2000, 25_000].flatMap((time) => events(['a'], time)),
      );
      await rig.run(topology, { guarantee });
      const app = await rig.start(topology, { guarantee });
      await rig.append('in', [...events(['a'], 3000), ...events(['a'], 30_000)]);
      await app.drain();
      expect(await results(rig)).toEqual(['a@0=2', 'a@20000=1']);
      expect(app.metrics().tasks).toMatchObject([{ recordsLateTotal: 1, recordsDroppedTotal: 1 }]);
    });
  }

  testInMemory('open windows close after a failover, and are then removed', async (rig) => {
    const topology = await prepare(rig, way, { partitions: 2 });
    const keys = manyKeys(100);
    await rig.append(
      'in',
      keys.flatMap((key, index) => events([key], 1000, index % 2)),
    );
    const logs = [];
    const connect = rig.cluster.connect.bind(rig.cluster);
    rig.cluster.connect = (config) => logs[logs.push(connect(config)) - 1];
    await (await rig.start(topology, { guarantee: 'exactly-once' })).drain();
    logs[0].crash();

    const stateDir = temporaryDirectory();
    const heir = await rig.start(topology, { guarantee: 'exactly-once', stateDir });
    await rig.append(
      'in',
      [0, 1].flatMap((partition) => events(['other'], DAY_MS, partition)),
    );
    await heir.drain();
    expect((await results(rig)).sort()).toEqual(keys.map((key) => `${key}@0=1`).sort());
    // A time index, unlike a query, still shows expired rows until they are dropped.
    await rig.append(
      'in',
      [0, 1].flatMap((partition) => events(['other'], DAY_MS, partition)),
    );
    await heir.drain();
    const kept = [];
    for (const { stores } of assignments.mock.contexts.at(-1).tasks.running) {
      const scan = stores.at(-1).rows.select({ byTime: true }, { headers: [] });
      while (scan.next()) kept.push(scan.time >= DAY_MS);
    }
    expect(kept).toEqual([true, true]);
  });

  testInMemory('many windows close over several commits and owners, each once', async (rig) => {
    const keys = manyKeys(Number(process.env.CLOSING_WINDOWS ?? 3000));
    let sent = 0;
    let commitAt = Infinity;
    const topology = await prepare(rig, way, { onResult: () => sent++ });
    // Stands for full buffers, which make the loop commit before it goes on.
    const addon = storeAddon();
    const isFull = addon.buffersNeedCommit;
    const spy = jest.spyOn(addon, 'buffersNeedCommit');
    spy.mockImplementation((account) => sent >= commitAt || isFull(account));
    rig.atEnd(() => spy.mockRestore());
    await rig.append('in', [...events(keys, 1000), ...events(['z'], DAY_MS)]);

    const committed = [];
    for (let owner = 0; owner < 3; owner++) {
      commitAt = sent + keys.length / 10;
      const before = (await results(rig)).length;
      // It dies in the commit after the first that has results.
      const commit = async (proceed) => {
        if ((await results(rig)).length > before) throw new StreambedError('KAFKA_ERROR', 'Dead');
        return proceed();
      };
      const stateDir = owner === 1 ? rig.stateDir : (rig.stateDir = temporaryDirectory());
      await rig.failureOf(topology, { guarantee: 'exactly-once', stateDir, hooks: { commit } });
      committed.push((await results(rig)).length - before);
    }
    commitAt = Infinity;
    await rig.run(topology, { guarantee: 'exactly-once', stateDir: temporaryDirectory() });
    expect(Math.min(...committed)).toBeGreaterThan(0);
    expect(await results(rig)).toEqual(keys.map((key) => `${key}@0=1`));
  });

  testInMemory('quiet input closes a window, which stays closed', async (rig) => {
    const topology = await prepare(rig, way, { idleTimeoutMs: 20 });
    await rig.append('in', events(['a', 'a'], 9990));
    const app = await rig.start(topology);
    await eventually(async () => (await results(rig)).length > 0);
    await app.close();
    await rig.append('in', [...events(['a'], 9991), ...events(['b'], DAY_MS)]);
    await rig.run(topology, { stateDir: temporaryDirectory() });
    expect(await results(rig)).toEqual(['a@0=2']);
  });

  testInMemory('input that at-least-once repeats gives no partial result', async (rig) => {
    const topology = await prepare(rig, way);
    await rig.append('in', events(['a', 'a'], 1000));
    const guarantee = 'at-least-once';
    await rig.run(topology, { guarantee });
    await rig.append('in', [...events(['a'], 2000), ...events(['b'], 25_000)]);
    const commit = () => Promise.reject(new StreambedError('KAFKA_ERROR', 'Dead'));
    await rig.failureOf(topology, { guarantee, hooks: { commit } });
    await rig.run(topology, { guarantee });
    // The repeated record may be counted again.
    const [first, ...repeats] = await results(rig);
    expect(first).toBe('a@0=3');
    for (const repeat of repeats) expect(repeat).toMatch(/^a@0=[34]$/);
  });
});

testInMemory("final results go on from Java's entry in the offsets, and keep it", async (rig) => {
  const topology = await prepare(rig, 'emit');
  await rig.append('in', [...events(['a'], 1000), ...events(['a'], 12_000)]);
  await rig.run(topology);
  const [offset] = rig.cluster.group(rig.id).offsets.values();
  expect(decodeEntries(offset.metadata).get('counts')).toBe(12_000);

  offset.metadata = encodeOffsetMetadata(12_000, [['counts', 12_000]]);
  await rig.append('in', [...events(['a'], 3000), ...events(['a'], 20_000)]);
  await rig.run(topology, { stateDir: temporaryDirectory() });
  expect(await results(rig)).toEqual(['a@0=1', 'a@10000=1']);
});

describe("operators' times must fit in an offset's metadata:", () => {
  async function finalCounts(rig, counts) {
    await rig.createTopics({ in: {} });
    const builder = new StreamsBuilder();
    let stream = builder.stream(rig.topic('in'), text);
    for (const [index, count] of counts.entries()) {
      if (index > 0) stream = stream.repartition();
      for (let left = count; left > 0; left--)
        stream.groupByKey().windowedBy(windows, { emit: 'final' }).count();
    }
    return builder.build();
  }

  testInMemory('the most that are accepted do', async (rig) => {
    const topology = await finalCounts(rig, [22]);
    await rig.append('in', [...events(manyKeys(300), 1000), ...events(['z'], DAY_MS)]);
    await rig.run(topology);
    const [{ metadata }] = rig.cluster.group(rig.id).offsets.values();
    expect(metadata.length).toBeGreaterThan(3000);
    expect(metadata.length).toBeLessThanOrEqual(4096);
  });

  testInMemory('one more is refused at the start', async (rig) => {
    await expect(rig.start(await finalCounts(rig, [23]))).rejects.toEqual(
      failure('INVALID_TOPOLOGY', 'brokers accept 4096'),
    );
  });

  testInMemory('each sub-topology has its own, in the test driver too', async (rig) => {
    const topology = await finalCounts(rig, [12, 12]);
    expect((await rig.run(topology)).errors).toEqual([]);
    await new TopologyTestDriver(topology).close();
  });
});
