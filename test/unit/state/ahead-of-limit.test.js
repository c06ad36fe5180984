// A store's own time can be far ahead of the limit by which its rows expire. Nothing but that limit
// may hide or drop a row, whoever reads it, and its changelog must be trimmed all the same.
const fs = require('node:fs');
const { attachStore } = require('streambed');
const { ReadMode } = require('../../../dist/state/native/addon');
const { cli } = require('../cli/helpers');
const { text } = require('../dsl/support');
const { GUARANTEES, testInMemory, testOnEmbeddedLog } = require('../../support/rig');
const { eventually, seededRandom, temporaryDirectory } = require('../../support');
const { contentsOf, everyKind } = require('./every-kind');
const { LoggedStore } = require('./logged-store');
const { at, select } = require('./support');

const FUTURE = Date.now() * 1000;
const FOR_EVER = { config: { 'retention.ms': '-1' } };
const WINDOW = { type: 'window', sizeMs: 10, retentionMs: 100_000, duplicates: false };

const rowsOf = (store, mode) =>
  select(store, { mode }, (row) => `${row.key()} ${row.start} ${row.timestamp} ${row.value()}`);

test.each([
  ['windows', WINDOW, { caching: true }],
  ['duplicates', { ...WINDOW, duplicates: true }, {}],
  ['sessions', { type: 'session', retentionMs: 100_000 }, {}],
])('%s from the future are whole in a trimmed changelog', async (_name, kind, options) => {
  const random = seededRandom(7);
  const logged = await LoggedStore.open(kind, options);
  const put = (key, value, time) => logged.put(key, value, time, { start: time, end: time });
  const padding = '.'.repeat(1000);
  let longest = 0;
  for (let round = 1; round <= 60; round++) {
    const now = round * 50_000;
    logged.store.rows.limitTime(now);
    // These lie in a segment each, and are more than one commit repeats.
    for (let count = 0; count < (round === 2 ? 700 : 2); count++)
      put('far', random() < 0.2 ? null : padding + round, FUTURE + random.int(1000) * 60_000);
    for (let count = 0; count < 1000; count++)
      put(`k${random.int(50)}`, `${round}.${count}`, now - 20_000 + random.int(60_000));
    await logged.commit();
    const start = logged.store.expiredOffset;
    longest = Math.max(longest, logged.records.length - start);
    if (round % 12 !== 0) continue;
    const restored = await logged.restored(logged.records.slice(start), now);
    expect(rowsOf(restored)).toEqual(rowsOf(logged.store));
    await logged.store.close();
    logged.store = restored;
  }
  // Of over 60,000 records. A pass begins after 10,000, and again if a restore has cut it short.
  expect(longest).toBeLessThan(25_000);
  await logged.store.close();
});

test('committed reads follow the limit of the last commit, which never goes back', async () => {
  const logged = await LoggedStore.open(WINDOW);
  const { store } = logged;
  const starts = (mode) => select(store, { mode }, (row) => row.start);
  const first = { key: Buffer.from('k'), window: { start: 0 } };
  store.rows.limitTime(0);
  for (const start of [0, 500_000, 900_000]) logged.put('k', 'v', start, { start });
  await logged.commit();

  store.rows.limitTime(550_000);
  expect(starts(ReadMode.task)).toEqual([500_000, 900_000]);
  expect(starts(ReadMode.committed)).toEqual([0, 500_000, 900_000]);
  expect(store.rows.get(first, at(0), ReadMode.committed)).toBeDefined();
  await logged.commit();
  expect(starts(ReadMode.committed)).toEqual([500_000, 900_000]);
  expect(store.rows.get(first, at(0), ReadMode.committed)).toBeUndefined();

  // An operator that took the dropped window for open would count it again from nothing.
  store.rows.limitTime(-1);
  expect(store.rows.timeLimit).toBe(550_000);
  await store.close();
});

describe('after a record from the future', () => {
  const INPUT = [
    { key: 'old', value: 'expired', timestamp: 1000 },
    { key: 'a', value: 'first', timestamp: 900_000 },
    { key: 'b', value: 'future', timestamp: FUTURE },
    { key: 'a', value: 'second', timestamp: 1_000_000 },
  ];
  const WINDOWS = ['a 900000 first', 'a 1000000 second', `b ${FUTURE} future`];
  const SHOWN = {
    windows: WINDOWS,
    duplicates: WINDOWS,
    sessions: WINDOWS,
    versions: ['a 900000 first', 'a 1000000 second', 'old 1000 expired'],
  };

  async function start(rig, options) {
    const app = await rig.start(everyKind(rig.topic('in')), options);
    await app.drain();
    return app;
  }

  for (const guarantee of GUARANTEES) {
    testOnEmbeddedLog(`under ${guarantee}, every reader shows the same rows`, async (rig) => {
      await rig.createTopics({ in: FOR_EVER });
      await rig.append('in', INPUT);
      const app = await start(rig, { guarantee });
      expect(contentsOf(app)).toMatchObject(SHOWN);
      const store = (name, options) => attachStore(app.shareStore(name), text, options);
      expect(contentsOf({ store })).toMatchObject(SHOWN);
      await app.close();

      const verified = await cli(rig.stateDir, ['verify', '--json']);
      const verdicts = verified.stdout.trim().split('\n').map(JSON.parse);
      expect(verdicts.map(({ store, status, rows }) => `${store} ${status} ${rows}`)).toEqual([
        'duplicates ok 3',
        'sessions ok 3',
        'ttl ok 2',
        'versions ok 4',
        'windows ok 3',
      ]);

      fs.rmSync(rig.path(), { recursive: true });
      expect(contentsOf(await start(rig, { guarantee }))).toMatchObject(SHOWN);
    });
  }

  testInMemory('a standby keeps the rows that its task has', async (rig) => {
    await rig.createTopics({ in: FOR_EVER });
    const options = { standbyReplicas: 1 };
    const active = await start(rig, options);
    const standby = await start(rig, { ...options, stateDir: temporaryDirectory() });
    await rig.append('in', INPUT);
    await active.drain();
    const stale = standby.query('windows', { kind: 'window', stale: true });
    const windowAt = (start) => ({ key: 'a', window: { start, end: start + 10 } });
    await eventually(async () => expect(await stale.get(windowAt(1_000_000))).toBe('second'));
    expect(await stale.get(windowAt(900_000))).toBe('first');
    await active.close();
    await eventually(() => expect(contentsOf(standby)).toMatchObject(SHOWN));
  });

  testInMemory('changelogs are trimmed, and files that were left behind catch up', async (rig) => {
    await rig.createTopics({ in: FOR_EVER });
    await rig.append('in', INPUT);
    await (await start(rig)).close();
    const elsewhere = { stateDir: temporaryDirectory(), internalTopics: { extraRetentionMs: 0 } };
    let expected;
    for (let round = 1; round <= 5; round++) {
      const recordAt = (_, index) => ({
        key: 'a',
        value: '',
        timestamp: round * 3e6 + index * 500,
      });
      await rig.append('in', Array.from({ length: 4000 }, recordAt));
      const app = await start(rig, elsewhere);
      expected = contentsOf(app);
      await app.close();
    }
    expect(expected.windows).toContain(`b ${FUTURE} future`);
    for (const name of Object.keys(SHOWN))
      expect((await rig.range(`${name}-changelog`)).start).toBeGreaterThanOrEqual(10_000);
    const back = await start(rig);
    expect(contentsOf(back)).toEqual(expected);
    // A row that is ahead may have been deleted by a record that is gone.
    const rebuilt = expect.stringMatching(/is rebuilt.*its changelog now starts at/);
    expect(back.warnings).toEqual(Array(4).fill(rebuilt));
  });
});
