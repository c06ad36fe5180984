'use strict';
const fs = require('node:fs');
const path = require('node:path');
const { run, temporaryDirectory } = require('../support');

const bench = (...args) => run(process.execPath, ['scripts/bench.js', ...args]);

test('the benchmarks still run, agree with Java and report every figure', async () => {
  const file = path.join(temporaryDirectory(), 'figures.json');
  const result = await bench('--quick', '--scale', '0.0005', '--json', file, 'count');
  expect(result).toMatchObject({ status: 0, stdout: expect.stringMatching(/\| java, \d thread/) });

  const figures = {
    recordsPerSecond: expect.any(Number),
    cpuSecondsPerMillion: expect.any(Number),
    peakRssBytes: expect.any(Number),
  };
  expect(JSON.parse(fs.readFileSync(file, 'utf8'))).toMatchObject([
    { workload: 'Count, 5 keys', streambed: figures, java: figures },
  ]);
}, 600_000);

test('an unknown suite is answered with the names of the suites', async () => {
  expect(await bench('keyed')).toMatchObject({
    status: 1,
    stderr: expect.stringMatching(/no suite named "keyed"[^]*word-count/),
  });
});
