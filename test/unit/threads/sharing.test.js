// What the threads of an app share: the memory budget, and the stores that the main thread reads.
const v8 = require('node:v8');
const vm = require('node:vm');
const { AttachedStore } = require('../../../dist/state/reads/attached-store');
const { eventually } = require('../../support');
const { testInMemory } = require('../../support/rig');

const MODULE = require.resolve('./latest');

testInMemory('an idle worker gives a busy one its share of the cache', async (rig) => {
  await rig.createTopics({ in: { partitions: 2 } });
  const app = await rig.start(
    { module: MODULE, data: { topic: rig.topic('in') } },
    { threads: 2, memoryBudgetBytes: 32 << 20, commitIntervalMs: 20 },
  );
  const fill = async (partition) => {
    const value = 'x'.repeat(4000);
    const keys = Array.from({ length: 4000 }, (_, at) => `${partition}-${at}`);
    await rig.append(
      'in',
      keys.map((key) => ({ key, value, partition })),
    );
    await app.drain();
    return app.metrics().stores.find(({ task }) => task === '0_0').cacheBytes;
  };
  const alone = await fill(0);
  expect(alone).toBeGreaterThan(8 << 20);
  expect(await fill(1)).toBeLessThan(0.6 * alone);
});

testInMemory("the main thread's serdes are prepared for its first read", async (rig) => {
  await rig.createTopics({ in: {} });
  await rig.append('in', [{ key: 'k', value: 'v' }]);
  const app = await rig.start({ module: MODULE, data: { topic: rig.topic('in'), prepares: true } });
  await app.drain();
  expect(app.store('latest').get('k')).toBe('v');
});

testInMemory("a later drain() leaves the main thread's serdes alone", async (rig) => {
  const { serdes } = require('./latest');
  await rig.createTopics({ in: {} });
  await rig.append('in', [{ key: 'k', value: 'v' }]);
  const app = await rig.start({ module: MODULE, data: { topic: rig.topic('in'), prepares: true } });
  await app.drain();
  const before = { ...serdes };
  expect(before.reads).toBeGreaterThan(0);
  await app.drain();
  expect(serdes).toEqual(before);
});

testInMemory(
  "the main thread's view of a store is freed once the store has closed",
  async (rig) => {
    v8.setFlagsFromString('--expose-gc');
    const collect = vm.runInNewContext('gc');
    const views = [];
    const { close } = AttachedStore.prototype;
    AttachedStore.prototype.close = function () {
      views.push(new WeakRef(this.rows));
      close.call(this);
    };
    try {
      await rig.createTopics({ in: {} });
      const app = await rig.start({ module: MODULE, data: { topic: rig.topic('in') } });
      expect(app.store('latest').get('k')).toBeUndefined();
      await app.close();
    } finally {
      AttachedStore.prototype.close = close;
    }
    expect(views.length).toBeGreaterThan(0);
    await eventually(() => (collect(), views.every((view) => view.deref() === undefined)));
  },
);
