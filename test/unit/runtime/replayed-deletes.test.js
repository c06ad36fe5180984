const { StreamsBuilder } = require('streambed');
const { testInMemory } = require('../../support/rig');
const { text } = require('./topologies');

function copying(rig) {
  const builder = new StreamsBuilder();
  builder
    .table(rig.topic('in'), { ...text, store: 'rows' })
    .mapValues((value) => value, { ...text, store: 'copies' })
    .toStream()
    .to(rig.topic('out'));
  return builder.build();
}

const guarantee = 'at-least-once';
const TOPICS = { in: { config: { 'cleanup.policy': 'compact' } }, out: {} };
const outputOf = async (rig) => (await rig.read('out')).map(({ value }) => value && String(value));

testInMemory('a row that was sent on before a crash is deleted after it', async (rig) => {
  await rig.createTopics(TOPICS);
  await rig.append('in', [{ key: 'a', value: 'row' }]);
  const commit = (proceed, [{ offset }]) =>
    offset === 0 ? proceed() : Promise.reject(new Error('crash'));
  await rig.failureOf(copying(rig), { guarantee, hooks: { commit } });
  expect(await outputOf(rig)).toEqual(['row']);

  await rig.append('in', [{ key: 'a', value: null }]);
  const { rows } = await rig.run(copying(rig), {
    guarantee,
    stores: ['copies'],
    commitIntervalMs: 60_000,
  });
  expect(rows.copies).toEqual({});
  expect(await outputOf(rig)).toEqual(['row', null]);
});

testInMemory('past the input that may repeat, deleting no row sends nothing on', async (rig) => {
  await rig.createTopics(TOPICS);
  await rig.append('in', [{ key: 'a', value: 'row' }]);
  const app = await rig.start(copying(rig), { guarantee });
  await app.drain();
  await rig.append('in', [{ key: 'b', value: null }]);
  await app.drain();
  expect(await outputOf(rig)).toEqual(['row']);
});
