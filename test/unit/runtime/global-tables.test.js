const { KafkaStreams, Serdes, StreamsBuilder } = require('streambed');
const { TopologyTestDriver } = require('streambed/testing');
const { eventually, temporaryDirectory } = require('../../support');
const { cluster, readAll, sendAll, text } = require('./instances');

const topics = {
  rates: { partitions: 3, config: { 'cleanup.policy': 'compact' } },
  in: { partitions: 2 },
};
const rates = Array.from({ length: 100 }, (_, index) => [`k${index}`, `v${index}`]);

function ratesOnly(serdes = text) {
  const builder = new StreamsBuilder();
  const table = builder.globalTable('rates', serdes);
  return { topology: builder.build(), table };
}

test('every instance holds the whole table, and follows it', async () => {
  const { start } = cluster();
  const { topology, table } = ratesOnly();
  const apps = [await start(topology, { topics }), await start(topology, { topics })];
  await sendAll(apps[0], 'rates', [...rates, ['k7', null], ['k8', 'new']]);
  for (const app of apps) {
    await app.drain();
    expect([...app.store(table).all()]).toHaveLength(99);
    expect([app.store(table).get('k7'), app.store(table).get('k8')]).toEqual([undefined, 'new']);
  }
});

test('nothing is processed until it is loaded, and the app is alive but not ready meanwhile', async () => {
  const { start, create } = cluster();
  const feeder = await start(ratesOnly().topology, { topics, applicationId: 'feeder' });
  await sendAll(feeder, 'rates', rates);
  await sendAll(feeder, 'in', rates);

  const builder = new StreamsBuilder();
  const table = builder.globalTable('rates', { ...text, store: 'rates' });
  builder
    .stream('in', text)
    .mapValues((_value, key) => app.store(table).get(key) ?? 'missing', { value: Serdes.string })
    .to('out');
  let release;
  const held = new Promise((resolve) => (release = resolve));
  const intercept = async ({ name, args }, proceed) => {
    if (name === 'fetch' && JSON.stringify(args).includes('rates')) await held;
    return proceed();
  };
  const app = create(builder.build(), { topics, intercept });
  const started = app.start();
  await eventually(() => app.state === 'restoring' && app.restores.length > 0);
  expect([app.isAlive(), app.isReady()]).toEqual([true, false]);
  expect(() => app.store(table).get('k1')).toThrow(
    expect.objectContaining({ code: 'STORE_NOT_READY' }),
  );
  release();
  await started;
  await app.drain();
  expect((await readAll(app, 'out')).map(({ key, value }) => [key, value]).sort()).toEqual(
    rates.toSorted(),
  );
  await app.close();
  expect([app.isAlive(), app.isReady()]).toEqual([false, false]);
});

test('a restart on the embedded log reads only what is new', async () => {
  const { topology, table } = ratesOnly();
  const options = {
    applicationId: 'app',
    stateDir: temporaryDirectory(),
    topics,
    logger: { info: () => undefined, warn: () => undefined },
  };
  const first = new KafkaStreams(topology, options);
  await first.start();
  await sendAll(first, 'rates', rates);
  await first.drain();
  await first.close();

  const second = new KafkaStreams(topology, options);
  const replayed = [];
  second.on(
    'restore',
    ({ phase, startOffset, endOffset }) =>
      phase === 'end' && replayed.push(endOffset - startOffset),
  );
  await second.start();
  expect([...second.store(table).all()]).toHaveLength(100);
  await second.close();
  expect(replayed).toEqual([0, 0, 0]);
});

test('a record that cannot be decoded stops the app, or is skipped if a handler says so', async () => {
  const { start } = cluster();
  const { topology, table } = ratesOnly({ key: Serdes.string, value: Serdes.json() });
  const skipping = await start(topology, { topics, errorHandlers: { deserialization: 'skip' } });
  await sendAll(skipping, 'rates', [
    ['a', '{'],
    ['b', '2'],
  ]);
  await skipping.drain();
  expect([...skipping.store(table).all()]).toEqual([['b', 2]]);
  await expect(start(topology, { topics })).rejects.toMatchObject({
    code: 'DESERIALIZATION_FAILED',
    topic: 'rates',
  });
});

test('the test driver fills it, and it takes neither logging nor caching', async () => {
  const { topology, table } = ratesOnly();
  const driver = new TopologyTestDriver(topology);
  driver.input('rates', text).pipe('a', '1', 5);
  expect(driver.store(table).getTimestamped('a')).toEqual({ value: '1', timestamp: 5 });
  await driver.close();
  expect(() =>
    new StreamsBuilder().globalTable('rates', { ...text, store: { logging: false } }),
  ).toThrow(/neither logging nor caching/);
});
