'use strict';
const fs = require('node:fs');
const path = require('node:path');
const { run, temporaryDirectory } = require('../../support');

test('the failover benchmark still runs, and times each engine in each case', async () => {
  const file = path.join(temporaryDirectory(), 'figures.json');
  const args = ['--runs', '1', '--scale', '0.002', '--json', file, 'failover'];
  expect(await run(process.execPath, ['scripts/bench.js', ...args])).toMatchObject({
    status: 0,
    stdout: expect.stringMatching(/\| Killed beside standbys +\| streambed/),
  });
  const [joins, kills] = JSON.parse(fs.readFileSync(file, 'utf8'));
  expect(joins.rows).toHaveLength(3);
  for (const row of joins.rows) expect(row['Longest pause of a moved task, ms']).toBeGreaterThan(0);
  expect(kills.rows).toHaveLength(6);
  for (const row of kills.rows) expect(row['Session timeout to output, ms']).toBeGreaterThan(0);
  expect(joins.rows[0]).toMatchObject({ Engine: 'streambed', 'Tasks moved': 2 });
  expect(kills.rows[0]).toMatchObject({ Engine: 'streambed', 'Tasks to their standbys': '2 of 2' });
}, 900_000);
