'use strict';
const fs = require('node:fs');
const path = require('node:path');
const { runBench, temporaryDirectory } = require('../../support');

/** Resolves with one engine's rows: that of the join, and those of the two kills. */
async function rowsOf(engine) {
  const file = path.join(temporaryDirectory(), 'figures.json');
  const args = ['--runs', '1', '--scale', '0.002', '--only', engine, '--json', file, 'failover'];
  expect(await runBench(args)).toMatchObject({
    status: 0,
    stdout: expect.stringContaining('| Killed beside standbys'),
  });
  const [joins, kills] = JSON.parse(fs.readFileSync(file, 'utf8'));
  expect([joins.rows.length, kills.rows.length]).toEqual([1, 2]);
  expect(joins.rows[0]['Longest pause of a moved task, ms']).toBeGreaterThan(0);
  for (const row of kills.rows) expect(row['Session timeout to output, ms']).toBeGreaterThan(0);
  return [...joins.rows, ...kills.rows];
}

// Both mostly wait for session timeouts.
test.concurrent(
  'the failover benchmark times Streambed in each case',
  async () => {
    expect(await rowsOf('streambed')).toMatchObject([
      { Engine: 'streambed', 'Tasks moved': 2 },
      { 'Tasks to their standbys': '2 of 2' },
      { Case: 'Restarted on its own files' },
    ]);
  },
  600_000,
);

// Java's other variant differs in one setting, and would take another minute.
test.concurrent(
  'it times Java in each case',
  async () => {
    const Engine = 'java, transactional stores';
    expect(await rowsOf(Engine)).toMatchObject([{ Engine }, { Engine }, { Engine }]);
  },
  600_000,
);
