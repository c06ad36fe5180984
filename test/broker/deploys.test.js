const { eventually } = require('../support');
const { testOnKafka } = require('../support/rig');
const { elsewhere, tasksOf, testDeploys } = require('../unit/runtime/deploys');
const { counting } = require('../unit/runtime/topologies');

testDeploys(testOnKafka);

testOnKafka("the standby takes a killed owner's task, and aborts its transaction", async (rig) => {
  await rig.createTopics({ in: {}, out: {} });
  // Without the fence, the restore would wait for longer than the test may run.
  const shared = { standbyReplicas: 1, transactionTimeoutMs: 900_000, requestTimeoutMs: 900_000 };
  const consumer = { 'session.timeout.ms': 3000 };
  const options = elsewhere({ ...shared, consumer });
  const owner = await rig.spawn({ topology: 'counting', options, holdCommits: true });
  await owner.until('drained');
  const others = [];
  for (let count = 0; count < 3; count++)
    others.push(await rig.start(counting(rig.id), elsewhere(shared)));
  const standby = await eventually(() => {
    const copies = others.filter((app) => app.metrics().stores.length > 0);
    return copies.length === 1 && copies[0];
  });
  await rig.append('in', Array(5).fill({ key: 'a', value: '' }));
  await owner.until('held');
  await eventually(async () => (await rig.range('counts-changelog')).end > 0);
  await owner.kill();

  await eventually(() => tasksOf(standby).length === 1);
  await standby.drain();
  expect(standby.store('counts').get('a')).toBe(5);
  expect(others.filter(({ restores }) => restores.length > 0)).toEqual([standby]);
});
