// A transaction's offsets and a rebalance each wait for the other, but only for a moment. The times
// are lower bounds, which a busy machine cannot break.
const { deferred } = require('../../dist/support/waiting');
const { joined, recordingListener, until } = require('../unit/log/helpers');
const { testOnKafka } = require('../support/rig');
const { Relay } = require('./relay');

const REBALANCE_IN_PROGRESS = 27;

async function memberBehindRelay(rig) {
  await rig.createTopics({ in: {} });
  const [topic, relay, listener] = [rig.topic('in'), await Relay.start(rig), recordingListener()];
  const options = { electionTopic: topic, transactionalId: rig.id };
  const member = await joined(await relay.connect(rig), options, listener);
  const commit = () =>
    member.commit([{ topic, partition: 0, offset: 1, metadata: '' }]).catch((error) => error);

  /** Makes a heartbeat announce a rebalance. Gives the times from then to each kind of request. */
  function rebalance() {
    const delaysMs = {};
    let beganAtMs;
    const announce = (answer) => {
      beganAtMs = performance.now();
      // The length, the request's number and the throttle time come before the error.
      answer.writeInt16BE(REBALANCE_IN_PROGRESS, 12);
    };
    relay.tamper = ({ name }) => {
      if (beganAtMs !== undefined) delaysMs[name] ??= performance.now() - beganAtMs;
      return name === 'Heartbeat' && relay.changed === 0 ? announce : undefined;
    };
    return delaysMs;
  }

  /** Resolves once the broker has answered such a request, which the member then never hears. */
  function withhold(request) {
    const answered = deferred();
    relay.fate = (name) => name === request && (answered.resolve(), 'withhold');
    return answered.promise;
  }
  return { member, listener, relay, commit, rebalance, withhold };
}

testOnKafka(
  'a rebalance waits for offsets that are on their way, but not for ever',
  async (rig) => {
    const { member, listener, relay, commit, rebalance, withhold } = await memberBehindRelay(rig);
    const { generation } = listener.membership;
    const withheld = withhold('TxnOffsetCommit');
    const committing = commit();
    await withheld;
    const delaysMs = rebalance();
    await until(() => listener.membership.generation > generation);

    const closed = member.close();
    relay.fate = () => undefined;
    relay.cutAll();
    await closed;
    // The producer can end only while it has a broker.
    await until(() => !member.context.clients.has(member.producer.client));
    expect(delaysMs.JoinGroup).toBeGreaterThanOrEqual(350);
    expect(await committing).toMatchObject({ code: 'CLOSED' });
  },
);

testOnKafka('offsets wait for a rebalance that is under way, but not for ever', async (rig) => {
  const { relay, commit, rebalance, withhold } = await memberBehindRelay(rig);
  const withheld = withhold('JoinGroup');
  const delaysMs = rebalance();
  await withheld;
  // The coordinator is in the next generation already.
  expect(await commit()).toMatchObject({ code: 'COMMIT_REFUSED' });
  expect(delaysMs.AddOffsetsToTxn).toBeGreaterThanOrEqual(700);
  relay.fate = () => undefined;
  relay.cutAll();
});
