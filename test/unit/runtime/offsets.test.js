// A group whose offsets no longer fit its input or its state.
const { rowsOf, testInMemory } = require('../../support/rig');
const { counting, regrouping } = require('./topologies');
const { temporaryDirectory } = require('../../support');

const EARLIEST = { consumer: { 'auto.offset.reset': 'earliest' } };
const feed = (rig, length) =>
  rig.append(
    'in',
    Array.from({ length }, (_, index) => ({ key: 'a', value: 'a', partition: index % 2 })),
  );

for (const topologyOf of [counting, regrouping]) {
  testInMemory(`expired offsets stop an app that is ${topologyOf.name}`, async (rig) => {
    await rig.createTopics({ in: { partitions: 2 }, out: {} });
    await feed(rig, 10);
    const topology = topologyOf(rig.id);
    await rig.run(topology);
    (await rig.log()).group.offsets.clear();
    for (const stateDir of [rig.stateDir, temporaryDirectory()]) {
      expect(await rig.failureOf(topology, { stateDir })).toMatchObject({
        code: 'OFFSET_OUT_OF_RANGE',
        message: expect.stringMatching(/"counts" has rows.*no offset.*Reset the app/),
      });
    }
  });
}

testInMemory('stores keep their rows for a new input, if the app is told so', async (rig) => {
  await rig.createTopics({ in: { partitions: 2 }, out: {} });
  await feed(rig, 1);
  await rig.run(counting(rig.id));
  rig.cluster.deleteTopic(rig.topic('in'));
  await rig.createTopics({ in: { partitions: 2 } });
  await feed(rig, 1);
  await rig.run(counting(rig.id), EARLIEST);
  const app = await rig.start(counting(rig.id));
  expect(rowsOf(app, 'counts')).toEqual({ a: 2 });
});

testInMemory('unread input that was deleted stops the app, and is not skipped', async (rig) => {
  await rig.createTopics({ in: { partitions: 2 }, out: {} });
  await feed(rig, 4);
  await rig.run(counting(rig.id));
  await feed(rig, 4);
  await rig.deleteRecordsBefore('in', 3);
  expect(await rig.failureOf(counting(rig.id))).toMatchObject({
    code: 'OFFSET_OUT_OF_RANGE',
    message: expect.stringContaining('deleted before the app had read them'),
  });
  expect(await rig.committed('in')).toBe(2);
});
