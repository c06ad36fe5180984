// Internal topics on three brokers whose retention and compaction run many times a second.
'use strict';
const { randomBytes } = require('node:crypto');
const fs = require('node:fs');
const { StreamsBuilder } = require('streambed');
const { Admin } = require('../../dist/log/kafka/admin');
const { ClientContext } = require('../../dist/log/kafka/client-context');
const { replicationFactors } = require('../../dist/log/kafka/replication');
const { resolveOptions } = require('../../dist/runtime/config/options');
const { text } = require('../unit/dsl/support');
const { GUARANTEES, HANG_MS, Rig } = require('../support/rig');
const { hourlyCounts } = require('../unit/runtime/topologies');
const { versionedTable, versionsIn } = require('../unit/state/versioned-table');
const { eventually, startBroker, temporaryDirectory } = require('../support');

const HOUR_MS = 3_600_000;
const MONTH_AGO = Math.floor(Date.now() / HOUR_MS - 30 * 24) * HOUR_MS;
const FOR_EVER = { 'retention.ms': '-1' };
const SETTINGS = {
  'default.replication.factor': 2,
  'log.initial.task.delay.ms': 0,
  'log.retention.check.interval.ms': 100,
  'log.cleaner.backoff.ms': 100,
  'log.cleaner.min.cleanable.ratio': 0,
};

const nodes = [];

beforeAll(async () => {
  const formatArguments = [`--cluster-id=${randomBytes(16).toString('base64url')}`];
  nodes.push(await startBroker({ settings: SETTINGS, formatArguments }));
  const voters = `1@${nodes[0].addresses.CONTROLLER}`;
  const join = async (id) => {
    const settings = { ...SETTINGS, 'node.id': id, 'controller.quorum.voters': voters };
    nodes.push(await startBroker({ role: 'broker', settings, formatArguments }));
  };
  await Promise.all([2, 3].map(join));
}, HANG_MS);

afterAll(() => Promise.all(nodes.map((node) => node.destroy())));

function testOnCluster(name, body) {
  const run = async () => {
    const rig = new Rig({ brokers: nodes.map(({ address }) => address), connectTimeoutMs: 60_000 });
    try {
      await body(rig);
    } finally {
      await rig.end();
    }
  };
  test(name, run, HANG_MS);
}

async function describeTopic(rig, name) {
  return (await (await rig.log()).describeTopics([rig.topic(name)])).get(rig.topic(name));
}

/** Resolves once every broker has applied retention since the call. */
async function retentionHasRun(rig) {
  const name = `expiring-${randomBytes(4).toString('hex')}`;
  const partitions = [0, 1, 2];
  await rig.createTopics({ [name]: { partitions: 3, config: { 'retention.ms': '1000' } } });
  for (const end of [1, 2]) {
    const records = partitions.map((partition) => ({ partition, timestamp: MONTH_AGO }));
    await rig.append(name, records);
    for (const partition of partitions)
      await eventually(async () => (await rig.range(name, partition)).start === end);
  }
}

async function sendFive(rig, timestamp) {
  const five = (partition) =>
    Array(5).fill({ key: `k${partition}`, value: '', partition, timestamp });
  await rig.append('in', [0, 1].flatMap(five));
}

/** Sends five records for each of two partitions, and returns the counts that there are then. */
async function countFive(rig, timestamp, options) {
  await sendFive(rig, timestamp);
  const app = await rig.start(hourlyCounts(rig.id), options);
  await app.drain();
  const counts = Array.from(app.store('counts', { kind: 'window' }).all(), ([, count]) => count);
  await app.close();
  expect(app.warnings).toEqual([]);
  return counts;
}

for (const guarantee of GUARANTEES) {
  testOnCluster(`under ${guarantee}, a month-old window lasts until it expires`, async (rig) => {
    await rig.createTopics({ in: { partitions: 2, config: FOR_EVER } });
    const onEmptyDirectory = () => ({ guarantee, stateDir: temporaryDirectory() });
    expect(await countFive(rig, MONTH_AGO, onEmptyDirectory())).toEqual([5, 5]);
    await retentionHasRun(rig);
    expect(await countFive(rig, MONTH_AGO + 1, onEmptyDirectory())).toEqual([10, 10]);

    const later = MONTH_AGO + 48 * HOUR_MS;
    expect(await countFive(rig, later, onEmptyDirectory())).toEqual([5, 5]);
    for (const partition of [0, 1]) {
      const records = await rig.read('counts-changelog', partition);
      expect(new Set(records.map(({ timestamp }) => timestamp))).toEqual(new Set([later]));
    }
    expect(await countFive(rig, later, onEmptyDirectory())).toEqual([10, 10]);
  });

  testOnCluster(`under ${guarantee}, a month-old window outlasts a SIGKILL`, async (rig) => {
    await rig.createTopics({ in: { partitions: 2, config: FOR_EVER } });
    expect(await countFive(rig, MONTH_AGO, { guarantee })).toEqual([5, 5]);
    await sendFive(rig, MONTH_AGO + 1);
    const child = await rig.spawn({ topology: 'hourlyCounts', options: { guarantee } });
    await child.until('drained');
    await child.kill();
    await retentionHasRun(rig);
    // A store that is wiped and rebuilt gives a warning, which countFive refuses.
    expect(await countFive(rig, MONTH_AGO + 2, { guarantee })).toEqual([15, 15]);
  });
}

testOnCluster('a changelog with the retention that Java gives it is made safe', async (rig) => {
  const config = { 'cleanup.policy': 'compact,delete', 'retention.ms': String(25 * HOUR_MS) };
  await rig.createTopics({
    in: { partitions: 2, config: FOR_EVER },
    'counts-changelog': { partitions: 2, config: { ...config, 'segment.bytes': '2000000' } },
  });
  // A transaction's marker has today's timestamp, which would keep its segment for a day.
  const options = { guarantee: 'at-least-once' };
  await countFive(rig, MONTH_AGO, options);
  expect((await describeTopic(rig, 'counts-changelog')).config).toMatchObject({
    ...config,
    ...FOR_EVER,
    'segment.bytes': '2000000',
  });
  await retentionHasRun(rig);
  fs.rmSync(rig.path(), { recursive: true });
  expect(await countFive(rig, MONTH_AGO, options)).toEqual([10, 10]);
});

describe('a versioned table whose last writes were out of order or rejected', () => {
  const put = (key, value, ms) => ({ key, value, timestamp: MONTH_AGO + ms });
  const line = (key, value, ms) => `${key} ${MONTH_AGO + ms} ${value}`;
  const options = { guarantee: 'at-least-once', internalTopics: { config: { 'segment.ms': 1 } } };

  /** A later timestamp ends a segment, which the cleaner may then take. */
  async function fill(rig, topology) {
    await rig.createTopics({ in: { config: FOR_EVER } });
    const app = await rig.start(topology, options);
    for (const records of [
      [put('cold', 'only', 0), put('hot', 'first', 100_000), put('hot', 'third', 120_000)],
      [put('hot', 'second', 110_000), put('cold', 'rejected', 1)],
      [put('other', '', 121_000)],
      [put('other', '', 122_000)],
    ]) {
      await rig.append('in', records);
      await app.drain();
    }
    await app.close();
    fs.rmSync(rig.path(), { recursive: true });
  }

  async function restored(rig, topology) {
    const app = await rig.start(topology, options);
    await app.drain();
    return versionsIn(app);
  }

  testOnCluster('is restored with all its history, though that is a month old', async (rig) => {
    await fill(rig, versionedTable(rig.id));
    await retentionHasRun(rig);
    expect(await restored(rig, versionedTable(rig.id))).toEqual([
      line('cold', 'only', 0),
      line('hot', 'first', 100_000),
      line('hot', 'second', 110_000),
      line('hot', 'third', 120_000),
    ]);
  });

  testOnCluster('has its latest versions if the user has its changelog compacted', async (rig) => {
    const topology = versionedTable(rig.id, { logging: { 'cleanup.policy': 'compact' } });
    await fill(rig, topology);
    await eventually(async () => {
      const keys = (await rig.read('versions-changelog')).map(({ key }) => String(key));
      expect(keys.filter((key) => key !== 'other')).toEqual(['cold', 'hot']);
    });
    expect(await restored(rig, topology)).toEqual([
      line('cold', 'only', 0),
      line('hot', 'third', 120_000),
    ]);
  });
});

describe('the replicas of internal topics', () => {
  for (const [name, input, internalTopics, expected] of [
    ['are as many as those of the input', 3, {}, 3],
    ["are no fewer than the brokers' default", 1, {}, 2],
    ['are what the option says', 3, { replicationFactor: 1 }, 1],
  ]) {
    testOnCluster(name, async (rig) => {
      const builder = new StreamsBuilder();
      const stream = builder.stream(rig.topic('in'), text).repartition({ name: 'moved' });
      stream.groupByKey().count({ store: 'counts' });
      await rig.start(builder.build(), {
        guarantee: 'exactly-once',
        topics: { [rig.topic('in')]: { partitions: 2, replicationFactor: input } },
        internalTopics,
        standbyReplicas: 1,
      });
      for (const topic of ['moved-repartition', 'counts-changelog', 'streambed-control'])
        expect((await describeTopic(rig, topic)).replicationFactor).toBe(expected);
    });
  }

  testOnCluster(
    'are left to the brokers unless the input has more than their default',
    async (rig) => {
      const context = new ClientContext(resolveOptions(rig.options()));
      const { client } = await Admin.connect(context);
      rig.atEnd(() => client.close());
      const topics = [2, 3].map((minReplicationFactor) => ({ minReplicationFactor }));
      expect(await replicationFactors(client, topics, context.deadline())).toEqual([-1, 3]);
    },
  );
});
