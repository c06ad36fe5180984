'use strict';
const fs = require('node:fs');
const path = require('node:path');
const { promisify } = require('node:util');
const { Producer } = require('node-rdkafka');
const { Checker } = require('../../../out/bench/race/check');
const { Track } = require('../../../out/bench/race/track');
const { WORKLOADS, sizeOf } = require('../../../out/bench/race/workloads');
const { javaArguments } = require('../../../scripts/lib/java');
const { DICTIONARY } = require('../../../scripts/lib/prerequisites');
const { fingerprint, root } = require('../../../scripts/lib/system');
const { runBench, startBroker, temporaryDirectory } = require('../../support');

const number = expect.any(Number);
const workloadOf = (suite) => WORKLOADS.find((each) => each.suite === suite);

async function bench(...args) {
  const result = await runBench(args);
  // A failure's cause is at the end of its standard error, which a comparison would not print.
  return result.status === 1 ? { ...result, stdout: result.stderr.slice(-4000) } : result;
}

describe('on a broker', () => {
  let broker, checker;

  beforeAll(async () => {
    broker = await startBroker();
    const context = {
      host: { javaArguments, fingerprint, root, dictionary: DICTIONARY },
      scratch: temporaryDirectory(),
      race: { node: [process.execPath], brokers: broker.address },
    };
    checker = await Checker.start(context, WORKLOADS);
  }, 300_000);

  afterAll(async () => {
    await checker?.processes.close('kill');
    await broker?.destroy();
  });

  /** What each engine's run is refused for. */
  function refusals(workload, input) {
    return Promise.all(
      checker.lanes.map(({ venue, contender }) =>
        new Track(workload, { ...venue, patienceMs: 0 }).run(contender, input).then(
          () => 'none',
          (error) => error.message,
        ),
      ),
    );
  }

  test.each(WORKLOADS)('$suite has the right result on both engines', async (workload) => {
    // So many events have an auction for q2, which takes one in 123, and span two windows.
    const isNexmark = workload.shape === 'nexmark';
    const size = isNexmark ? { records: 6000, keys: 0 } : sizeOf(workload, 2000 / workload.records);
    const input = await checker.load(workload, size);
    expect(parseInt(input.digest)).toBeGreaterThan(0);
    await checker.check(workload, input);
  });

  test('a run with a wrong result does not count', async () => {
    const workload = { ...workloadOf('q1'), topology: 'q0' };
    const input = await checker.load(workload, { records: 6000, keys: 0 });
    // The two queries differ only in a number within their JSON.
    const wrong = `gave a wrong result: ${parseInt(input.digest)} results`;
    expect(await refusals(workload, input)).toEqual([
      expect.stringContaining(`streambed ${wrong}`),
      expect.stringContaining(`java ${wrong}`),
    ]);
  });

  test('a run that drops a late record does not count, although its result is right', async () => {
    const workload = workloadOf('window');
    const input = await checker.load(workload, { records: 100, keys: 20 });
    const producer = new Producer({ 'bootstrap.servers': broker.address });
    await promisify(producer.connect.bind(producer))({});
    producer.produce(input.topics[0], 0, Buffer.from('{"cents":1}'), 'late', 1);
    await promisify(producer.flush.bind(producer))(60_000);
    await promisify(producer.disconnect.bind(producer))();
    expect(await refusals(workload, input)).toEqual([
      'streambed dropped records, as late or otherwise: 1.',
      'java dropped records, as late or otherwise: 1.',
    ]);
  });

  test('a race tries both numbers of threads, and takes every figure', async () => {
    const file = path.join(temporaryDirectory(), 'figures.json');
    const options = ['--brokers', broker.address, '--quick', '--scale', '0.0005', '--json', file];
    expect(await bench(...options, 'count')).toMatchObject({
      status: 0,
      stdout: expect.stringMatching(/\| Count, 5 keys .*\| [12] and [12] /),
    });
    const rows = JSON.parse(fs.readFileSync(file, 'utf8'));
    const figures = {
      recordsPerSecond: number,
      cpuSecondsPerMillion: number,
      peakRssBytes: number,
    };
    const latency = { latencyP50Ms: number, latencyP99Ms: number };
    const loop = { eventLoopP99Ms: number, eventLoopMaxMs: number };
    const byThreads = (more) => [1, 2].map((threads) => ({ ...figures, ...more, threads }));
    expect(rows).toMatchObject([
      {
        records: 2500,
        ceilingRecordsPerSecond: number,
        scaling: { once: figures, tenfold: figures },
        streambed: latency,
        java: latency,
        byThreads: { streambed: byThreads(loop), java: byThreads({}) },
      },
    ]);
    for (const [engine, sides] of Object.entries(rows[0].byThreads)) {
      const best = Math.max(...sides.map((side) => side.recordsPerSecond));
      expect(rows[0][engine].recordsPerSecond).toBe(best);
    }
  }, 300_000);

  test('--check lists the results that it has checked', async () => {
    const options = ['--brokers', broker.address, '--only', 'streambed', '--scale', '0.0001'];
    expect(await bench(...options, '--check', 'count')).toMatchObject({
      status: 0,
      stdout: expect.stringMatching(/\| count +\| 500 +\| 1 results/),
    });
  });
});

test('saved figures become tables with medians, ranges and ratios, and a chart', async () => {
  const side = (threads, recordsPerSecond, more) => {
    const rest = { cpuSecondsPerMillion: 2, peakRssBytes: 2 ** 28, stateBytes: 0, ...more };
    const runs = [0.5, 1, 2].map((by) => ({ ...rest, recordsPerSecond: by * recordsPerSecond }));
    return { ...runs[1], threads, runs };
  };
  const row = (suite, workload, times) => {
    const lean = { cpuSecondsPerMillion: 2 / times, peakRssBytes: 2 ** 26 };
    const streambed = [
      side(1, times * 60_000, { eventLoopP99Ms: times }),
      side(2, times * 100_000, { ...lean, eventLoopP99Ms: 1.5 }),
    ];
    const java = [side(1, 100_000), side(2, 80_000)];
    const sides = { streambed: streambed[1], java: java[0], byThreads: { streambed, java } };
    return { suite, workload, memoryBudgetBytes: 2 ** 26, ...sides };
  };
  const [file, chart] = ['figures.json', 'chart.svg'].map((name) =>
    path.join(temporaryDirectory(), name),
  );
  const rows = [
    row('q0', 'Query', 1),
    row('q5', 'Another query', 4),
    row('count', 'A <b>', 2),
    row('window', 'B', 8),
    row('restore', 'C', 100),
  ];
  fs.writeFileSync(file, JSON.stringify(rows));

  const { status, stdout } = await bench('--render', file, '--chart', chart);
  expect(status).toBe(0);
  expect(stdout.replace(/ +/g, ' ').split('\n')).toEqual(
    expect.arrayContaining([
      '| Figure | Nexmark | Other workloads | Restore |',
      '| Throughput, geometric mean | 2.00 | 4.00 | 100.00 |',
      '| Throughput, lowest | 1.00 (q0) | 2.00 (count) | 100.00 |',
      "| One thread against Java's two, lowest | 0.75 (q0) | 1.50 (count) | 75.00 |",
      '| CPU for a record, highest | 1.00 (q0) | 0.50 (count) | 0.01 |',
      '| Peak memory, geometric mean | 0.25 | 0.25 | 0.25 |',
      '| Event loop with one thread, highest p99 | 4.00 (q5) | 8.00 (window) | 100.00 |',
      '| Event loop with workers, highest p99 | 1.50 (q0) | 1.50 (count) | 1.50 |',
      '| B | 800 (400–1,600) | 100 (50–200) | 8.00 | 2 and 1 | 480 (240–960) | 6.00 |',
    ]),
  );
  expect(stdout).not.toContain('latency');
  expect(fs.readFileSync(chart, 'utf8')).toMatch(/>Query<[^]*>A &#60;b&#62;<[^]*>800,000 · 8\.0×</);
}, 300_000);

test('an unknown suite is answered with the names of the suites', async () => {
  expect(await bench('keyed')).toMatchObject({
    status: 1,
    stderr: expect.stringMatching(/no suite named "keyed"[^]*nexmark[^]*word-count/),
  });
}, 300_000);
