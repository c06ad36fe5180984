// The command on a table that has moved from its source topic to a changelog of its own.
'use strict';
const path = require('node:path');
const { cli, differencesOf, rulingsOf, runApp, stamped, tamper, text } = require('./helpers');

const streaming = (options) => (builder) =>
  builder
    .table('words', { ...text, ...options, store: 'rows' })
    .toStream()
    .to('out');

async function movedTable() {
  const before = streaming({ reuseSourceTopic: true });
  const stateDir = await runApp(before, [
    ['a', '1'],
    ['b', '2'],
    ['c', '3'],
  ]);
  return runApp(streaming(), [['b', null]], { stateDir });
}

test('ls, get and verify know its changelog, with no serdes given', async () => {
  const stateDir = await movedTable();
  expect((await cli(stateDir, 'ls --json')).json).toMatchObject([
    { restoredFrom: 'changelog', topic: 'shop-rows-changelog' },
  ]);
  expect((await cli(stateDir, 'get rows a --json')).json).toMatchObject([{ value: '1' }]);
  expect((await cli(stateDir, 'verify')).status).toBe(0);
  await tamper(path.join(stateDir, 'shop', '0_0', 'rows'), (db) => db.put('a', stamped('9', 1)));
  const damaged = await cli(stateDir, 'verify --json');
  expect([damaged.status, differencesOf(damaged)]).toEqual([5, ['a value']]);
});

test('reset deletes its changelog and keeps its topic, which is then read anew', async () => {
  const stateDir = await movedTable();
  const plan = await cli(stateDir, 'reset shop --dry-run --json');
  expect(rulingsOf(plan)).toEqual({
    'shop-rows-changelog': 'delete',
    'shop-streambed-control': 'delete',
  });
  expect((await cli(stateDir, 'reset shop --yes')).status).toBe(0);
  await runApp(streaming(), [], { stateDir });
  const { json } = await cli(stateDir, 'dump rows --json');
  expect(json.map(({ key, value }) => key + value)).toEqual(['a1', 'c3']);
});
