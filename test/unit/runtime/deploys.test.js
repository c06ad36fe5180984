const { setTimeout: sleep } = require('node:timers/promises');
const { eventually } = require('../../support');
const { testInMemory } = require('../../support/rig');
const {
  countsAndCopies,
  digits,
  elsewhere,
  sharing,
  someRecords,
  testDeploys,
  totalOf,
} = require('./deploys');

testDeploys(testInMemory);

testInMemory('the claims of a crashed instance do not outlive a deleted group', async (rig) => {
  await rig.createTopics({ in: { partitions: 4 } });
  const group = rig.cluster.group(rig.id);
  group.generation = 3;
  const crashed = await rig.start(digits(rig));
  [...group.members.keys()][0].log.crash();
  await crashed.close().catch(() => undefined);
  await eventually(() => group.members.size === 0);

  group.generation = 0;
  const app = await rig.start(digits(rig), elsewhere());
  for (let count = 0; count < 5; count++) group.rebalance();
  await rig.append('in', someRecords(20));
  expect(await totalOf(app)).toBe(20);
});

testInMemory(
  'a superseded instance takes the app back after a close, and not after a lost session',
  async (rig) => {
    await rig.createTopics({ in: { partitions: 4 }, other: {}, out: {} });
    const old = await rig.start(countsAndCopies(rig, false));
    const next = await rig.start(countsAndCopies(rig, true), elsewhere());
    await sharing([old, next], 0, 5);
    const manifests = () =>
      rig.cluster
        .records(rig.topic('streambed-control'))
        .filter(({ key }) => String(key).startsWith('manifest/'));

    const group = rig.cluster.group(rig.id);
    const member = [...group.members.keys()][1];
    member.log.intercept = ({ name }, proceed) =>
      name === 'lost' ? sleep(300).then(proceed) : proceed();
    member.expire();
    await eventually(() => group.members.size === 2);
    await sharing([old, next], 0, 5);
    expect(manifests()).toHaveLength(2);

    await next.close();
    await sharing([old], 4);
    expect(manifests()).toHaveLength(3);
  },
);

testInMemory('a control topic that was made with retention keeps its manifests', async (rig) => {
  await rig.createTopics({ in: {}, 'streambed-control': {} });
  await rig.run(digits(rig));
  const { config } = rig.cluster.topics.get(rig.topic('streambed-control'));
  expect(config['cleanup.policy']).toBe('compact');
});
