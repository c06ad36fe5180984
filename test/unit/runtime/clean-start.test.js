// Under at-least-once, only input that an earlier attempt may have processed is treated as a repeat.
'use strict';
const { setImmediate: nextTurn } = require('node:timers/promises');
const { StreamsBuilder } = require('streambed');
const { TopologyTestDriver } = require('streambed/testing');
const { partitionForKey } = require('../../../dist/log/partitioner');
const { deferred } = require('../../../dist/support/waiting');
const { eventually, temporaryDirectory } = require('../../support');
const { testInMemory, testOnEmbeddedLog } = require('../../support/rig');
const { text } = require('./topologies');

const guarantee = 'at-least-once';
const TOPIC = { partitions: 2, config: { 'cleanup.policy': 'compact' } };
const KEYS = [...'abcdef'];

const JOINS = {
  'a foreign-key join': (left, right) =>
    left.join(right(), (a, b) => a + b, { foreignKey: (value) => value, value: text.value }),
  'a table join': (left, right) => left.join(right(), (a, b) => a + b, { value: text.value }),
  'a cache': (left) => left,
};

function topologyOf(rig, join) {
  const builder = new StreamsBuilder();
  const table = (store) => builder.table(rig.topic(store), { ...text, store });
  join(table('left'), () => table('right'))
    .toStream()
    .to(rig.topic('out'));
  return builder.build();
}

function write(rig, topic, pairs) {
  const partitionOf = (key) => partitionForKey(Buffer.from(key), 0, key.length, TOPIC.partitions);
  return rig.append(
    topic,
    pairs.map(([key, value]) => ({ key, value, partition: partitionOf(key) })),
  );
}

/** Left rows without a match, and deletes of rows that never were. */
const fruitless = (round) =>
  KEYS.flatMap((key) => [
    [`${key}${round}`, 'nobody'],
    [`never-${key}${round}`, null],
  ]);

const tombstonesOf = (rig) =>
  rig.cluster.records(rig.topic('out')).filter(({ value }) => value === null);

for (const [name, join] of Object.entries(JOINS)) {
  describe(name, () => {
    async function setUp(rig) {
      await rig.createTopics({ left: TOPIC, right: TOPIC, out: {} });
      await write(rig, 'right', [['m', 'm']]);
      await write(rig, 'left', [['m', 'm'], ...fruitless(0)]);
      return topologyOf(rig, join);
    }

    testInMemory('gives the results of the test driver at a first start', async (rig) => {
      const topology = await setUp(rig);
      await rig.run(topology, { guarantee });
      const driver = new TopologyTestDriver(topology);
      rig.atEnd(() => driver.close());
      if (join.length > 1) driver.input(rig.topic('right'), text).pipe('m', 'm');
      for (const row of [['m', 'm'], ...fruitless(0)])
        driver.input(rig.topic('left'), text).pipe(...row);
      const lines = (records) =>
        [...new Set(records.map(({ key, value }) => `${key} ${value}`))].sort();
      expect(lines(rig.cluster.records(rig.topic('out')))).toEqual(
        lines(driver.output(rig.topic('out'), text).read()),
      );
    });

    testInMemory('sends no tombstone for the backlog after an orderly stop', async (rig) => {
      const topology = await setUp(rig);
      await rig.run(topology, { guarantee });
      // This run processes nothing.
      await rig.run(topology, { guarantee });
      await write(rig, 'left', fruitless(1));
      await rig.run(topology, { guarantee, stateDir: temporaryDirectory() });
      expect(tombstonesOf(rig)).toEqual([]);
    });
  });
}

describe('a task', () => {
  const cached = (rig) => topologyOf(rig, JOINS['a cache']);

  testInMemory('that a rebalance moves is not repeating its backlog', async (rig) => {
    await rig.createTopics({ left: TOPIC, right: TOPIC, out: {} });
    await write(rig, 'left', fruitless(0));
    // The first instance stops reading, so that the second finds a backlog.
    let isReading = true;
    const open = (proceed, { topic }) => {
      const source = proceed();
      if (topic.endsWith('-control')) return source;
      return { read: () => (isReading ? source.read() : undefined), close: () => source.close() };
    };
    await (await rig.start(cached(rig), { guarantee, hooks: { open } })).drain();
    isReading = false;
    const before = rig.cluster.records(rig.topic('out')).length;
    await write(rig, 'left', fruitless(1));
    const second = await rig.start(cached(rig), { guarantee, stateDir: temporaryDirectory() });
    await eventually(() => rig.cluster.records(rig.topic('out')).length > before);
    await second.close();
    expect(tombstonesOf(rig)).toEqual([]);
  });

  for (const stops of [0, 1]) {
    testInMemory(`repeats after a crash that follows ${stops} orderly stops`, async (rig) => {
      await rig.createTopics({ left: TOPIC, right: TOPIC, out: {} });
      if (stops > 0) await rig.run(cached(rig), { guarantee });
      await write(rig, 'left', [['a', 'row']]);
      // The row is sent on, and its changelog record is not.
      const send = (proceed, topic) => {
        if (topic === rig.changelog('left')) throw new Error('crash');
        return proceed();
      };
      await rig.failureOf(cached(rig), { guarantee, hooks: { send } });
      await write(rig, 'left', [['a', null]]);
      await rig.run(cached(rig), { guarantee, commitIntervalMs: 60_000 });
      expect((await rig.read('out')).map(({ value }) => value && `${value}`)).toEqual([
        'row',
        null,
      ]);
    });
  }
});

testOnEmbeddedLog(
  'a task that gets ready during a close does not block the thread',
  async (rig) => {
    await rig.createTopics({ in: {}, other: {}, out: {} });
    await rig.append('in', [{ key: 'k', value: 'v' }]);
    const purging = deferred();
    let isPurging = false;
    const slow = { ...text.value, prepare: () => (isPurging ? undefined : purging.promise) };
    const builder = new StreamsBuilder();
    builder.stream(rig.topic('in'), text).repartition({ name: 'r' }).to(rig.topic('out'));
    builder.stream(rig.topic('other'), text).to(rig.topic('out'), { value: slow });
    let lookups = 0;
    const hooks = {
      async deleteRecordsBefore(proceed) {
        isPurging = true;
        purging.resolve();
        await nextTurn();
        return proceed();
      },
      committed(proceed) {
        if (isPurging && ++lookups > 100) throw new Error('It spins');
        return proceed();
      },
    };
    const app = rig.app(builder.build(), { guarantee, hooks });
    app.start().catch(() => undefined);
    await eventually(async () => (await rig.committed('r-repartition').catch(() => 0)) > 0);
    await app.close();
    expect(lookups).toBeLessThan(10);
  },
);
