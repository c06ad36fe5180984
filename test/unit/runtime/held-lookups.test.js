// A versioned table keeps its history for the records that a join's grace is still holding.
'use strict';
const { text, topologyOf } = require('../dsl/support');
const { cluster, readAll } = require('./instances');

const T0 = 1_680_000_000_000;

test('a leap of time in the one input of both sides expires no row that a held record needs', async () => {
  const topology = topologyOf((stream) => {
    const side = (prefix) => stream.filter((_key, value) => value.startsWith(prefix));
    const lookups = side('lookup');
    const table = side('row').toTable({ store: { name: 'rows', historyRetentionMs: 1000 } });
    lookups
      .leftJoin(table, (_lookup, row) => `${row}`, { value: text.value, graceMs: 1000 })
      .to('out');
  });
  const topics = { in: { partitions: 1 }, out: { partitions: 1 } };
  const app = await cluster().start(topology, { topics });
  // The third row puts the store's time ahead, as a changelog does when input is repeated.
  const records = [
    ['row 1', T0],
    ['lookup', T0 + 1],
    ['row 2', T0 + 2],
    ['row 3', T0 * 1000],
    ['lookup', T0 + 3_600_000],
  ];
  for (const [value, timestamp] of records)
    await app.input('in', text).send('k', value, { timestamp });
  await app.drain();
  expect((await readAll(app, 'out')).map(({ value }) => value)).toEqual(['row 1']);
});
