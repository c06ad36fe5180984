// Rebalances, commits and fencing between members on a real broker.
const { setTimeout: sleep } = require('node:timers/promises');
const { batchOf, joined, recordingListener, until, valuesOf } = require('../unit/log/helpers');
const { brokers, uniqueName } = require('../support');
const { logOpener, newTopic } = require('./kafka-log');

const open = logOpener(brokers);
const REFUSED = { code: 'COMMIT_REFUSED' };
const at = (topic, partition, offset) => ({ topic, partition, offset, metadata: `at ${offset}` });
const kinds = (listener) => listener.events.map(([kind]) => kind);

/** A listener whose `revoked` first waits for `hook`. */
function listenerWith(hook) {
  const listener = recordingListener();
  const { revoked } = listener;
  listener.revoked = async (anchors, lost) => {
    await hook(anchors, lost);
    await revoked.call(listener, anchors, lost);
  };
  return listener;
}

describe.each(['at-least-once', 'exactly-once'])('under %s', (guarantee) => {
  const optionsFor = (anchor) => ({
    electionTopic: anchor,
    transactionalId: guarantee === 'exactly-once' ? uniqueName() : undefined,
  });

  test('a member commits what is revoked, siblings too, before another gets it', async () => {
    const log = await open();
    const [anchor, sibling] = [await newTopic(log, 4), await newTopic(log, 4)];
    const offsetsOf = (anchors) =>
      anchors.flatMap(({ partition }) => [at(anchor, partition, 3), at(sibling, partition, 7)]);
    const second = recordingListener();
    let moved, ownedMeanwhile;
    const first = listenerWith(async (anchors) => {
      member.send(sibling, batchOf(['last']));
      await member.commit((moved = offsetsOf(anchors)));
      ownedMeanwhile = second.owned.size;
    });
    const member = await joined(log, optionsFor(anchor), first);
    const newcomer = await joined(log, optionsFor(anchor), second);
    expect([first.owned.size, second.owned.size, ownedMeanwhile]).toEqual([2, 2, 0]);
    expect(new Set([...first.owned, ...second.owned]).size).toBe(4);
    expect(await log.committed(moved)).toEqual(moved);
    await newcomer.close();
    await until(() => first.owned.size === 4);
    expect(kinds(first).filter((kind) => kind !== 'assigned')).toEqual(['revoked']);
  });

  test('commits go on while others join and leave, and a revocation can wait for one', async () => {
    const log = await open();
    const [anchor, output] = [await newTopic(log, 2), await newTopic(log)];
    let commit;
    const listener = listenerWith(() => commit.catch(() => undefined));
    const member = await joined(log, optionsFor(anchor), listener);
    let churning = true;
    const churn = (async () => {
      for (let round = 0; round < 2; round++) await (await joined(log, optionsFor(anchor))).close();
    })().finally(() => (churning = false));
    const committed = [];
    const refusals = [];
    while (churning) {
      const value = String(committed.length);
      member.send(output, batchOf([value]));
      commit = member.commit([at(output, 0, committed.length + 1)]);
      await commit.then(
        () => committed.push(value),
        (error) => refusals.push(error.code) && member.abort(),
      );
    }
    await churn;
    // A transaction that meets a new generation cannot be saved.
    expect(refusals).toEqual(guarantee === 'exactly-once' ? refusals.map(() => REFUSED.code) : []);
    expect(await log.committed([at(output, 0)])).toEqual([at(output, 0, committed.length)]);
    await until(async () => (await valuesOf(log, output)).length >= committed.length);
    expect(await valuesOf(log, output)).toEqual(committed);
    expect(kinds(listener)).not.toContain('lost');
  });

  test('a member that a twin has replaced fails, and commits nothing', async () => {
    const log = await open({ consumer: { 'group.instance.id': 'static-1' } });
    const anchor = await newTopic(log);
    const listener = recordingListener();
    const zombie = await joined(log, optionsFor(anchor), listener);
    const twin = await joined(log, optionsFor(anchor));
    await expect(zombie.commit([at(anchor, 0, 9)])).rejects.toMatchObject(REFUSED);
    await until(() => kinds(listener).includes('failed'));
    await zombie.close();
    expect(await log.committed([at(anchor, 0)])).toEqual([undefined]);
    await twin.commit([at(anchor, 0, 1)]);
  });
});

test('committed() waits out the offsets of an open transaction', async () => {
  const log = await open();
  const anchor = await newTopic(log);
  const member = await joined(log, { electionTopic: anchor, transactionalId: uniqueName() });
  const { commit } = member.producer;
  let asked;
  member.producer.commit = async function (deadline) {
    asked = log.committed([at(anchor, 0)]);
    await sleep(700);
    return commit.call(this, deadline);
  };
  await member.commit([at(anchor, 0, 5)]);
  expect(await asked).toEqual([at(anchor, 0, 5)]);
});

test('a fenced producer is refused, and abort replaces it', async () => {
  const log = await open();
  const [anchor, output] = [await newTopic(log), await newTopic(log)];
  const options = { electionTopic: anchor, transactionalId: uniqueName() };
  const member = await joined(log, options);
  for (const sentAfterwards of [[], ['afterwards']]) {
    member.send(output, batchOf(['before']));
    await until(() => member.pendingBytes === 0);
    await (await (await open()).join(options, recordingListener())).close();
    member.send(output, batchOf(sentAfterwards));
    await expect(member.commit([at(anchor, 0, 1)])).rejects.toMatchObject(REFUSED);
    await member.abort();
  }
  member.send(output, batchOf(['kept']));
  await member.commit([at(anchor, 0, 2)]);
  await until(async () => (await valuesOf(log, output)).length > 0);
  expect(await valuesOf(log, output)).toEqual(['kept']);
  expect(await log.committed([at(anchor, 0)])).toEqual([at(anchor, 0, 2)]);
});

test('a missing anchor, or a session timeout that the broker refuses, fails the member', async () => {
  const log = await open();
  const impatient = await open({ consumer: { 'session.timeout.ms': 50 } });
  const [missing, refused] = [recordingListener(), recordingListener()];
  await log.join({ electionTopic: uniqueName() }, missing);
  await impatient.join({ electionTopic: await newTopic(log) }, refused);
  await until(() => missing.events.length > 0 && refused.events.length > 0);
  expect([missing.events, refused.events]).toEqual([
    [['failed', 'MISSING_TOPIC']],
    [['failed', 'KAFKA_ERROR']],
  ]);
});

test('closing does not wait for a revocation that never ends', async () => {
  const log = await open();
  const anchors = [await newTopic(log, 2)];
  let revoking = false;
  const stuck = listenerWith(() => new Promise(() => (revoking = true)));
  const member = await joined(log, { anchors }, stuck);
  const next = recordingListener();
  await log.join({ anchors }, next);
  await until(() => revoking);
  await member.close();
  await until(() => next.owned.size === 2);
  await expect(member.commit([])).rejects.toMatchObject({ code: 'CLOSED' });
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
