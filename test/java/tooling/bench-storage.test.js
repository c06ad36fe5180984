'use strict';
const fs = require('node:fs');
const path = require('node:path');
const { run, temporaryDirectory } = require('../../support');

const figures = { recordsPerSecond: expect.any(Number), peakRssBytes: expect.any(Number) };

/** A suite fails unless what it reads back is what it wrote. */
async function figuresOf(suite) {
  const file = path.join(temporaryDirectory(), 'figures.json');
  const args = ['--runs', '1', '--scale', '0.002', '--json', file, suite];
  expect(await run(process.execPath, ['scripts/bench.js', ...args])).toMatchObject({ status: 0 });
  return JSON.parse(fs.readFileSync(file, 'utf8'));
}

test('the rocksdb suite runs every operation on every contender', async () => {
  const contenders = ['streambed', 'c++', 'rocksdb', 'rocksdb-native', 'classic-level', 'lmdb'];
  expect(await figuresOf('rocksdb')).toMatchObject(
    ['batch-write', 'scan', 'get', 'multi-get', 'read-modify-write', 'put'].map((operation) => ({
      workload: expect.stringMatching(`^${operation}, `),
      ...Object.fromEntries(contenders.map((name) => [name, figures])),
    })),
  );
}, 600_000);

test('the memory suite fills its stores and reports on memory, files and commits', async () => {
  const [{ notes, ...result }] = await figuresOf('memory');
  expect(result).toMatchObject({ workload: '10 MiB of state in 64 stores', streambed: figures });
  expect(notes.join('\n')).toMatch(
    /^Memory stays in bounds: \w+ \(\d+ MiB[^]*Open files stay in bounds: yes[^]*never freeze/,
  );
}, 600_000);
