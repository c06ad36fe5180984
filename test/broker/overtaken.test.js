// When a subscribed topic changes, librdkafka joins anew, even if a revocation is still open.
const { native } = require('../../dist/log/kafka/native');
const { joined, recordingListener, until } = require('../log/helpers');
const { growTopic } = require('../runtime/outside-clients');
const { GUARANTEES, testOnKafka } = require('../runtime/rig');

/** Starts a handover to `second`, grows the topic in it, and then lets `beforeRelease` delay it. */
async function overtakeRevocation(rig, guarantee, beforeRelease) {
  await rig.createTopics({ in: { partitions: 2 } });
  const [topic, log] = [rig.topic('in'), await rig.log()];
  const optionsOf = (name) => ({
    anchors: [topic],
    ...(guarantee === 'exactly-once' && { transactionalId: `${rig.id}-${name}` }),
  });
  const [first, second, third] = [recordingListener(), recordingListener(), recordingListener()];
  const member = await joined(log, optionsOf('first'), first);
  const { revoked } = first;
  first.revoked = async (anchors, lost) => {
    first.revoked = revoked;
    await growTopic(rig, topic, 3);
    await native().listTopics(member.membership.client.handle, 60_000);
    await beforeRelease({ member, second, anchor: anchors[0] });
    return first.revoked(anchors, lost);
  };
  await joined(log, optionsOf('second'), second);
  await until(() => first.events.some(([name]) => name === 'revoked'));

  // A member that was left stuck would hold this rebalance back, or never commit again.
  await joined(log, optionsOf('third'), third);
  await until(() => [first, second, third].every(({ owned }) => owned.size === 1));
  const owned = [first, second, third].flatMap((listener) => [...listener.owned]);
  expect(new Set(owned).size).toBe(3);
  const partition = Number(owned[0].at(-1));
  await member.commit([{ topic, partition, offset: 7, metadata: '' }]);
  expect(await rig.committed('in', partition)).toBe(7);
  expect(first.events.filter(([name]) => name === 'failed')).toEqual([]);
}

for (const guarantee of GUARANTEES) {
  testOnKafka(`${guarantee}: a partition that has a new owner is not committed`, async (rig) => {
    let outcome;
    await overtakeRevocation(rig, guarantee, async ({ member, second, anchor }) => {
      await until(() => second.owned.size > 0);
      const committed = member.commit([{ ...anchor, offset: 5, metadata: '' }]);
      const code = await committed.catch((error) => error.code);
      await member.abort();
      outcome = [code, await rig.committed('in', anchor.partition)];
    });
    expect(outcome).toEqual(['COMMIT_REFUSED', 0]);
  });
}

testOnKafka('a revocation that ends before the new rebalance leaves no member stuck', (rig) =>
  overtakeRevocation(rig, 'at-least-once', () => undefined),
);
