// A crashed instance may have left a transaction open on each of its threads.
const { temporaryDirectory } = require('../../support');
const { testInMemory } = require('../../support/rig');
const { League } = require('./cases');

/** Crashes an app with three threads, and returns their transactional ids. */
async function crashed(rig, league) {
  const ids = [];
  let log;
  const hooks = {
    join: (proceed, { transactionalId }) => (ids.push(transactionalId), proceed()),
    openWriter: (proceed, transactionalId) => (ids.push(transactionalId), proceed()),
  };
  const connect = rig.cluster.connect.bind(rig.cluster);
  rig.cluster.connect = (...args) => (log = connect(...args));
  const app = await league.start({ threads: 3, hooks });
  await app.drain();
  log.crash();
  await app.close().catch(() => undefined);
  log.expireSession();
  expect(new Set(ids).size).toBe(3);
  return ids;
}

async function fencedBy(league, options) {
  const fenced = [];
  const fence = (proceed, transactionalId) => (fenced.push(transactionalId), proceed());
  await league.expectExact(await league.start({ threads: 1, hooks: { fence }, ...options }));
  return fenced;
}

testInMemory('the instance that takes its tasks fences all its ids', async (rig) => {
  const league = await League.create(rig);
  await league.play(40);
  const ids = await crashed(rig, league);
  expect(await fencedBy(league, { stateDir: temporaryDirectory() })).toEqual(ids);
});

testInMemory(
  'its restart with fewer threads fences the ids that it no longer uses',
  async (rig) => {
    const league = await League.create(rig);
    await league.play(40);
    const ids = await crashed(rig, league);
    expect(await fencedBy(league)).toEqual(ids.slice(1));
  },
);
