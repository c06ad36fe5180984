// A member whose link to the broker is cut, or holds back chosen answers.
const { setTimeout: sleep } = require('node:timers/promises');
const {
  batchOf,
  joined,
  kindsOf,
  recordingListener,
  until,
  valuesOf,
} = require('../unit/log/helpers');
const { GUARANTEES, testOnKafka } = require('../support/rig');
const { loggerOf } = require('../support/tampering');
const { Relay } = require('./relay');

const REFUSED = { code: 'COMMIT_REFUSED' };
const SHORT_SESSION = { consumer: { 'session.timeout.ms': 3000 } };
const PRODUCER_FENCED = 90;

const at = (rig, offset) => ({ topic: rig.topic('in'), partition: 0, offset, metadata: '' });
const plainOptions = (rig) => ({ electionTopic: rig.topic('in') });

/** A member behind a relay of its own, which may commit in every generation that it hears of. */
async function relayedMember(rig, { guarantee, ...logOptions } = {}) {
  await rig.createTopics({ in: {}, out: {} });
  const [relay, listener] = [await Relay.start(rig), recordingListener()];
  const log = await relay.connect(rig, logOptions);
  const transactionalId = guarantee === 'exactly-once' ? rig.id : undefined;
  const member = await joined(log, { ...plainOptions(rig), transactionalId }, listener);
  return { relay, listener, log, member };
}

/** Has a new member join, and waits until the member behind `relay` has asked to join again. */
async function beginRebalance(rig, relay) {
  let hasAsked = false;
  relay.tamper = ({ name }) => void (hasAsked ||= name === 'JoinGroup');
  const listener = recordingListener();
  await (await rig.log()).join(plainOptions(rig), listener);
  await until(() => hasAsked);
  return listener;
}

testOnKafka('a transaction commits while the group waits for a slow member', async (rig) => {
  const { relay, listener, member } = await relayedMember(rig, { guarantee: 'exactly-once' });
  const slow = await relayedMember(rig, { consumer: { 'session.timeout.ms': 60_000 } });
  await until(() => listener.membership.generation === slow.listener.membership.generation);
  slow.relay.fate = (name) => name === 'Heartbeat' && 'withhold';
  await until(() => slow.relay.lost.length > 0);
  const { membership } = listener;
  await beginRebalance(rig, relay);
  await member.commit([at(rig, 1)]);
  expect([await rig.committed('in'), listener.membership]).toEqual([1, membership]);
  expect(await member.listMembers()).toHaveLength(3);
});

for (const guarantee of GUARANTEES) {
  testOnKafka(`${guarantee}: a member that missed a generation cannot commit`, async (rig) => {
    const { relay, listener, member } = await relayedMember(rig, { guarantee, ...SHORT_SESSION });
    const old = listener.membership;
    relay.fate = (name) => name === 'JoinGroup' && 'withhold';
    const newcomer = await beginRebalance(rig, relay);
    await until(() => relay.lost.length > 0);
    const sent = [];
    relay.tamper = ({ name }) => void sent.push(name);
    const outcome = member.commit([at(rig, 1)]).catch((error) => error);
    // The client still believes in its generation, so it is the coordinator that must refuse.
    await until(() => sent.some((name) => name?.endsWith('OffsetCommit')));
    await until(() => newcomer.membership?.leads);
    relay.fate = () => undefined;
    relay.cutAll();
    expect(await outcome).toMatchObject(REFUSED);

    await until(() => listener.events.length >= 3);
    expect(kindsOf(listener).slice(0, 3)).toEqual(['joined', 'lost', 'joined']);
    expect(listener.events[2][1].memberId).not.toBe(old.memberId);
    await member.abort();
    expect(await (await rig.log()).committed([at(rig, 0)])).toEqual([undefined]);
  });

  testOnKafka(`${guarantee}: a member that reaches no broker hears of its loss`, async (rig) => {
    const { relay, listener, member } = await relayedMember(rig, { guarantee, ...SHORT_SESSION });
    const old = listener.membership;
    relay.fate = () => 'cut';
    await until(() => kindsOf(listener).includes('lost'));
    member.permit(old);
    member.send(rig.topic('out'), batchOf(['after the loss']));
    await expect(member.commit([at(rig, 1)])).rejects.toMatchObject(REFUSED);

    relay.fate = () => undefined;
    await until(() => listener.membership);
    await member.abort();
    member.send(rig.topic('out'), batchOf(['kept']));
    await member.commit([at(rig, 2)]);
    const log = await rig.log();
    await until(async () => (await valuesOf(log, rig.topic('out'))).length > 0);
    expect(await valuesOf(log, rig.topic('out'))).toEqual(['kept']);
  });
}

testOnKafka('a producer that is fenced while it starts is replaced', async (rig) => {
  const { relay, log, member } = await relayedMember(rig);
  // The error follows the answer's header and its throttle time.
  const fenced = (answer) => void answer.writeInt16BE(PRODUCER_FENCED, 13);
  const transactionalId = `${rig.id}-contested`;
  for (const start of [
    () => member.fence(transactionalId),
    () => joined(log, { ...plainOptions(rig), transactionalId }),
  ]) {
    relay.changed = 0;
    relay.tamper = ({ name, frame }) =>
      name === 'InitProducerId' && frame.includes(transactionalId) && relay.changed < 2
        ? fenced
        : undefined;
    await start();
    expect(relay.changed).toBe(2);
  }
});

testOnKafka('the list of members outlives lost answers, or is late', async (rig) => {
  const { relay, listener, log, member } = await relayedMember(rig, { requestTimeoutMs: 8000 });
  const ids = [listener.membership.memberId];
  for (const fate of ['cut', 'withhold']) {
    relay.lost = [];
    relay.fate = (name) => name === 'DescribeGroups' && relay.lost.length === 0 && fate;
    expect(await Promise.all([member.listMembers(), member.listMembers()])).toEqual([ids, ids]);
    expect(relay.lost).toEqual(['DescribeGroups']);
  }
  relay.fate = (name) => ['DescribeGroups', 'FindCoordinator'].includes(name) && 'cut';
  await expect(member.listMembers()).rejects.toMatchObject({ code: 'TIMEOUT' });
  relay.fate = () => undefined;
  expect(await member.listMembers()).toEqual(ids);
  await log.close();
  await until(() => member.context.clients.size === 0);
});

testOnKafka('a member that logs without pause still closes', async (rig) => {
  const kafka = { debug: 'all', 'reconnect.backoff.ms': 1, 'reconnect.backoff.max.ms': 2 };
  const logger = loggerOf(() => undefined);
  const { relay, log, member } = await relayedMember(rig, { kafka, logger });
  await relay.close();
  await sleep(500);
  await log.close();
  await until(() => !member.context.clients.has(member.consumer.client));
});
