'use strict';
const fs = require('node:fs');
const path = require('node:path');
const { run, temporaryDirectory } = require('../../support');

// The race needs a broker with its own settings, not the one that other tests share.
const env = { KAFKA_BROKERS: '' };
async function bench(...args) {
  const result = await run(process.execPath, ['scripts/bench.js', ...args], { env });
  // A failure's cause is at the end of its standard error, which a comparison would not print.
  return result.status === 1 ? { ...result, stdout: result.stderr.slice(-4000) } : result;
}
const number = expect.any(Number);

// The word count reads the DICTIONARY, so this file is skipped without it.
test('every workload runs, with the right result on both sides', async () => {
  const file = path.join(temporaryDirectory(), 'figures.json');
  const result = await bench('--quick', '--scale', '0.0005', '--threads', '2', '--json', file);
  expect(result).toMatchObject({
    status: 0,
    stdout: expect.stringContaining('Over the 7 workloads that process records'),
  });

  const figures = { recordsPerSecond: number, cpuSecondsPerMillion: number, peakRssBytes: number };
  const row = (workload, more, latency = { latencyP50Ms: number, latencyP99Ms: number }) => ({
    workload,
    ceilingRecordsPerSecond: number,
    streambed: { ...figures, ...latency, eventLoopP99Ms: number, eventLoopMaxMs: number },
    java: { ...figures, ...latency, variant: '2 threads' },
    ...more,
  });
  const scaling = { once: figures, tenfold: figures };
  expect(JSON.parse(fs.readFileSync(file, 'utf8'))).toMatchObject([
    row('Word count', { records: 350 }),
    row('Count, 5 keys', { records: 2500, scaling }),
    row('Count, 5,000 keys', { records: 6000 }),
    row('Exactly-once count, 500 skewed keys', { records: 750 }),
    row('Tumbling-window aggregate', { records: 1000, scaling }),
    row('Stream-table join, 500 rows', { records: 1000 }),
    row('Stream-stream join', { records: 300 }),
    row('Restore, 5,000 keys', { records: 5000 }, {}),
  ]);
}, 900_000);

test('a workload runs alone, and a trial chooses the threads for Java', async () => {
  expect(await bench('--quick', '--scale', '0.0001', 'restore')).toMatchObject({
    status: 0,
    stderr: expect.stringMatching(/trial of java, 1 thread[^]*trial of java, 2 threads/),
    stdout: expect.stringMatching(/\| Restore, 1,000 keys .*\| [12] thread/),
  });
}, 300_000);

test('saved figures become tables with medians, ranges and the geometric mean, and a chart', async () => {
  const side = (recordsPerSecond) => {
    const rest = { cpuSecondsPerMillion: 2, peakRssBytes: 2 ** 28, stateBytes: 0 };
    const runs = [0.5, 1, 2].map((by) => ({ ...rest, recordsPerSecond: by * recordsPerSecond }));
    return { ...runs[1], runs };
  };
  const row = (suite, workload, times) => ({
    suite,
    workload,
    memoryBudgetBytes: 2 ** 26,
    streambed: side(times * 100_000),
    java: side(100_000),
  });
  const [file, chart] = ['figures.json', 'chart.svg'].map((name) =>
    path.join(temporaryDirectory(), name),
  );
  const rows = [row('count', 'A <b>', 2), row('window', 'B', 8), row('restore', 'C', 100)];
  fs.writeFileSync(file, JSON.stringify(rows));

  const { status, stdout } = await bench('--render', file, '--chart', chart);
  expect(status).toBe(0);
  expect(stdout).toContain("over Java's is 4.00, and the lowest ratio 2.00.");
  expect(stdout).toMatch(/\| B +\| 800 \(400–1,600\) +\| 100 \(50–200\) +\| 8\.00 +\|/);
  expect(stdout).not.toContain('latency');
  expect(fs.readFileSync(chart, 'utf8')).toMatch(/>A &#60;b&#62;<[^]*>800,000 · 8\.0×</);
}, 300_000);

test('an unknown suite is answered with the names of the suites', async () => {
  expect(await bench('keyed')).toMatchObject({
    status: 1,
    stderr: expect.stringMatching(/no suite named "keyed"[^]*word-count/),
  });
}, 300_000);
