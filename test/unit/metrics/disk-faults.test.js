'use strict';
const fs = require('node:fs');
const path = require('node:path');
const { METRICS } = require('../../../dist/metrics/definitions');
const { eventually, run, temporaryDirectory } = require('../../support');
const { KEYS, countingApp, countsOf, sendRound } = require('./counting-app');

const apps = [];
afterEach(() => Promise.all(apps.splice(0).map((app) => app.close())));

async function start(options) {
  const created = countingApp(options);
  apps.push(created.app);
  await created.app.start();
  return created;
}

const isSettled = (store) =>
  store.numEntriesActiveMemTable + store.numImmutableMemTable === 0 &&
  store.compactionPending + store.numRunningCompactions === 0;

/** The options of a closed app that has counted every key once. */
async function countedOnce(logging, compacting) {
  const options = { logging, stateDir: temporaryDirectory() };
  const { app } = await start({ ...options, compacting });
  await sendRound(app, KEYS - 1);
  await app.drain();
  // A small last commit, since a start writes the last journal again.
  await sendRound(app, KEYS, KEYS - 1);
  await app.drain();
  if (compacting) await eventually(() => isSettled(app.metrics().stores[0]));
  await app.close();
  return { ...options, compacting };
}

async function countsAfterRestart(options) {
  const { app } = await start(options);
  await app.drain();
  return countsOf(app);
}

/** The first `keys` keys have been counted `rounds` more times than the others' once. */
const expectedCounts = (keys, rounds) =>
  Array.from({ length: KEYS }, (_, index) => (index < keys ? 1 + rounds : 1));

describe('a full disk stops the app with a clear error, and loses nothing, when it refuses', () => {
  test.each([
    { what: 'a compaction', logging: true, keys: 1, file: /0_0\/counts\/\d+\.sst/ },
    { what: 'the embedded log', logging: true, keys: KEYS, file: /\d+\.log/ },
    { what: 'a compaction', logging: false, keys: 1, file: /0_0\/counts\/\d+\.sst/ },
    { what: 'the journal', logging: false, keys: KEYS, file: /0_0\/counts\/\d+\.log/ },
    { what: 'the write after the journal', logging: false, keys: 700, file: /counts\/\d+\.log/ },
  ])('$what, with logging $logging', async ({ logging, keys, file }) => {
    const options = await countedOnce(logging, keys === 1);
    const program = [process.execPath, require.resolve('./counting-app')];
    const child = await run('bash', [
      ...['-c', 'ulimit -f 1024 && exec "$@"', 'bash'],
      ...[...program, JSON.stringify({ ...options, keys })],
    ]);
    expect(child).toMatchObject({ status: 0, stderr: '' });
    const { sent, code, message, stores } = JSON.parse(child.stdout);
    expect({ code, stores }).toEqual({ code: 'IO_ERROR', stores: [] });
    expect(message).toMatch(/File too large/);
    expect(message).toMatch(file);

    const counts = await countsAfterRestart(options);
    // A round that was refused may have reached the log all the same.
    expect([sent, sent + 1]).toContain(counts[0] - 1);
    expect(counts).toEqual(expectedCounts(keys, counts[0] - 1));
  });
});

/** Overwrites the middle of the largest table of rows, or of the journal. Returns what mends it. */
function damage({ stateDir }, inJournal = false) {
  const directory = path.join(stateDir, 'app', '0_0', 'counts');
  const [file] = fs
    .readdirSync(directory)
    .filter((name) => name.endsWith('.sst'))
    .map((name) => path.join(directory, name))
    .filter((table) => fs.readFileSync(table).includes('journal') === inJournal)
    .sort((left, right) => fs.statSync(right).size - fs.statSync(left).size);
  const good = fs.readFileSync(file);
  const middle = good.length >> 1;
  fs.writeFileSync(file, Buffer.from(good).fill(0xa5, middle, middle + 64));
  return () => fs.writeFileSync(file, good);
}

function countersOf({ tasks: [task], stores: [store] }) {
  const pick = (table, values) =>
    Object.entries(values).filter(([key]) => table[key]?.kind === 'counter');
  return new Map([
    ...pick(METRICS.tasks, task),
    ...pick(METRICS.stores, store),
    ...Object.entries(store.tickers),
    ...Object.entries(store.histograms).map(([name, { count }]) => [`${name} count`, count]),
  ]);
}

describe.each([
  { finder: 'a record', keys: KEYS },
  { finder: 'a compaction', keys: 1 },
])('a damaged table file that $finder finds', ({ keys }) => {
  test('is rebuilt from the changelog, and no counter goes back', async () => {
    const options = await countedOnce(true, keys === 1);
    damage(options);
    const { app, warnings } = await start(options);
    const readings = [];
    const read = () => readings.push(app.metrics());
    read();
    app.on('restore', read);
    const watch = setInterval(read, 5);
    let rounds = 0;
    await eventually(async () => {
      await sendRound(app, keys);
      rounds++;
      await app.drain();
      return warnings.some((warning) => /rebuilt from its changelog.*damaged/.test(warning));
    }).finally(() => clearInterval(watch));
    await app.drain();
    expect(countsOf(app)).toEqual(expectedCounts(keys, rounds));

    const counters = readings.filter(({ stores }) => stores.length > 0).map(countersOf);
    const fallen = counters
      .slice(1)
      .flatMap((later, index) =>
        [...later].filter(([name, count]) => !(count >= counters[index].get(name))),
      );
    expect(fallen).toEqual([]);
    expect(counters.length).toBeGreaterThan(2);
  });

  test('stops an app with logging off, and is left for a backup to replace', async () => {
    const options = await countedOnce(false, keys === 1);
    const mend = damage(options);
    const { app } = await start(options);
    const failed = new Promise((resolve) => app.on('error', resolve));
    let rounds = 0;
    const countForEver = async () => {
      for (;;) await sendRound(app, keys).then(() => (rounds++, app.drain()));
    };
    await expect(countForEver()).rejects.toMatchObject({ code: 'CORRUPTION' });
    expect((await failed).message).toMatch(/"counts" of task 0_0 is damaged.*from a backup/);

    mend();
    expect(await countsAfterRestart(options)).toEqual(expectedCounts(keys, rounds));
  });
});

test('a damaged journal stops the start, and says that the store has no other copy', async () => {
  const options = { logging: false, stateDir: temporaryDirectory() };
  const { app } = await start(options);
  await sendRound(app, KEYS);
  await app.drain();
  await app.close();
  const mend = damage(options, true);
  await expect(start(options)).rejects.toMatchObject({
    code: 'CORRUPTION',
    message: expect.stringMatching(/"counts" of task 0_0 is damaged.*no other copy/),
  });
  mend();
  expect(await countsAfterRestart(options)).toEqual(expectedCounts(0, 0));
});
