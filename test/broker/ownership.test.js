// Commits, rebalances and shutdowns, as they have gone wrong in other stream processors.
const { setTimeout: sleep } = require('node:timers/promises');
const { LocalStore } = require('../../dist/state/local-store');
const { fingerprint } = require('../support/files');
const { rowsOf, testOnKafka } = require('../support/rig');
const { heldRestores } = require('../support/tampering');
const { counting } = require('../unit/runtime/topologies');
const { eventually, temporaryDirectory } = require('../support');

/** Heartbeats carry the news of a rebalance. */
const QUICK = { 'heartbeat.interval.ms': 50 };

/** Each partition has one key, its number. */
const feed = (rig, partitions, count = 1) =>
  rig.append(
    'in',
    partitions.flatMap((partition) =>
      Array(count).fill({ key: String(partition), value: '', partition }),
    ),
  );

const partitionsOf = (app) => app.metrics().tasks.map(({ task }) => Number(task.split('_')[1]));
const owning = (app, count) =>
  eventually(() => app.state === 'running' && partitionsOf(app).length === count);
const elsewhere = (options) => ({ stateDir: temporaryDirectory(), consumer: QUICK, ...options });

testOnKafka('An EOS commit races a rebalance', async (rig) => {
  const [ROUNDS, PER_ROUND, partitions] = [10, 1250, [0, 1, 2, 3]];
  await rig.createTopics({ in: { partitions: 4 }, out: {} });
  const topology = counting(rig.id, { store: { caching: false } });
  const commit = (proceed) => sleep(500).then(() => proceed());
  const start = () =>
    rig.start(topology, elsewhere({ guarantee: 'exactly-once', hooks: { commit } }));
  const apps = [await start()];
  for (let round = 0; round < ROUNDS; round++) {
    const feeding = (async () => {
      for (let part = 0; part < 10; part++) {
        await feed(rig, partitions, PER_ROUND / 10);
        await sleep(100);
      }
    })();
    apps.push(await start());
    await eventually(() => partitionsOf(apps.at(-1)).length > 0);
    // A last commit that meets a rebalance is refused, and its input goes to the next owner.
    await apps
      .at(-2)
      .close()
      .catch((error) => expect(error.code).toBe('COMMIT_REFUSED'));
    await feeding;
  }
  await apps.at(-1).drain();

  const seen = partitions.map(() => []);
  for (const { key, value } of await rig.read('out')) seen[key].push(value.readInt32BE(4));
  const once = Array.from({ length: ROUNDS * PER_ROUND }, (_, index) => index + 1);
  expect(seen).toEqual(partitions.map(() => once));
  expect(apps.flatMap(({ errors }) => errors)).toEqual([]);
});

const fencingItself = { guarantee: 'exactly-once', consumer: { 'group.instance.id': 'only' } };

/** Restores a count of 10, and dies with 5 more in an open transaction and its files flushed. */
async function dieInTransaction(rig) {
  await rig.createTopics({ in: {}, out: {} });
  await feed(rig, [0], 10);
  await rig.run(counting(rig.id), { ...fencingItself, stateDir: temporaryDirectory() });
  await feed(rig, [0], 5);
  const child = await rig.spawn({
    topology: 'counting',
    options: fencingItself,
    holdCommits: true,
  });
  await child.until('held');
  const [{ endOffset }] = child.told('restore');
  await eventually(async () => (await rig.range('counts-changelog')).end > endOffset);
  await child.kill();
  return endOffset;
}

testOnKafka('Aborted writes survive a crash under EOS: back as the owner', async (rig) => {
  const restoredTo = await dieInTransaction(rig);
  const beforeReplay = [];
  const onRecord = () => beforeReplay.push(app.store('counts').get('0'));
  const app = rig.app(counting(rig.id, { onRecord }), fencingItself);
  await app.start();
  await app.drain();
  expect([beforeReplay[0], app.store('counts').get('0')]).toEqual([10, 15]);
  expect([app.restores[0].startOffset, app.warnings]).toEqual([restoredTo, []]);
});

testOnKafka('Aborted writes survive a crash under EOS: back as a standby', async (rig) => {
  await dieInTransaction(rig);
  const shared = { guarantee: 'exactly-once', standbyReplicas: 1 };
  // The owner gets no input, so that the standby is promoted with what the crash left.
  const silence = { read: () => undefined, close: () => undefined };
  const owner = await rig.start(
    counting(rig.id),
    elsewhere({
      ...shared,
      consumer: { ...QUICK, ...fencingItself.consumer, 'session.timeout.ms': 3000 },
      hooks: { open: (proceed, { topic }) => (topic === rig.topic('in') ? silence : proceed()) },
    }),
  );
  const beforeReplay = [];
  const onRecord = () => beforeReplay.push(app.store('counts').get('0'));
  const setConfig = jest.fn();
  const options = { ...shared, consumer: QUICK, rocksdbConfigSetter: { setConfig } };
  const app = await rig.start(counting(rig.id, { onRecord }), options);
  await eventually(() => setConfig.mock.calls.length > 0);
  expect(beforeReplay).toEqual([]);
  await owner.close();
  await owning(app, 1);
  await app.drain();
  expect([beforeReplay[0], app.store('counts').get('0'), app.warnings]).toEqual([10, 15, []]);
  expect(setConfig).toHaveBeenCalledTimes(1);
});

testOnKafka('A store lock outlives its task', async (rig) => {
  const { open } = LocalStore;
  const slowed = jest.spyOn(LocalStore, 'open').mockImplementation(async (settings) => {
    const store = await open(settings);
    if (settings.topic.startsWith(rig.id)) await sleep(300);
    return store;
  });
  rig.atEnd(() => slowed.mockRestore());
  await rig.createTopics({ in: { partitions: 2 }, out: {} });
  let openStores = 0;
  const rocksdbConfigSetter = {
    setConfig: () => void openStores++,
    close: () => void openStores--,
  };
  const topology = counting(rig.id);
  const options = { consumer: QUICK, guarantee: 'exactly-once', rocksdbConfigSetter };
  const home = await rig.start(topology, options);
  const visiting = elsewhere(options);
  for (let move = 0; move < 20; move++) {
    await feed(rig, [0, 1]);
    const visitor = rig.app(topology, visiting);
    const starting = visitor.start().catch((error) => expect(error.code).toBe('CLOSED'));
    await eventually(() => partitionsOf(visitor).length === 1);
    await Promise.all([visitor.close(), starting]);
    expect(visitor.errors).toEqual([]);
  }
  await owning(home, 2);
  await home.drain();
  expect([rowsOf(home, 'counts'), openStores, home.errors]).toEqual([{ 0: 20, 1: 20 }, 2, []]);

  const files = () => fingerprint(rig.path(), /CURRENT|streambed\.json/);
  const before = files();
  const second = await rig.spawn({ topology: 'counting' });
  expect(await second.exited).toBe(0);
  expect(second.told('rejected')).toMatchObject([{ code: 'STATE_LOCKED' }]);
  expect(files()).toEqual(before);
});

testOnKafka('Shutdown hangs in the last rebalance', async (rig) => {
  await rig.createTopics({ in: { partitions: 3 }, out: {} });
  await feed(rig, [0, 1, 2]);
  await rig.run(counting(rig.id));
  const moments = ['starting', 'restore', 'drained'];
  for (let round = 0; round < Number(process.env.SHUTDOWN_ROUNDS ?? 6); round++) {
    const moment = moments[round % moments.length];
    const script = { topology: 'counting', holdRestores: moment === 'restore' };
    const children = await Promise.all(
      [0, 1, 2].map(() => rig.spawn({ ...script, options: elsewhere() })),
    );
    await Promise.all(children.map((child) => child.until('starting')));
    // Every other time, the rest are still joining.
    const awaited = round < moments.length ? children : children.slice(0, 1);
    // An instance that has no task yet is running, and warms some up.
    const events = moment === 'restore' ? [moment, 'running'] : [moment];
    const hasReached = (child) => events.some((type) => child.told(type).length > 0);
    await Promise.all(awaited.map((child) => child.until(() => hasReached(child))));
    expect(await Promise.all(children.map((child) => child.kill('SIGTERM')))).toEqual([0, 0, 0]);
    expect(children.map((child) => child.told('closed').length)).toEqual([1, 1, 1]);
  }
});

const IMPATIENT = { 'session.timeout.ms': 3000, 'max.poll.interval.ms': 3000 };

testOnKafka('a handler that outlasts max.poll.interval.ms keeps its task', async (rig) => {
  await rig.createTopics({ in: {}, out: {} });
  await rig.append('in', [{ key: 'a', value: 'sleep 5000' }]);
  const options = { consumer: IMPATIENT };
  const child = await rig.spawn({ topology: 'counting', options, closeWhenDrained: true });
  expect(await child.exited).toBe(0);
  expect([child.told('restoring').length, child.told('warning')]).toEqual([1, []]);
  expect([await rig.committed('in'), (await rig.read('out')).length]).toEqual([1, 1]);
});

testOnKafka('a restore that outlasts max.poll.interval.ms keeps its task', async (rig) => {
  await rig.createTopics({ in: {}, out: {} });
  await feed(rig, [0]);
  await rig.run(counting(rig.id));
  const gate = heldRestores();
  const app = rig.app(counting(rig.id), elsewhere({ consumer: IMPATIENT, hooks: gate.hooks }));
  const starting = app.start();
  await eventually(() => gate.waiting.size > 0);
  await sleep(5000);
  gate.release();
  await starting;
  await feed(rig, [0]);
  await app.drain();
  expect(app.restores.map(({ phase }) => phase)).toEqual(['start', 'end']);
  expect([rowsOf(app, 'counts'), app.warnings]).toEqual([{ 0: 2 }, []]);
});

testOnKafka('a static member restarts without moving any task', async (rig) => {
  await rig.createTopics({ in: { partitions: 4 }, out: {} });
  const topology = counting(rig.id);
  const [first, second] = ['first', 'second'].map((name) =>
    elsewhere({ consumer: { ...QUICK, 'group.instance.id': name, 'session.timeout.ms': 60_000 } }),
  );
  const staying = await rig.start(topology, first);
  const leaving = await rig.start(topology, second);
  await Promise.all([owning(staying, 2), owning(leaving, 2)]);
  const [owned, restoreCount] = [partitionsOf(leaving).sort(), staying.restores.length];
  await leaving.close();
  await feed(rig, [0, 1, 2, 3]);
  const back = await rig.run(topology, { ...second, stores: ['counts'] });
  expect(Object.keys(back.rows.counts).map(Number)).toEqual(owned);
  expect(staying.restores).toHaveLength(restoreCount);
});

testOnKafka('tasks that do not move keep processing while others restore', async (rig) => {
  await rig.createTopics({ in: { partitions: 2 }, out: {} });
  const gate = heldRestores();
  const staying = await rig.start(counting(rig.id), elsewhere({ hooks: gate.hooks }));
  const leaving = await rig.start(counting(rig.id), elsewhere());
  await Promise.all([owning(staying, 1), owning(leaving, 1)]);
  const [[kept], [moved]] = [partitionsOf(staying), partitionsOf(leaving)];
  await feed(rig, [0, 1]);
  await leaving.drain();
  await leaving.close();
  await eventually(() => gate.waiting.size > 0);

  await feed(rig, [0, 1]);
  await eventually(async () => (await rig.committed('in', kept)) === 2);
  expect([staying.state, await rig.committed('in', moved)]).toEqual(['restoring', 1]);
  gate.release();
  await staying.drain();
  expect(rowsOf(staying, 'counts')).toEqual({ 0: 2, 1: 2 });
});
