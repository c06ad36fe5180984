// Processors across commits, crashes and restarts.
'use strict';
const { Serdes, Stores, StreamsBuilder } = require('streambed');
const { StreambedError } = require('../../../../dist/support/errors');
const { text, topologyOf } = require('../support');
const { cluster, readAll, sendAll } = require('../../runtime/instances');
const { GUARANTEES, testOnEmbeddedLog } = require('../../../support/rig');
const { eventually } = require('../../../support');

const topics = { in: { partitions: 1 }, out: { partitions: 1 } };
const counters = (name, options) =>
  Stores.keyValue(name, { key: Serdes.string, value: Serdes.long, ...options });
const add = (store, key) => store.put(key, (store.get(key) ?? 0) + 1);

testOnEmbeddedLog('restarts neither repeat nor miss a stream-time punctuation', async (rig) => {
  const counts = counters('counts');
  const builder = new StreamsBuilder();
  builder
    .stream(rig.topic('in'), text)
    .process(
      (context) => {
        const store = context.store(counts);
        context.schedule({ type: 'stream-time', intervalMs: 100 }, (time) =>
          context.forward(null, `${store.get('a')} at ${time}`),
        );
        return { process: (key) => add(store, key) };
      },
      { ...text, stores: [counts] },
    )
    .to(rig.topic('out'));
  const topology = builder.build();
  await rig.createTopics({ in: {}, out: {} });
  for (const times of [[10, 20], [30], [100, 150], [120, 420]]) {
    await rig.append(
      'in',
      times.map((timestamp) => ({ key: 'a', value: 'x', timestamp })),
    );
    await rig.run(topology, { guarantee: 'exactly-once' });
  }
  const output = await rig.read('out');
  expect(output.map(({ value }) => String(value))).toEqual(['1 at 10', '4 at 100', '7 at 420']);
});

describe.each(GUARANTEES)('under %s', (guarantee) => {
  test.each([true, false])(
    "with logging off, a punctuator's writes follow an unanswered commit (took effect: %s)",
    async (tookEffect) => {
      const ticks = counters('ticks', { logging: false });
      let wanted = 1;
      const tick = (context) => {
        const store = context.store(ticks);
        if ((store.get('n') ?? 0) >= wanted) return;
        add(store, 'n');
        context.forward(null, String(store.get('n')));
      };
      const supplier = (context) => {
        context.schedule({ type: 'wall-clock', intervalMs: 2 }, () => tick(context));
        return { process() {} };
      };
      const { memory, start } = cluster();
      const app = await start(
        topologyOf((stream) => stream.process(supplier, { ...text, stores: [ticks] }).to('out')),
        { topics, guarantee },
      );
      const output = () => memory.records('out').map(({ value }) => String(value));
      await eventually(() => output().length === 1, { intervalMs: 2 });
      let isArmed = false;
      app.log.intercept = async ({ name }, proceed) => {
        isArmed ||= name === 'deliver' && wanted === 2 && app.warnings.length === 0;
        if (name !== 'commitOffsets' && name !== 'commitTransaction') return proceed();
        if (!isArmed || (name === 'commitOffsets') === (guarantee === 'exactly-once'))
          return proceed();
        isArmed = false;
        if (tookEffect) await proceed();
        throw new StreambedError('COMMIT_REFUSED', 'The answer was lost');
      };
      wanted = 2;
      await eventually(() => app.warnings.length > 0, { intervalMs: 2 });
      wanted = 3;
      await eventually(() => output().includes('3'), { intervalMs: 2 });
      const repeats = !tookEffect && guarantee === 'at-least-once';
      if (repeats) expect([...new Set(output())]).toEqual(['1', '2', '3']);
      else expect(output()).toEqual(['1', '2', '3']);
    },
  );
});

test('a shared store is logged before one that feeds it, whichever was used first', async () => {
  const [totals, seen] = [counters('totals'), counters('seen')];
  const adding = (definition) => (context) => ({
    process(key, value) {
      add(context.store(definition), key);
      context.forward(key, value);
    },
  });
  const topology = topologyOf((stream) => {
    stream.process(adding(totals), { stores: [totals] });
    stream.process(adding(seen), { stores: [seen] }).process(adding(totals), { stores: [totals] });
  });
  const delivered = [];
  const intercept = ({ name, args }, proceed) => {
    if (name === 'deliver') delivered.push(args[0].topic);
    return proceed();
  };
  const app = await cluster().start(topology, { topics, intercept });
  await sendAll(app, 'in', [['a', 'x']]);
  await app.drain();
  const written = new Set(delivered.filter((topic) => topic !== 'app-streambed-control'));
  expect([...written]).toEqual(['in', 'app-totals-changelog', 'app-seen-changelog']);
});

test('a store that is used on both sides of a repartition makes one task of them', async () => {
  const counts = counters('counts');
  const counting = (context) => ({
    process(key, value) {
      add(context.store(counts), key);
      context.forward('again', value);
    },
  });
  const topology = topologyOf((stream) =>
    stream
      .process(counting, { ...text, stores: [counts] })
      .repartition()
      .process(counting, { stores: [counts] }),
  );
  const app = await cluster().start(topology, { topics: { in: { partitions: 2 } } });
  await sendAll(app, 'in', [
    ['a', 'x'],
    ['b', 'x'],
  ]);
  await app.drain();
  expect(Object.fromEntries(app.store('counts').all())).toEqual({ a: 1, b: 1, again: 2 });
});

test('commit() commits long before the interval, and a throwing close() is only logged', async () => {
  const supplier = (context) => ({
    process(key, value) {
      context.forward(key, value);
      context.commit();
    },
    close() {
      throw new Error('stuck');
    },
  });
  const app = await cluster().start(
    topologyOf((stream) => stream.process(supplier, text).to('out')),
    { topics, guarantee: 'exactly-once', commitIntervalMs: 60_000, transactionTimeoutMs: 90_000 },
  );
  await sendAll(app, 'in', [['a', 'x']]);
  await eventually(async () => (await readAll(app, 'out')).length === 1, { timeoutMs: 20_000 });
  await app.close();
  expect(app.warnings).toEqual(['A processor of task 0_0 threw as it closed: "stuck"']);
});
