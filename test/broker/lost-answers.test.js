// The broker does what it is asked, but its answer never arrives. That must never read as a result.
const { Serdes, StreamsBuilder } = require('streambed');
const { openKafkaLog } = require('../../dist/log/kafka');
const { openKafkaAdmin } = require('../../dist/log/kafka/log-admin');
const { batchOf, joined } = require('../unit/log/helpers');
const { GUARANTEES, testOnKafka } = require('../support/rig');
const { counting, text } = require('../unit/runtime/topologies');
const { eventually, temporaryDirectory } = require('../support');
const { Relay } = require('./relay');

const TOO_LATE = expect.stringMatching(/^(TIMEOUT|BROKERS_UNREACHABLE)$/);
const stores = ['counts'];
const recordsOf = (keys) => [...keys].map((key) => ({ key, value: key }));

/** A partition with the offsets 1 to 3, of which the group has committed 2. */
async function usedPartition(rig) {
  const at = { topic: rig.topic('in'), partition: 0 };
  const log = await rig.log();
  await rig.createTopics({ in: { config: { 'retention.ms': '-1' } } });
  await log.append(at.topic, batchOf(['a', 'b', 'c']));
  await rig.deleteRecordsBefore('in', 1);
  const member = await joined(log, { electionTopic: at.topic });
  await member.commit([{ ...at, offset: 2, metadata: 'm' }]);
  await member.close();
  return at;
}

const LOOKUPS = [
  ['ListOffsets', openKafkaLog, (log, at) => log.offsetRanges([at]), [{ start: 1, end: 3 }]],
  ['OffsetFetch', openKafkaLog, (log, at) => log.committed([at]), [{ offset: 2, metadata: 'm' }]],
  ...['Metadata', 'DescribeConfigs'].map((request) => [
    request,
    openKafkaLog,
    async (log, { topic }) => (await log.describeTopics([topic])).get(topic),
    { partitions: 1, config: { 'retention.ms': '-1' } },
  ]),
  ['OffsetFetch', openKafkaAdmin, (admin) => admin.groupOffsets(), [{ offset: 2 }]],
  [
    'Metadata',
    openKafkaAdmin,
    async (admin, { topic }) => ({ isListed: (await admin.listTopics()).includes(topic) }),
    { isListed: true },
  ],
  [
    'ListGroups',
    openKafkaAdmin,
    async (admin, _at, group) => ({ isListed: (await admin.listGroups()).includes(group) }),
    { isListed: true },
  ],
];

for (const [request, open, lookUp, expected] of LOOKUPS) {
  testOnKafka(`${open.name}: ${request} is asked again, or the lookup fails`, async (rig) => {
    const [at, relay] = [await usedPartition(rig), await Relay.start(rig)];
    const patient = await relay.connect(rig, {}, open);
    relay.cut((name, nth) => name === request && [1, 3].includes(nth));
    expect(await lookUp(patient, at, rig.id)).toMatchObject(expected);
    expect(relay.lost).toContain(request);

    relay.fate = () => undefined;
    const hasty = await relay.connect(rig, { requestTimeoutMs: 1000 }, open);
    relay.fate = (name) => name === request && 'withhold';
    await expect(lookUp(hasty, at, rig.id)).rejects.toMatchObject({ code: TOO_LATE });
  });
}

testOnKafka('a connection that falls silent is replaced within requestTimeoutMs', async (rig) => {
  const [at, relay] = [await usedPartition(rig), await Relay.start(rig)];
  const log = await relay.connect(rig, { requestTimeoutMs: 24_000 });
  relay.fate = (name) =>
    ['ListOffsets', 'Produce'].includes(name) && !relay.lost.includes(name) && 'withhold';
  const [[{ start }]] = await Promise.all([
    log.offsetRanges([at]),
    log.append(at.topic, batchOf(['d'])),
  ]);
  expect([start, await rig.range('in')]).toEqual([1, { start: 1, end: 4 }]);
  expect(relay.lost.sort()).toEqual(['ListOffsets', 'Produce']);
});

testOnKafka('a group with a member is never taken for an empty one', async (rig) => {
  const [at, relay] = [await usedPartition(rig), await Relay.start(rig)];
  await joined(await rig.log(), { electionTopic: at.topic });
  const admin = await relay.connect(rig, {}, openKafkaAdmin);
  relay.cut((name, nth) => name.includes('Describe') && nth === 1);
  expect(await admin.countMembers()).toBe(1);
  expect(relay.lost).toContain('DescribeGroups');
});

testOnKafka('a tool outlives a coordinator that is found too late', async (rig) => {
  await usedPartition(rig);
  const relay = await Relay.start(rig);
  const admin = await relay.connect(rig, { requestTimeoutMs: 3000 }, openKafkaAdmin);
  relay.cut((name) => name === 'FindCoordinator');
  for (const request of ['deleteGroup', 'countMembers', 'groupOffsets']) {
    await expect(admin[request]()).rejects.toMatchObject({ code: TOO_LATE });
  }
  relay.fate = () => undefined;
  await eventually(async () => expect(await admin.listGroups()).toContain(rig.id));
  expect(await eventually(() => admin.groupOffsets())).toMatchObject([{ offset: 2 }]);
});

for (const [index, side] of ['starts', 'ends'].entries()) {
  testOnKafka(`an app keeps its state and place when the ${side} go unanswered`, async (rig) => {
    const [topology, relay] = [counting(rig.id), await Relay.start(rig)];
    const offsetRanges = (proceed) => {
      relay.cut((name, nth) => name === 'ListOffsets' && nth === index + 1);
      return proceed();
    };
    const options = { stores, brokers: relay.brokers, hooks: { offsetRanges } };
    await rig.createTopics({ in: {}, out: {} });
    await rig.append('in', recordsOf('aab'));
    await rig.run(topology, options);
    // From here on, only the store and its changelog know of these records.
    await rig.deleteRecordsBefore('in', 3);
    await rig.append('in', recordsOf('a'));
    const app = await rig.run(topology, options);
    expect([app.rows.counts, app.warnings]).toEqual([{ a: 3, b: 1 }, []]);
    expect(relay.lost.length).toBeGreaterThanOrEqual(2);
  });
}

const COMMITS = {
  'at-least-once': ['OffsetCommit'],
  'exactly-once': ['AddPartitionsToTxn', 'AddOffsetsToTxn', 'TxnOffsetCommit', 'EndTxn'],
};

for (const guarantee of GUARANTEES) {
  testOnKafka(`${guarantee}: an app loses answers to every kind of request`, async (rig) => {
    const builder = new StreamsBuilder();
    builder
      .stream(rig.topic('in'), text)
      .groupBy((_key, value) => value, { key: Serdes.string })
      .count({ store: { name: 'counts' } });
    const [topology, relay] = [builder.build(), await Relay.start(rig)];
    await rig.createTopics({ in: {} });
    const options = { stores, guarantee, brokers: relay.brokers };
    for (const lost of [1, 2, 3]) {
      await rig.append('in', recordsOf('aab'));
      relay.cut((_name, nth) => nth === lost);
      const app = await rig.run(topology, { ...options, stateDir: temporaryDirectory() });
      const { a, b } = app.rows.counts;
      if (guarantee === 'exactly-once') expect([a, b]).toEqual([2 * lost, lost]);
      else expect(Math.min(a / 2, b)).toBeGreaterThanOrEqual(lost);
    }
    const always = ['CreateTopics', 'Fetch', 'JoinGroup', 'ListOffsets', 'OffsetFetch', 'Produce'];
    expect(relay.lost).toEqual(expect.arrayContaining([...always, ...COMMITS[guarantee]]));
  });
}
