// Revocations that are cut short: by a restart, or because librdkafka joins anew when a subscribed
// topic changes.
const { setTimeout: sleep } = require('node:timers/promises');
const { Code } = require('../../dist/log/kafka/codes');
const { maySend } = require('../../dist/log/kafka/member-state');
const { native } = require('../../dist/log/kafka/native');
const { openLog } = require('../../dist/app/resources');
const { resolveOptions } = require('../../dist/runtime/config/options');
const { batchOf, joined, recordingListener, until } = require('../unit/log/helpers');
const { growTopic } = require('../unit/runtime/outside-clients');
const { GUARANTEES, testOnKafka } = require('../support/rig');
const { loggerOf } = require('../support/tampering');
const { Relay } = require('./relay');

const PARTITIONS = 13;

/** Members a, b and c of one group, which own nothing until they `join`. */
function membersOf(rig, { guarantee, isStatic }) {
  return ['a', 'b', 'c'].map((name) => ({
    ...recordingListener(),
    warnings: [],
    async join() {
      const consumer = isStatic ? { 'group.instance.id': name } : {};
      const logger = loggerOf((message) => this.warnings.push(message));
      const log = await openLog(resolveOptions(rig.options({ consumer, logger })));
      rig.atEnd((this.leave = () => log.close()));
      const transactionalId = guarantee === 'exactly-once' ? `${rig.id}-${name}` : undefined;
      const options = { anchors: [rig.topic('in')], transactionalId };
      this.member = await log.join(options, this);
      // A young member's renewals cause rebalances, which would hide one that is missing.
      this.member.membership.subscription.startedAtMs = -Infinity;
    },
  }));
}

/** Has `a` hand over to `b`, and run `inRevocation`. Checks that a group of three then works. */
async function handOver(rig, settings, inRevocation) {
  await rig.createTopics({ in: { partitions: PARTITIONS - 1 } });
  const members = membersOf(rig, settings);
  const [a, b, c] = members;
  await a.join();
  await until(() => a.owned.size > 0);
  const { client } = a.member.membership;
  async function overtake() {
    await growTopic(rig, rig.topic('in'), PARTITIONS);
    await native().listTopics(client.handle, 60_000);
  }
  const { revoked } = a;
  let scenario;
  a.revoked = async (anchors, lost) => {
    a.revoked = revoked;
    await (scenario = inRevocation({ a, b, c, anchors, overtake }));
    return a.revoked(anchors, lost);
  };
  await b.join();
  await until(() => scenario !== undefined);
  await scenario;

  await until(() => !client.context.clients.has(client));
  if (!c.member) await c.join();
  const owned = () => members.flatMap((each) => [...each.owned]);
  await until(() => members.every((each) => each.owned.size >= 4) && owned().length === PARTITIONS);
  expect(new Set(owned()).size).toBe(PARTITIONS);
  const partition = Number(owned()[0].split('/')[1]);
  await a.member.commit([{ topic: rig.topic('in'), partition, offset: 7, metadata: '' }]);
  expect(await rig.committed('in', partition)).toBe(7);
  expect(a.events.filter(([name]) => name === 'failed')).toEqual([]);
  expect(a.warnings).toContainEqual(expect.stringMatching(/changed during a rebalance/));
}

for (const guarantee of GUARANTEES) {
  testOnKafka(`${guarantee}: nothing is written for a partition that has a new owner`, (rig) =>
    handOver(rig, { guarantee }, async ({ a: { member }, b, anchors, overtake }) => {
      await overtake();
      const moved = await until(() =>
        anchors.find(({ topic, partition }) => b.owned.has(`${topic}/${partition}`)),
      );
      const offsets = [{ ...moved, offset: 5, metadata: '' }];
      const refused = expect.objectContaining({ code: 'COMMIT_REFUSED' });
      await expect(member.commit(offsets)).rejects.toEqual(refused);
      await member.abort();

      await until(() => !maySend(member.membership.state));
      expect(() => member.send(moved.topic, batchOf(['stale']))).toThrow(refused);
      // As after a check that passed just before a slow handler.
      const { code } = await native().commitOffsets(member.membership.client.handle, offsets);
      expect([code, await rig.committed('in', moved.partition)]).toEqual([Code.ASSIGNMENT_LOST, 0]);
    }),
  );
}

testOnKafka('a revocation that ends before the new rebalance leaves no member stuck', (rig) =>
  handOver(rig, {}, ({ overtake }) => overtake()),
);

for (const isStatic of [false, true]) {
  testOnKafka(`what a second revocation takes finds an owner (static: ${isStatic})`, (rig) =>
    handOver(rig, { isStatic }, async ({ a, c, overtake }) => {
      await c.join();
      // If c is late for the overtaking rebalance, the test only proves less.
      await sleep(1000);
      await overtake();
      await until(() => !maySend(a.member.membership.state));
    }),
  );
}

testOnKafka('a static member that returns starts a rebalance only if one is owed', async (rig) => {
  await rig.createTopics({ in: { partitions: 2 } });
  const [[a], [, b]] = [membersOf(rig, { isStatic: true }), membersOf(rig, {})];
  async function restart(member) {
    await member.leave();
    Object.assign(member, recordingListener());
    await member.join();
    await until(() => member.owned.size > 0);
  }
  await a.join();
  await until(() => a.owned.size === 2);
  let isRevoking = false;
  a.revoked = () => new Promise(() => (isRevoking = true));
  await b.join();
  await until(() => isRevoking);
  await restart(a);
  await until(() => a.owned.size === 1 && b.owned.size === 1);

  const heard = b.events.length;
  await restart(a);
  // Long enough for a heartbeat to bring news of a rebalance.
  await sleep(2000);
  expect([a.events.length, b.events.length]).toEqual([1, heard]);
});

testOnKafka('a member that a twin fences in a rebalance still closes', async (rig) => {
  await rig.createTopics({ in: {} });
  const [[a], [twin]] = [1, 2].map(() => membersOf(rig, { isStatic: true }));
  await a.join();
  const { client, subscription } = a.member.membership;
  subscription.rejoinIfOwed = () => new Promise(() => undefined);
  await until(() => a.owned.size === 1);
  await twin.join();
  await until(() => client.broken);
  await a.leave();
  expect(client.context.clients.has(client)).toBe(false);
});

testOnKafka('a member that logs without pause still closes', async (rig) => {
  await rig.createTopics({ in: {} });
  const relay = await Relay.start(rig);
  const kafka = { debug: 'all', 'reconnect.backoff.ms': 1, 'reconnect.backoff.max.ms': 2 };
  const log = await relay.connect(rig, { kafka, logger: loggerOf(() => undefined) });
  const { client } = (await joined(log, { anchors: [rig.topic('in')] })).membership;
  await relay.close();
  await sleep(500);
  await log.close();
  await until(() => !client.context.clients.has(client));
});
