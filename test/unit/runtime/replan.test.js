// The look at the topics that a running app takes every five minutes, here taken far more often.
const { systemClock } = require('../../../dist/support/clock');
const { StreambedError } = require('../../../dist/support/errors');
const waiting = require('../../../dist/support/waiting');
const { eventually } = require('../../support');
const { rowsOf, testInMemory } = require('../../support/rig');
const { counting } = require('./topologies');

beforeEach(() => {
  const repeat = systemClock.repeat.bind(systemClock);
  jest
    .spyOn(systemClock, 'repeat')
    .mockImplementation((pauseMs, ...rest) => repeat(pauseMs === 300_000 ? 10 : pauseMs, ...rest));
});

afterEach(() => jest.restoreAllMocks());

/** Once the app has started, `describe` takes the place of its look. */
async function startWith(rig, describe) {
  let hasStarted = false;
  const describeTopics = (proceed, names) =>
    hasStarted && names.includes(rig.topic('out')) ? describe(proceed) : proceed();
  await rig.createTopics({ in: { partitions: 2 }, out: {} });
  const app = await rig.start(counting(rig.id), { hooks: { describeTopics } });
  hasStarted = true;
  return app;
}

for (const code of ['TIMEOUT', 'BROKERS_UNREACHABLE']) {
  testInMemory(`${code} is a warning, and the app goes on`, async (rig) => {
    const app = await startWith(rig, () => Promise.reject(new StreambedError(code, 'No answer')));
    await eventually(() => app.warnings.length > 1 || app.errors.length > 0);
    expect([app.errors, app.warnings[0]]).toEqual([[], expect.stringContaining('No answer')]);
    await rig.append('in', [{ key: 'a', value: 'a' }]);
    await app.drain();
    expect(rowsOf(app, 'counts')).toEqual({ a: 1 });
  });
}

testInMemory('a sink that has grown is written in all its partitions', async (rig) => {
  await rig.createTopics({ in: {}, out: { partitions: 2 } });
  let looks = 0;
  const describeTopics = async (proceed, names) => {
    const topics = await proceed();
    const sink = rig.topic('out');
    if (names.includes(sink) && looks++ === 0)
      topics.set(sink, { ...topics.get(sink), partitions: 1 });
    return topics;
  };
  const app = await rig.start(counting(rig.id), { hooks: { describeTopics } });
  await eventually(() => looks > 2);
  await rig.append(
    'in',
    [...'abcdefgh'].map((key) => ({ key, value: key })),
  );
  await app.drain();
  expect((await rig.read('out', 1)).length).toBeGreaterThan(0);
});

testInMemory('a topic that is gone stops the app', async (rig) => {
  const app = await startWith(rig, async () => new Map());
  await eventually(() => app.errors.length > 0);
  expect(app.errors).toMatchObject([{ code: 'MISSING_TOPIC' }]);
});

testInMemory('a look that waits for a broker holds no rebalance back', async (rig) => {
  const [asked, answered] = [waiting.deferred(), waiting.deferred()];
  rig.atEnd(() => answered.resolve());
  await startWith(rig, (proceed) => {
    asked.resolve();
    return answered.promise.then(() => proceed());
  });
  await asked.promise;
  const second = await rig.start(counting(rig.id), { stateDir: rig.path('second') });
  await eventually(() => second.restores.length > 0, { timeoutMs: 20_000 });
  expect(second.restores[0]).toMatchObject({ store: 'counts' });
});
