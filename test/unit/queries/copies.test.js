'use strict';
const { eventually } = require('../../support');
const { Fleet, collect, failure, fill, rowOn, settled, someRows, text } = require('./support');

const fleet = new Fleet();
const rows = someRows(600);
const replicated = {
  standbyReplicas: 1,
  define: (builder) => builder.stream('in', text).toTable({ store: 'rows' }),
};
const changelogFetch = ({ name, args }) => name === 'fetch' && args[0].topic.endsWith('changelog');
const drop = (_request, response) => response.destroy();

async function startMounted(count) {
  const apps = [];
  while (apps.length < count) apps.push(await fleet.mounted(replicated));
  await settled(apps);
  await eventually(() => {
    for (const app of apps)
      for (const { standbys } of app.metadataForStore('rows')) expect(standbys).toHaveLength(1);
  });
  return apps;
}

describe('stale reads', () => {
  test.each([
    ['drops connections', drop],
    ['hangs', () => undefined],
  ])('while the owner %s, only they are answered, from any standby', async (_name, front) => {
    const [owner, ...others] = await startMounted(3);
    await fill([owner, ...others], rows);
    const [key, value] = rowOn(owner, rows);
    owner.front = front;
    const holders = others.map((app) => app.metadataForKey('rows', key).standbys[0].isLocal);
    expect(holders.toSorted()).toEqual([false, true]);
    for (const app of others) {
      const stale = app.query('rows', { stale: true });
      await eventually(async () => expect(await collect(stale.all())).toEqual(rows));
      expect(await stale.get(key)).toBe(value);
      await expect(app.query('rows', { timeoutMs: 100 }).get(key)).rejects.toEqual(
        failure('STORE_NOT_READY'),
      );
    }
  });

  test('the owner comes before a standby that lags', async () => {
    const [owner, asker] = await startMounted(2);
    await fill([owner, asker], rows);
    const [key, old] = rowOn(owner, rows);
    const get = () => asker.query('rows', { stale: true, timeoutMs: 60_000 }).get(key);
    const { front } = owner;
    owner.front = (_request, response) => response.writeHead(502).end();
    await eventually(async () => expect(await get()).toBe(old));
    asker.hold(changelogFetch);
    await fill([owner], [[key, 'new']]);
    expect(await get()).toBe(old);
    owner.front = front;
    await eventually(async () => expect(await get()).toBe('new'));
  });

  test('a standby that has never caught up does not answer', async () => {
    const [asker, owner] = await startMounted(2);
    await fill([asker, owner], rows);
    await asker.close();
    await settled([owner]);
    const young = fleet.create({ ...replicated, queries: undefined });
    const restore = young.hold(changelogFetch);
    const started = young.start();
    await eventually(() => restore.met && young.metadataForStore('rows').some(hasLocalStandby));
    const { partition } = young.metadataForStore('rows').find(hasLocalStandby);
    const [key, value] = rows.find(
      ([k]) => owner.metadataForKey('rows', k).partition === partition,
    );
    await expect(young.query('rows', { stale: true, timeoutMs: 100 }).get(key)).rejects.toEqual(
      failure('STORE_NOT_READY', 'restoring'),
    );
    restore.release();
    await started;
    expect(await young.query('rows', { stale: true }).get(key)).toBe(value);
  });

  function hasLocalStandby({ standbys }) {
    return standbys.some(({ isLocal }) => isLocal);
  }
});

test('a global table is read locally, once it is loaded, wherever its keys are', async () => {
  const options = {
    queries: undefined,
    topics: { in: { partitions: 4 }, other: {} },
    define: (builder) => {
      builder.globalTable('in', { ...text, store: 'rows' });
      builder.stream('other', text).foreach(() => undefined);
    },
  };
  const first = fleet.create(options);
  await first.start();
  await fill([first], rows, { partition: 2 });
  const second = fleet.create(options);
  const load = second.hold(({ name, args }) => name === 'fetch' && args[0].topic === 'in');
  const started = second.start();
  await eventually(() => load.met);
  await expect(second.query('rows', { timeoutMs: 50 }).get('k00001')).rejects.toEqual(
    failure('STORE_NOT_READY', 'restoring'),
  );
  load.release();
  await started;
  for (const app of [first, second]) {
    expect(await collect(app.query('rows').all())).toEqual(rows);
    for (const [key, value] of rows.slice(0, 8))
      expect(await app.query('rows').get(key)).toBe(value);
    expect(app.metadataForKey('rows', 'a')).toMatchObject({ active: { isLocal: true } });
  }
});
