// Files that a changelog cannot replace are never deleted, and those that are good are not rebuilt.
const fs = require('node:fs');
const { StreamsBuilder } = require('streambed');
const { eventually, temporaryDirectory } = require('../../support');
const { testInMemory } = require('../../support/rig');
const { counting, text } = require('./topologies');

/** Runs an app on the rig's directory while another instance has the task, until it has cleaned up. */
async function cleanUpBeside(rig, topology) {
  const owner = await rig.start(topology, { stateDir: temporaryDirectory() });
  await owner.drain();
  // The instance that last ran the task would get it back.
  fs.rmSync(rig.path('streambed.json'));
  const app = await rig.start(topology, { stateCleanupDelayMs: 20 });
  await eventually(() => !fs.existsSync(rig.path('0_0')));
  await app.close();
  await owner.close();
  return app.warnings;
}

async function countOnce(rig, store) {
  await rig.createTopics({ in: {}, out: {} });
  await rig.append('in', [{ key: 'a', value: '' }]);
  await rig.run(counting(rig.id, { store }));
}

/** Only an app that is adopted can have such files under a store with a changelog. */
async function countUnloggedWithoutManifest(rig) {
  await countOnce(rig, { logging: false });
  rig.cluster.deleteTopic(rig.topic('streambed-control'));
}

testInMemory('cleanup sets aside a store that was written with logging off', async (rig) => {
  await countUnloggedWithoutManifest(rig);
  const warnings = await cleanUpBeside(rig, counting(rig.id));
  expect(warnings).toEqual([expect.stringMatching(/logging off.*set-aside/)]);
  const [name] = fs.readdirSync(rig.path('set-aside'));
  fs.mkdirSync(rig.path('0_0'));
  fs.renameSync(rig.path('set-aside', name), rig.path('0_0', 'counts'));
  rig.cluster.deleteTopic(rig.topic('streambed-control'));
  const unlogged = counting(rig.id, { store: { logging: false } });
  expect((await rig.run(unlogged, { stores: ['counts'] })).rows.counts).toEqual({ a: 1 });
});

testInMemory('cleanup sets aside a store that had another changelog', async (rig) => {
  const table = (reuseSourceTopic) => {
    const builder = new StreamsBuilder();
    builder.table(rig.topic('in'), { ...text, store: 'rows', reuseSourceTopic });
    return builder.build();
  };
  await rig.createTopics({ in: { config: { 'cleanup.policy': 'compact' } } });
  await rig.append('in', [{ key: 'a', value: '1' }]);
  await rig.run(table(true));
  const warnings = await cleanUpBeside(rig, table(false));
  expect(warnings).toEqual([expect.stringMatching(/another changelog.*set-aside/)]);
});

testInMemory('cleanup sets aside files that are too damaged to tell', async (rig) => {
  await countUnloggedWithoutManifest(rig);
  fs.truncateSync(rig.path('0_0', 'counts', 'CURRENT'));
  const warnings = await cleanUpBeside(rig, counting(rig.id));
  expect(warnings).toEqual([expect.stringMatching(/damaged.*set-aside/)]);
});

testInMemory('cleanup deletes a store that its changelog can rebuild', async (rig) => {
  await countOnce(rig);
  expect(await cleanUpBeside(rig, counting(rig.id))).toEqual([]);
  expect(fs.existsSync(rig.path('set-aside'))).toBe(false);
});

testInMemory('a negative delete.retention.ms keeps tombstones for ever', async (rig) => {
  const config = { 'cleanup.policy': 'compact', 'delete.retention.ms': '-1' };
  await rig.createTopics({ 'counts-changelog': { config } });
  await countOnce(rig);
  await rig.append(
    'in',
    [...'abc'].map((key) => ({ key, value: '' })),
  );
  await rig.run(counting(rig.id), { stateDir: temporaryDirectory() });
  const { rows, restores, warnings } = await rig.run(counting(rig.id), { stores: ['counts'] });
  expect([rows.counts, warnings]).toEqual([{ a: 2, b: 1, c: 1 }, []]);
  expect(restores[0].startOffset).toBeGreaterThan(0);
});
