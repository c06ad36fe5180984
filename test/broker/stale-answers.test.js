// In a cluster, a broker can lag behind the others, or not know that it has been deposed.
const { setTimeout: sleep } = require('node:timers/promises');
const { StreamsBuilder } = require('streambed');
const { openKafkaAdmin } = require('../../dist/log/kafka/log-admin');
const { native } = require('../../dist/log/kafka/native');
const { batchOf, joined, recordingListener, until, valuesOf } = require('../unit/log/helpers');
const { deleteTopic } = require('../unit/runtime/outside-clients');
const { testOnKafka } = require('../support/rig');
const { counting, text } = require('../unit/runtime/topologies');
const { eventually } = require('../support');
const { Relay } = require('./relay');

const recordsOf = (keys) => [...keys].map((key) => ({ key, value: key }));

const CALLS = {
  describeTopics: async (log, { topic }) => (await log.describeTopics([topic])).size,
  offsetRanges: async (log, at) => (await log.offsetRanges([at])).length,
  append: (log, { topic }) => log.append(topic, batchOf(['a'])).then(() => 1),
};

for (const [name, call] of Object.entries(CALLS)) {
  testOnKafka(`${name} outlasts a broker that has not heard of a new topic`, async (rig) => {
    const [at, relay] = [{ topic: rig.topic('in'), partition: 0 }, await Relay.start(rig)];
    const log = await relay.connect(rig);
    await log.createTopics([{ name: at.topic, partitions: 1, config: {} }]);
    relay.hide(at.topic, () => relay.changed === 0);
    expect([await call(log, at), relay.changed]).toEqual([1, 1]);
  });
}

testOnKafka('appends that meet a change of leader are written once', async (rig) => {
  const [topic, relay] = [rig.topic('in'), await Relay.start(rig)];
  await rig.createTopics({ in: {} });
  const log = await relay.connect(rig, { producer: { 'linger.ms': 0, 'max.in.flight': 5 } });
  await log.append(topic, batchOf(['a']));
  relay.latencyMs = 300;
  relay.changeLeader(topic);
  const appended = [];
  for (const value of 'bcd') {
    appended.push(log.append(topic, batchOf([value])));
    await sleep(50);
  }
  await Promise.all(appended);
  expect([await rig.range('in'), relay.changed]).toEqual([{ start: 0, end: 4 }, 2]);
});

testOnKafka('a topic that stays unknown is believed to be deleted', async (rig) => {
  await rig.createTopics({ in: {} });
  await deleteTopic(rig, rig.topic('in'));
  const log = await rig.log();
  await until(async () => (await log.describeTopics([rig.topic('in')])).size === 0);
  await expect(rig.range('in')).rejects.toMatchObject({ code: 'MISSING_TOPIC' });
});

for (const asker of ['subscription', 'assignor']) {
  testOnKafka(`a lone member leads, though the ${asker} is twice denied the topic`, async (rig) => {
    await rig.createTopics({ in: {} });
    const [electionTopic, relay] = [rig.topic('in'), await Relay.start(rig)];
    const [log, listener] = [await relay.connect(rig), recordingListener()];
    await log.describeTopics([electionTopic]);
    const isAsker = ({ isMembers }) => isMembers || asker === 'subscription';
    relay.hide(electionTopic, (request) => relay.changed < 2 && isAsker(request));
    await log.join({ electionTopic }, listener);
    await until(() => listener.membership?.leads);
    expect(relay.changed).toBe(2);
  });
}

testOnKafka('a group gets a leader again after its assignor was denied the topic', async (rig) => {
  await rig.createTopics({ in: {} });
  const [options, relay] = [{ electionTopic: rig.topic('in') }, await Relay.start(rig)];
  const listeners = [recordingListener(), recordingListener()];
  await joined(await relay.connect(rig), options, listeners[0]);
  relay.hide(options.electionTopic, ({ isMembers }) => isMembers && relay.changed === 0);
  await joined(await rig.log(), options, listeners[1]);
  const [[, first]] = listeners[1].events;
  const leadsLater = ({ membership }) =>
    membership.leads && membership.generation > first.generation;
  await until(() => listeners.some(leadsLater));
  expect([first.leads, relay.changed]).toEqual([false, 1]);
});

testOnKafka('a member that rightly does not lead starts no rebalance', async (rig) => {
  await rig.createTopics({ in: {} });
  const [options, log] = [{ electionTopic: rig.topic('in') }, await rig.log()];
  const listener = recordingListener();
  await joined(log, options);
  await joined(log, options, listener);
  await sleep(4000);
  expect(listener.events).toHaveLength(1);
});

testOnKafka(
  "a transaction's commit ends, though the coordinator has left the cluster",
  async (rig) => {
    await rig.createTopics({ in: {}, out: {} });
    const [topic, relay] = [rig.topic('in'), await Relay.start(rig)];
    const producer = { 'client.id': 'writer' };
    const log = await relay.connect(rig, { producer });
    const member = await joined(log, { electionTopic: topic, transactionalId: rig.id });
    const [firstProducer, { clients }] = [member.producer.client, member.context];
    const commit = async (offset) => {
      for (;;) {
        try {
          member.send(rig.topic('out'), batchOf([String(offset)]));
          await member.commit([{ topic, partition: 0, offset, metadata: '' }]);
          return;
        } catch (error) {
          if (error.code !== 'COMMIT_REFUSED') throw error;
          await member.abort();
        }
      }
    };

    relay.misplaceGroup('writer');
    await commit(1);
    // A topic that is new to the producer makes it ask for the list of brokers.
    member.send(topic, batchOf(['a']));
    await member.commit([]);
    await sleep(1000);
    const second = commit(2).then(() => 'committed');
    expect(await Promise.race([second, sleep(100_000, 'hung', { ref: false })])).toBe('committed');

    expect([relay.changed, await rig.committed('in')]).toEqual([1, 2]);
    await eventually(async () => expect(await valuesOf(log, rig.topic('out'))).toEqual(['1', '2']));
    // A client that was left behind must not keep the process alive.
    await member.close();
    await eventually(() => !clients.has(firstProducer), { timeoutMs: 120_000 });
  },
);

testOnKafka("a tool reads a group's offsets, though the coordinator has left", async (rig) => {
  await rig.createTopics({ in: {} });
  const [at, relay] = [{ topic: rig.topic('in'), partition: 0, offset: 0 }, await Relay.start(rig)];
  const member = await joined(await rig.log(), { electionTopic: at.topic });
  await member.commit([{ ...at, metadata: '' }]);
  const admin = await relay.connect(rig, {}, openKafkaAdmin);
  // By now the consumer has looked the group up for itself.
  await sleep(2000);
  relay.misplaceGroup(rig.id);
  await admin.groupOffsets();
  await admin.listTopics();
  await sleep(1000);
  expect([await admin.groupOffsets(), relay.changed]).toEqual([[at], 1]);
});

/** Counts five records. Then it starts once more, and `isStale` requests get the answers of the second. */
async function restartWithOldAnswers(rig, isKind, isStale) {
  const [topology, relay] = [counting(rig.id), await Relay.start(rig)];
  const options = { guarantee: 'exactly-once', brokers: relay.brokers };
  await rig.createTopics({ in: {}, out: {} });
  await rig.append('in', recordsOf('aa'));
  await rig.run(topology, options);
  let old;
  relay.tamper = (request) =>
    isKind(request) ? (answer) => void (old ??= Buffer.from(answer)) : undefined;
  await rig.run(topology, options);
  relay.tamper = () => undefined;
  await rig.append('in', recordsOf('aab'));
  await rig.run(topology, options);

  relay.changed = 0;
  // The first eight bytes are the answer's length and the request's number.
  const replay = (answer) =>
    Buffer.concat([old.subarray(0, 4), answer.subarray(4, 8), old.subarray(8)]);
  relay.tamper = (request) => (isKind(request) && isStale(request, relay) ? replay : undefined);
  const app = await rig.start(topology, options);
  relay.tamper = () => undefined;
  await app.drain();
  expect(relay.changed).toBeGreaterThan(0);
  return [Object.fromEntries(app.store('counts').all()), app.warnings];
}

testOnKafka('a task starts by the offsets of the coordinator that gave it', async (rig) => {
  const isKind = ({ name }) => name === 'OffsetFetch';
  const outcome = await restartWithOldAnswers(rig, isKind, ({ isMembers }) => !isMembers);
  expect(outcome).toEqual([{ a: 4, b: 1 }, []]);
});

/** How many more times the brokers say that a topic ends at 1. Tests run side by side. */
const oldEndsLeft = {};

beforeAll(() => {
  const [{ listOffsets }, LATEST] = [native(), -1];
  jest.spyOn(native(), 'listOffsets').mockImplementation(async (...request) => {
    const outcome = await listOffsets(...request);
    if (request[2][0].offset !== LATEST) return outcome;
    const items = outcome.items?.map((item) =>
      oldEndsLeft[item.topic]-- > 0 ? { ...item, offset: 1 } : item,
    );
    return { ...outcome, items };
  });
});

afterAll(() => jest.restoreAllMocks());

testOnKafka('an old end of the changelog alone does not discard the store', async (rig) => {
  const topology = counting(rig.id);
  await rig.createTopics({ in: {}, out: {} });
  await rig.append('in', recordsOf('abc'));
  await rig.run(topology);
  oldEndsLeft[rig.changelog('counts')] = 3;
  const app = await rig.run(topology, { stores: ['counts'] });
  expect(oldEndsLeft[rig.changelog('counts')]).toBeLessThan(0);
  expect([app.rows.counts, app.warnings]).toEqual([{ a: 1, b: 1, c: 1 }, []]);
});

testOnKafka('an old end does not discard a global table', async (rig) => {
  const builder = new StreamsBuilder();
  builder.globalTable(rig.topic('in'), { ...text, store: 'rows' });
  const topology = builder.build();
  await rig.createTopics({ in: { config: { 'cleanup.policy': 'compact' } } });
  await rig.append('in', recordsOf('abc'));
  await rig.run(topology);
  oldEndsLeft[rig.topic('in')] = 3;
  const app = await rig.run(topology, { stores: ['rows'] });
  expect(oldEndsLeft[rig.topic('in')]).toBeLessThan(0);
  expect([app.rows.rows, app.warnings]).toEqual([{ a: 'a', b: 'b', c: 'c' }, []]);
});

testOnKafka("a deposed leader's ends reset no input and discard no store", async (rig) => {
  const earliest = Buffer.from('fffffffffffffffe', 'hex');
  const isKind = ({ name, frame }) =>
    name === 'ListOffsets' &&
    !frame.includes(earliest) &&
    frame.includes(rig.topic('in')) &&
    frame.includes(rig.changelog('counts'));
  const outcome = await restartWithOldAnswers(rig, isKind, (_, relay) => relay.changed === 0);
  expect(outcome).toEqual([{ a: 4, b: 1 }, []]);
});
