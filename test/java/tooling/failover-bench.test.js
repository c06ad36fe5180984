'use strict';
const fs = require('node:fs');
const path = require('node:path');
const { run, temporaryDirectory } = require('../../support');

test('the failover benchmark still runs, and times each engine in each case', async () => {
  const file = path.join(temporaryDirectory(), 'figures.json');
  const args = ['--runs', '1', '--scale', '0.002', '--json', file, 'failover'];
  expect(await run(process.execPath, ['scripts/bench.js', ...args])).toMatchObject({
    status: 0,
    stdout: expect.stringMatching(/\| Promoted standby +\| streambed/),
  });
  const [{ rows }] = JSON.parse(fs.readFileSync(file, 'utf8'));
  expect(rows).toHaveLength(6);
  for (const row of rows) expect(row['Assignment to processing, ms']).toBeGreaterThan(0);
}, 900_000);
