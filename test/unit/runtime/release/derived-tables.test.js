// A store that follows another table gets only its changes, so the two must begin together.
const { KEYS, each, onBothLogs, pasted, refusalOf, send, text, topologyOf } = require('./support');

const same = (value) => value;
const countByValue = (table) =>
  table.groupBy((key, value) => [value, key], text).count({ store: 'sizes' });
const below = (rig, define) =>
  topologyOf(rig, (stream, builder) => define(stream.toTable({ store: 'rows' }), builder));
const other = (rig, builder) => builder.table(rig.topic('other'), { ...text, store: 'other' });

const FOLLOWERS = {
  mapValues: (rows) => rows.mapValues(same, { ...text, store: 'new' }),
  filter: (rows) => rows.filter(() => true, { store: 'new' }),
  groupBy: (rows) => rows.groupBy((key, value) => [value, key], text).count({ store: 'new' }),
  leftJoin: (rows, right) => rows.leftJoin(right(), same, { ...text, store: 'new' }),
  'foreign-key join': (rows, right) =>
    rows.join(right(), same, { foreignKey: same, subscriptionStore: { name: 'new' } }),
};

for (const [operator, follow] of Object.entries(FOLLOWERS)) {
  onBothLogs(`a new store of a ${operator} below a table with rows is refused`, async (rig) => {
    await send(rig);
    await rig.run(below(rig, same));
    const next = () => below(rig, (rows, builder) => follow(rows, () => other(rig, builder)));
    const message = await refusalOf(rig, next());
    expect(message).toContain('Store "new" is new, but follows a table that may already have rows');
    expect(pasted(message)).toEqual({ stateChanges: { afresh: ['new'] } });
    const { rows } = await rig.run(next(), { stores: ['rows'], ...pasted(message) });
    expect(rows.rows).toEqual(each('x'));
  });
}

onBothLogs('a new store below a table of a new topic starts, and gets every row', async (rig) => {
  await send(rig);
  await send(rig, { topic: 'other' });
  await rig.run(below(rig, same));
  const next = below(rig, (_rows, builder) => countByValue(other(rig, builder)));
  expect((await rig.run(next, { stores: ['sizes'] })).rows.sizes).toEqual({ x: KEYS.length });
});

onBothLogs('the totals of a table do not outlive its rows', async (rig) => {
  await send(rig);
  await rig.run(below(rig, countByValue));
  await send(rig);
  const message = await refusalOf(rig, below(rig, countByValue), {
    stateChanges: { afresh: ['rows'] },
  });
  expect(message).toContain('it aggregates the table in "rows", which starts empty');
  const stateChanges = { afresh: ['rows', ...pasted(message).stateChanges.afresh] };
  const { rows } = await rig.run(below(rig, countByValue), { stores: ['sizes'], stateChanges });
  expect(rows.sizes).toEqual({ x: KEYS.length });
});

onBothLogs('a new store between a table and its totals is refused', async (rig) => {
  await send(rig);
  await rig.run(below(rig, countByValue));
  const next = below(rig, (rows) => countByValue(rows.toStream().toTable({ store: 'copy' })));
  expect(await refusalOf(rig, next)).toContain('it aggregates the table in "copy"');
});

onBothLogs('the totals of a table that is filled again from its topic are kept', async (rig) => {
  const topology = () => topologyOf(rig, (_stream, builder) => countByValue(other(rig, builder)));
  await send(rig, { topic: 'other' });
  await rig.run(topology());
  await send(rig, { topic: 'other' });
  const options = { stores: ['sizes'], stateChanges: { afresh: ['other'] } };
  expect((await rig.run(topology(), options)).rows.sizes).toEqual({ x: KEYS.length });
});
