// Rebalances, commits and fencing between members on a real broker.
const { once } = require('node:events');
const { setTimeout: sleep } = require('node:timers/promises');
const { KafkaConsumer } = require('node-rdkafka');
const {
  batchOf,
  joined,
  kindsOf,
  recordingListener,
  until,
  valuesOf,
} = require('../unit/log/helpers');
const { brokers, uniqueName } = require('../support');
const { logOpener, newTopic } = require('./kafka-log');

const open = logOpener(brokers);
const REFUSED = { code: 'COMMIT_REFUSED' };
const at = (topic, partition, offset) => ({ topic, partition, offset, metadata: `at ${offset}` });

describe.each(['at-least-once', 'exactly-once'])('under %s', (guarantee) => {
  const optionsFor = (input) => ({
    electionTopic: input,
    transactionalId: guarantee === 'exactly-once' ? uniqueName() : undefined,
  });

  test('commits go on while others join and leave', async () => {
    const log = await open();
    const [input, output] = [await newTopic(log), await newTopic(log)];
    const listener = recordingListener();
    const member = await joined(log, optionsFor(input), listener);
    let churning = true;
    const churn = (async () => {
      for (let round = 0; round < 2; round++) await (await joined(log, optionsFor(input))).close();
    })().finally(() => (churning = false));
    const committed = [];
    const refusals = [];
    while (churning) {
      const value = String(committed.length);
      member.send(output, batchOf([value]));
      await member.commit([at(output, 0, committed.length + 1)]).then(
        () => committed.push(value),
        (error) => refusals.push(error.code) && member.abort(),
      );
    }
    await churn;
    // A transaction cannot be saved if its offsets reach the coordinator just after a new generation.
    expect(refusals).toEqual(guarantee === 'exactly-once' ? refusals.map(() => REFUSED.code) : []);
    expect(await log.committed([at(output, 0)])).toEqual([at(output, 0, committed.length)]);
    await until(async () => (await valuesOf(log, output)).length >= committed.length);
    expect(await valuesOf(log, output)).toEqual(committed);
    expect(kindsOf(listener)).not.toContain('lost');
  });

  test('a member that a twin has replaced fails, and commits nothing', async () => {
    const log = await open({ consumer: { 'group.instance.id': 'static-1' } });
    const input = await newTopic(log);
    const listener = recordingListener();
    const zombie = await joined(log, optionsFor(input), listener);
    const twin = await joined(log, optionsFor(input));
    await expect(zombie.commit([at(input, 0, 9)])).rejects.toMatchObject(REFUSED);
    await until(() => kindsOf(listener).includes('failed'));
    await zombie.close();
    expect(zombie.context.clients.has(zombie.consumer.client)).toBe(false);
    expect(await log.committed([at(input, 0)])).toEqual([undefined]);
    await twin.commit([at(input, 0, 1)]);
  });
});

test('committed() waits out the offsets of an open transaction', async () => {
  const log = await open();
  const input = await newTopic(log);
  const member = await joined(log, { electionTopic: input, transactionalId: uniqueName() });
  const { commit } = member.producer;
  let asked;
  member.producer.commit = async function (deadline) {
    asked = log.committed([at(input, 0)]);
    await sleep(700);
    return commit.call(this, deadline);
  };
  await member.commit([at(input, 0, 5)]);
  expect(await asked).toEqual([at(input, 0, 5)]);
});

test('a fenced producer is refused, and abort replaces it', async () => {
  const log = await open();
  const [input, output] = [await newTopic(log), await newTopic(log)];
  const options = { electionTopic: input, transactionalId: uniqueName() };
  const member = await joined(log, options);
  for (const sentAfterwards of [[], ['afterwards']]) {
    member.send(output, batchOf(['before']));
    await until(() => member.pendingBytes === 0);
    await member.fence(options.transactionalId);
    member.send(output, batchOf(sentAfterwards));
    await expect(member.commit([at(input, 0, 1)])).rejects.toMatchObject(REFUSED);
    await member.abort();
  }
  member.send(output, batchOf(['kept']));
  await member.commit([at(input, 0, 2)]);
  await until(async () => (await valuesOf(log, output)).length > 0);
  expect(await valuesOf(log, output)).toEqual(['kept']);
  expect(await log.committed([at(input, 0)])).toEqual([at(input, 0, 2)]);
});

test('several members fence one id at once, while its owner keeps restarting', async () => {
  const log = await open();
  const [electionTopic, output] = [await newTopic(log), await newTopic(log)];
  const transactionalId = uniqueName();
  const fencer = await joined(log, { electionTopic });
  const ownersLog = await open();
  const fences = () => [1, 2, 3].map(() => fencer.fence(transactionalId));
  for (let round = 1; round <= 4; round++) {
    const starting = joined(ownersLog, { electionTopic, transactionalId });
    const [owner] = await Promise.all([starting, ...fences()]);
    owner.send(output, batchOf(['fenced']));
    await owner.makeRoom().catch((error) => expect(error).toMatchObject(REFUSED));
    await Promise.all(fences());
    await expect(owner.commit([at(output, 0, 9)])).rejects.toMatchObject(REFUSED);
    await owner.abort();
    await owner.commit([at(output, 0, round)]);
    await owner.close();
  }
  expect(await ownersLog.committed([at(output, 0)])).toEqual([at(output, 0, 4)]);
  expect(await valuesOf(log, output)).toEqual([]);
});

test('a static member returns with a new id, in the same generation and role', async () => {
  const applicationId = uniqueName('app');
  const electionTopic = await newTopic(await open());
  async function start(name) {
    const log = await open({ applicationId, consumer: { 'group.instance.id': name } });
    const listener = recordingListener();
    return { log, listener, member: await joined(log, { electionTopic }, listener) };
  }
  const members = { a: await start('a'), b: await start('b') };
  const { generation } = members.b.listener.membership;
  await until(() => members.a.listener.membership.generation === generation);
  for (const [offset, name] of ['a', 'b'].entries()) {
    const { memberId, leads } = members[name].listener.membership;
    await members[name].log.close();
    const { listener, member } = (members[name] = await start(name));
    expect(listener.membership).toMatchObject({ generation, leads });
    expect(listener.membership.memberId).not.toBe(memberId);
    const ids = Object.values(members).map((each) => each.listener.membership.memberId);
    expect((await member.listMembers()).sort()).toEqual(ids.sort());
    await member.commit([at(electionTopic, 0, offset)]);
  }
});

describe('beside a consumer that is given partitions by cooperative-sticky', () => {
  let applicationId, log, electionTopic, consumer;

  async function subscribe() {
    const settings = {
      'bootstrap.servers': brokers().join(),
      'group.id': applicationId,
      'partition.assignment.strategy': 'cooperative-sticky',
    };
    consumer = new KafkaConsumer(settings, {});
    await once(consumer.connect({ topic: electionTopic }), 'ready');
    consumer.setDefaultConsumeTimeout(10);
    consumer.subscribe([electionTopic]);
  }

  /** Resolves with the consumer's next error, if it has one. */
  const poll = () => new Promise((resolve) => consumer.consume(1, resolve));

  beforeEach(async () => {
    applicationId = uniqueName('app');
    log = await open({ applicationId });
    electionTopic = await newTopic(log);
  });

  afterEach(() => new Promise((resolve) => consumer.disconnect(resolve)));

  test('a member fails with the remedy, and can join once the other has left', async () => {
    await subscribe();
    await until(() => poll().then(() => consumer.assignments().length > 0));
    const listener = recordingListener();
    const member = await log.join({ electionTopic }, listener);
    await until(() => listener.events.length > 0);
    expect(listener.events).toEqual([
      ['failed', 'KAFKA_ERROR', expect.stringMatching(/earlier version.*Stop them all first/)],
    ]);
    consumer.unsubscribe();
    await until(() => poll().then(async () => (await member.listMembers()).length === 0));
    await joined(log, { electionTopic });
  });

  test('a member that came first keeps the other out, and is not disturbed', async () => {
    const listener = recordingListener();
    const member = await joined(log, { electionTopic }, listener);
    await subscribe();
    expect((await until(poll)).message).toMatch(/Inconsistent group protocol/);
    expect(await member.listMembers()).toEqual([listener.membership.memberId]);
    expect(kindsOf(listener)).toEqual(['joined']);
  });
});

test('a missing topic, or a session timeout that the broker refuses, fails the member', async () => {
  const log = await open();
  const impatient = await open({ consumer: { 'session.timeout.ms': 50 } });
  const [missing, refused] = [recordingListener(), recordingListener()];
  await log.join({ electionTopic: uniqueName() }, missing);
  await impatient.join({ electionTopic: await newTopic(log) }, refused);
  await until(() => missing.events.length > 0 && refused.events.length > 0);
  expect([missing.events, refused.events]).toEqual([
    [['failed', 'MISSING_TOPIC', expect.any(String)]],
    [['failed', 'KAFKA_ERROR', expect.any(String)]],
  ]);
});

test('a commit that waits for a permit ends at its deadline, or when the member closes', async () => {
  const log = await open({ requestTimeoutMs: 5000 });
  const electionTopic = await newTopic(log);
  const listener = recordingListener();
  const member = await joined(log, { electionTopic }, listener);
  listener.member = undefined;
  await joined(log, { electionTopic });
  await until(() => listener.events.length > 1);
  await expect(member.commit([at(electionTopic, 0, 1)])).rejects.toMatchObject(REFUSED);
  const waiting = member.commit([at(electionTopic, 0, 1)]).catch((error) => error);
  await sleep(100);
  await member.close();
  expect(await waiting).toMatchObject({ code: 'CLOSED' });
  expect(await log.committed([at(electionTopic, 0)])).toEqual([undefined]);
});

test('after close, every call is refused', async () => {
  const log = await open();
  const topic = await newTopic(log);
  const calls = () => [
    log.describeTopics([topic]),
    log.offsetRanges([at(topic, 0)]),
    log.committed([at(topic, 0)]),
    log.openReader(),
    log.join({ electionTopic: topic, transactionalId: uniqueName() }, recordingListener()),
  ];
  const interrupted = Promise.allSettled(calls());
  await log.close();
  const late = await Promise.allSettled([...calls(), log.append(topic, batchOf(['a']))]);
  const outcomes = [...(await interrupted), ...late];
  expect(outcomes.map(({ reason }) => reason?.code)).toEqual(Array(11).fill('CLOSED'));
});
