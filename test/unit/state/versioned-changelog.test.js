// A versioned store comes back from whatever is left of its changelog.
const fs = require('node:fs');
const { VersionPut } = require('../../../dist/state/partition/store-spec');
const { versionTimeOf } = require('../../../dist/state/changelog/version-header');
const { GUARANTEES, testInMemory } = require('../../support/rig');
const { seededRandom, temporaryDirectory } = require('../../support');
const { pack } = require('../../support/records');
const { LoggedStore } = require('./logged-store');
const { select } = require('./support');
const { churn, versionedTable, versionsIn } = require('./versioned-table');

const HISTORY_MS = 100_000;
const KIND = { type: 'versioned', historyRetentionMs: HISTORY_MS };
const FUTURE = Date.now() * 1000;

const latestOf = (store) =>
  select(store, {}, (scan) => `${scan.key()} ${scan.timestamp} ${scan.value()}`);
const historyOf = (store, keys) =>
  keys.flatMap((key) =>
    select(
      store,
      { key: Buffer.from(key), byTime: true },
      (scan) => `${key} ${scan.timestamp} to ${scan.time} ${scan.value()}`,
    ),
  );

test('compaction leaves the latest version after puts that were out of order or rejected', async () => {
  const logged = await LoggedStore.open(KIND);
  logged.put('rejected', 'latest', 5);
  logged.put('late', 'latest', 500_000);
  logged.put('late', 'older', 450_000);
  logged.put('deleted', 'first', 460_000);
  logged.put('deleted', null, 480_000);
  logged.put('deleted', 'older', 450_000);
  logged.put('kept', 'latest', 490_000);
  logged.put('kept', null, 470_000);
  expect(logged.put('rejected', 'too old', 6)).toBe(VersionPut.rejected);
  expect(logged.put('absent', 'too old', 6)).toBe(VersionPut.rejected);
  await logged.commit();
  const compacted = logged.records.filter(
    (record) => record === logged.records.findLast(({ key }) => key.equals(record.key)),
  );
  const restored = await logged.restored(compacted);
  expect(latestOf(restored)).toEqual([
    'kept 490000 latest',
    'late 500000 latest',
    'rejected 5 latest',
  ]);
  await Promise.all([restored.close(), logged.store.close()]);
});

test.each([
  ['by its own time', 0, 0],
  ['by a time limit that lags', 400_000, 0],
  ['by a time limit, with versions from the future,', 400_000, 0.01],
])(
  'a store whose history expires %s is whole in a trimmed changelog',
  async (_name, lagMs, futureShare) => {
    const random = seededRandom(lagMs + 1);
    const logged = await LoggedStore.open(KIND);
    const keys = Array.from({ length: 3000 }, (_, index) => `k${index}`);
    const padding = '.'.repeat(150);
    let longest = 0;
    let rejected = 0;
    for (let round = 1; round <= 90; round++) {
      const now = 1_000_000 + round * 50_000;
      const timeLimit = lagMs === 0 ? Infinity : now - lagMs;
      logged.store.rows.limitTime(timeLimit);
      for (let count = 0; count < 1000; count++) {
        // Most keys are written early and never again, so only the passes carry them on.
        const key = keys[random.int(round < 6 ? keys.length : 200)];
        const isFuture = round < 40 && random() < futureShare;
        const time = isFuture ? FUTURE + random.int(5000) : now - random.int(HISTORY_MS + lagMs);
        const value = random() < 0.2 ? null : `${round}.${count}${padding}`;
        if (logged.put(key, value, time) === VersionPut.rejected) rejected++;
      }
      await logged.commit();
      const start = logged.store.expiredOffset;
      longest = Math.max(longest, logged.records.length - start);
      if (round % 15 !== 0) continue;
      const restored = await logged.restored(logged.records.slice(start), timeLimit);
      expect(latestOf(restored)).toEqual(latestOf(logged.store));
      expect(historyOf(restored, keys)).toEqual(historyOf(logged.store, keys));
      // The task goes on from the restored store, as it would after a move.
      await logged.store.close();
      logged.store = restored;
    }
    expect(rejected).toBe(0);
    expect(longest).toBeLessThan(logged.records.length / 3);
    await logged.store.close();
  },
  120_000,
);

test('a restore takes the old versions of a source topic that has one from the future', async () => {
  const logged = await LoggedStore.open(KIND);
  const records = [
    ['future', 'x', FUTURE],
    ['cold', 'latest', 10],
    ['cold', 'older', 5],
    ['hot', 'first', 900_000],
    ['hot', 'second', 950_000],
  ].map(([key, value, timestamp]) => ({ key, value, timestamp }));
  const restored = await logged.restored(records, 950_000);
  await restored.restore([pack([records[2]])], logged.checkpoint, 0, 950_000);
  expect(historyOf(restored, ['cold', 'hot'])).toEqual([
    'cold 10 to -1 latest',
    'hot 900000 to 950000 first',
    'hot 950000 to -1 second',
  ]);
  await Promise.all([restored.close(), logged.store.close()]);
});

for (const guarantee of GUARANTEES) {
  testInMemory(`under ${guarantee}, a table's changelog stays bounded as it moves`, async (rig) => {
    await rig.createTopics({ in: {} });
    const options = { guarantee, internalTopics: { extraRetentionMs: 0 } };
    await rig.append('in', [{ key: 'cold', value: 'kept', timestamp: 7 }]);
    let live;
    for (let round = 0; round < 8; round++) {
      await rig.append('in', churn(round));
      const stateDir = temporaryDirectory();
      const app = await rig.start(versionedTable(rig.id), { ...options, stateDir });
      await app.drain();
      live = versionsIn(app);
      await app.close();
    }
    const { start, end } = await rig.range('versions-changelog');
    expect(end - start).toBeLessThan(end / 2);
    fs.rmSync(rig.path(), { recursive: true, force: true });
    const app = await rig.start(versionedTable(rig.id), options);
    await app.drain();
    expect(versionsIn(app)).toEqual(live);
    expect(live).toContain('cold 7 kept');
    expect(app.warnings).toEqual([]);
  });
}

test('a version header of another size is ignored', () => {
  const headers = [{ key: 'streambed.version', value: Buffer.from('short') }];
  expect(versionTimeOf({ headers })).toBeUndefined();
});
