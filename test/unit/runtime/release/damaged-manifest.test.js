// A record that stands where the next manifest would, but is none.
const { controlBatch } = require('../../../../dist/runtime/topics/control-topic');
const { eventually } = require('../../../support');
const { each, inMemory, manifestsOf, refusalOf, send, topologyOf } = require('./support');

const KEY = 'manifest/2/stray';
const counting = (rig) =>
  topologyOf(rig, (stream) => stream.repartition().groupByKey().count({ store: 'counts' }));
const controlOf = (rig) => `${rig.id}-streambed-control`;

async function write(rig, value) {
  const topic = controlOf(rig);
  await (await rig.log()).append(topic, controlBatch(topic, [[KEY, value]], Date.now()));
}

for (const [flaw, damage] of Object.entries({
  'manifest.release must be': () => ({}),
  'manifest.stores[0] must be an object': (first) => ({ ...first, stores: [null] }),
  'manifest.stores[0].inputs must be an array': (first) => ({
    ...first,
    stores: [{ ...first.stores[0], inputs: 'in' }],
  }),
  'manifest.repartitionTopics lacks': (first) => ({ ...first, repartitionTopics: [] }),
})) {
  inMemory(`a start is refused until the record has a tombstone: ${flaw}`, async (rig) => {
    await send(rig);
    await rig.run(counting(rig));
    const [first] = await manifestsOf(rig);
    const [{ end }] = await (
      await rig.log()
    ).offsetRanges([{ topic: controlOf(rig), partition: 0 }]);
    await write(rig, { ...damage(first), version: 2 });
    const message = await refusalOf(rig, counting(rig));
    expect(message).toContain(`offset ${end} of "${controlOf(rig)}" is not a manifest: ${flaw}`);
    expect(message).toContain(KEY);
    await write(rig, null);
    expect((await rig.run(counting(rig), { stores: ['counts'] })).rows.counts).toEqual(each(1));
  });
}

inMemory('a running app stops with the same error', async (rig) => {
  const app = await rig.start(counting(rig));
  await write(rig, { version: 2 });
  await eventually(() => app.errors.length > 0);
  expect(app.errors).toMatchObject([
    { code: 'INCOMPATIBLE_STATE', message: expect.stringContaining('is not a manifest') },
  ]);
});
