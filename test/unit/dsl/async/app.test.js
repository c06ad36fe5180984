// Async calls across commits, crashes and rebalances.
'use strict';
const { setTimeout: sleep } = require('node:timers/promises');
const { Serdes, StreamsBuilder } = require('streambed');
const { StreambedError } = require('../../../../dist/support/errors');
const { text, topologyOf } = require('../support');
const { cluster, readAll, sendAll } = require('../../runtime/instances');
const { GUARANTEES, testOnEmbeddedLog } = require('../../../support/rig');
const { eventually, seededRandom } = require('../../../support');
const { heldCalls } = require('./support');

const topicsOf = (partitions) => ({ in: { partitions }, out: { partitions: 1 } });
const topics = topicsOf(1);
const keyed = (...values) => values.map((value) => [value[0], value]);
const valuesIn = async (app) => (await readAll(app, 'out')).map(({ value }) => value);
const until = (check) => eventually(check, { intervalMs: 2 });

const mapping = (mapper, options) =>
  topologyOf((stream) =>
    stream.mapValuesAsync(mapper, { value: Serdes.string, name: 'calls', ...options }).to('out'),
  );

async function committed(app, offset) {
  const at = [{ topic: 'in', partition: 0 }];
  await until(async () => (await app.log.committed(at))[0]?.offset === offset);
}

async function crash(app) {
  app.on('error', () => undefined);
  app.log.crash();
  app.log.expireTransaction();
  await app.close({ timeoutMs: 1 }).catch(() => undefined);
}

describe.each(GUARANTEES)('under %s', (guarantee) => {
  test('a restored count below the calls goes on counting', async () => {
    const { start } = cluster();
    const counting = topologyOf((stream) =>
      stream
        .mapValuesAsync(async (value) => value, { value: Serdes.string })
        .groupByKey()
        .count({ store: 'counts' }),
    );
    const records = Array.from({ length: 600 }, (_, index) => [`k${index}`, 'v']);
    for (const total of [1, 2]) {
      const app = await start(counting, { topics, guarantee });
      await sendAll(app, 'in', records);
      await app.drain();
      const counts = Array.from(app.store('counts').all(), ([, count]) => count);
      expect(counts).toEqual(records.map(() => total));
      await app.close();
    }
  });

  test('commits pass pending calls, and another instance reissues them in order', async () => {
    const { start } = cluster();
    const held = heldCalls();
    const first = await start(mapping(held.mapper), { topics, guarantee });
    await sendAll(first, 'in', keyed('a1', 'a2', 'a3', 'b1'));
    await committed(first, 4);
    expect(first.metrics().tasks).toMatchObject([{ pendingCalls: 4 }]);
    held.calls[0].resolve('a1 by the first');
    await until(async () => (await valuesIn(first)).length === 1);
    await until(() => [...first.store('calls-store').all()].length === 3);
    await first.close();
    expect(held.calls.slice(1).map(({ context }) => context.signal.aborted)).toEqual([true, true]);

    const reissue = async (value, _key, { topic, offset }) => `${value} from ${topic} ${offset}`;
    const second = await start(mapping(reissue, { concurrency: 1 }), { topics, guarantee });
    await second.drain();
    expect(await valuesIn(second)).toEqual([
      'a1 by the first',
      'a2 from in 1',
      'b1 from in 3',
      'a3 from in 2',
    ]);
    expect(second.metrics().tasks).toMatchObject([{ pendingCalls: 0 }]);
  });

  test("latestOnly delivers each key's newest value after a crash", async () => {
    const { start } = cluster();
    const held = heldCalls();
    const options = { topics, guarantee };
    const first = await start(mapping(held.mapper, { latestOnly: true }), options);
    await sendAll(first, 'in', keyed('a1', 'a2', 'b1'));
    await committed(first, 3);
    await sendAll(first, 'in', keyed('a3'));
    await committed(first, 4);
    await crash(first);

    const second = await start(
      mapping(async (value) => value, { latestOnly: true }),
      options,
    );
    await second.drain();
    expect(held.values()).toEqual(['a1', 'b1']);
    expect(await valuesIn(second)).toEqual(['a3', 'b1']);
  });

  test.each([true, false])(
    'a result outlives an unanswered commit with logging off (took effect: %s)',
    async (tookEffect) => {
      const held = heldCalls();
      const topology = topologyOf((stream) =>
        stream
          .mapValuesAsync(held.mapper, { value: Serdes.string })
          .groupByKey()
          .count({ store: { name: 'counts', logging: false } }),
      );
      const app = await cluster().start(topology, { topics, guarantee });
      await sendAll(app, 'in', keyed('a1'));
      await committed(app, 1);
      let faults = 1;
      app.log.intercept = async ({ name }, proceed) => {
        if (name !== (tookEffect ? 'commit' : 'flush') || faults-- <= 0) return proceed();
        if (tookEffect) await proceed();
        throw new StreambedError('COMMIT_REFUSED', 'The answer was lost');
      };
      held.calls[0].resolve('done');
      if (!tookEffect) await held.until(2).then(() => held.calls[1].resolve('done'));
      await until(() => app.warnings.length > 0);
      await app.drain();
      expect(app.store('counts').get('a')).toBe(1);
      expect(held.calls).toHaveLength(tookEffect ? 1 : 2);
    },
  );

  test.each([1, 2])('seed %i of crashes and refused commits loses nothing', async (seed) => {
    const random = seededRandom(seed);
    const { start } = cluster();
    const slowly = (value) => sleep(random.int(3), value);
    const delivered = new Map();
    const topology = topologyOf((stream) => {
      const results = stream
        .mapValuesAsync(slowly, { value: Serdes.string, concurrency: 8, maxPending: 20 })
        .mapValuesAsync(slowly, { value: Serdes.string });
      results.to('out');
      results
        .groupByKey()
        .count({ store: 'counts' })
        .toStream()
        .foreachAsync(
          async (key, count, { signal }) => {
            await sleep(random.int(8), undefined, { signal });
            delivered.set(key, count);
          },
          { latestOnly: true },
        );
    });
    const options = { topics: topicsOf(2), guarantee, commitIntervalMs: 3 };
    const records = Array.from({ length: 400 }, (_, index) => [`k${random.int(12)}`, `${index}`]);
    let app = await start(topology, options);
    await sendAll(app, 'in', records);
    for (let life = 0; life < 4; life++) {
      let steps = 5 + random.int(120);
      let hasFailed = false;
      const dying = app;
      dying.log.intercept = async ({ name }, proceed) => {
        const fails = steps-- <= 0 && !hasFailed && (life % 2 === 0 || name === 'commit');
        if (!fails) return proceed();
        if (life % 2 === 0) dying.on('error', () => undefined).log.crash();
        else if (random() < 0.5) await proceed();
        hasFailed = true;
        throw new StreambedError('COMMIT_REFUSED', 'The answer was lost');
      };
      await until(() => hasFailed || dying.metrics().tasks.every((task) => !task.pendingCalls));
      if (life % 2 === 1) continue;
      await crash(dying);
      app = await start(topology, options);
    }
    app.log.intercept = (_step, proceed) => proceed();
    await app.drain();

    const output = await readAll(app, 'out');
    for (const key of new Set(records.map(([key]) => key))) {
      const sent = records.filter((record) => record[0] === key).map(([, value]) => value);
      const got = output.filter((record) => record.key === key).map(({ value }) => value);
      const count = app.store('counts').get(key);
      expect(guarantee === 'exactly-once' ? got : [...new Set(got)]).toEqual(sent);
      expect(guarantee === 'exactly-once' ? count : Math.min(count, sent.length)).toBe(sent.length);
      expect(delivered.get(key)).toBe(count);
    }
  });
});

testOnEmbeddedLog('calls that a stop cuts off give one result each after it', async (rig) => {
  const topologyWith = (mapper) => {
    const builder = new StreamsBuilder();
    builder
      .stream(rig.topic('in'), text)
      .mapValuesAsync(mapper, { value: Serdes.string })
      .to(rig.topic('out'));
    return builder.build();
  };
  await rig.createTopics({ in: {}, out: {} });
  await rig.append(
    'in',
    keyed('a1', 'a2', 'a3').map(([key, value]) => ({ key, value })),
  );
  const held = heldCalls();
  const first = await rig.start(topologyWith(held.mapper), { guarantee: 'exactly-once' });
  await held.until(1);
  held.calls[0].resolve('first');
  await until(() => first.metrics().tasks[0].pendingCalls === 2);
  await first.close();
  for (let life = 0; life < 2; life++)
    await rig.run(
      topologyWith(async (value) => value),
      { guarantee: 'exactly-once' },
    );
  expect((await rig.read('out')).map(({ value }) => String(value))).toEqual(['first', 'a2', 'a3']);
});

test('the results of an aborted transaction are dropped, and its calls made again', async () => {
  const held = heldCalls();
  const app = await cluster().start(mapping(held.mapper), { topics, guarantee: 'exactly-once' });
  await sendAll(app, 'in', keyed('a1', 'b1'));
  await committed(app, 2);
  let faults = 1;
  app.log.intercept = ({ name }, proceed) =>
    name === 'commit' && faults-- > 0
      ? Promise.reject(new StreambedError('COMMIT_REFUSED', 'Refused'))
      : proceed();
  held.calls[0].resolve('aborted');
  await held.until(4);
  expect(held.calls[1].context.signal.aborted).toBe(true);
  held.calls[1].resolve('from the old task');
  for (const { value, resolve } of held.calls.slice(2)) resolve(value);
  await app.drain();
  expect(await valuesIn(app)).toEqual(['a1', 'b1']);
});

test("a revoked task's calls move with it, and drain() waits for them there", async () => {
  const { start } = cluster();
  const [old, moved] = [heldCalls(), heldCalls()];
  const options = { topics: topicsOf(2), guarantee: 'exactly-once' };
  const first = await start(mapping(old.mapper), options);
  for (const partition of [0, 1])
    await first.input('in', text).send('k', `${partition}`, { partition });
  await old.until(2);
  await start(mapping(moved.mapper), options);
  await moved.until(1);
  const [{ value }] = moved.calls;
  for (const call of old.calls) {
    expect(call.context.signal.aborted).toBe(call.value === value);
    call.resolve('first');
  }
  let isDrained = false;
  const drained = first.drain().then(() => (isDrained = true));
  await until(async () => (await valuesIn(first)).length === 1);
  await sleep(30);
  expect(isDrained).toBe(false);
  moved.calls[0].resolve('second');
  await drained;
  expect(await valuesIn(first)).toEqual(['first', 'second']);
});

test('one limit covers all tasks, and a full task reads no further', async () => {
  const held = heldCalls();
  const topology = mapping(held.mapper, { concurrency: 3, maxPending: 5 });
  const app = await cluster().start(topology, { topics: topicsOf(4) });
  await sendAll(
    app,
    'in',
    Array.from({ length: 80 }, (_, index) => [`k${index}`, 'v']),
  );
  await until(() => app.metrics().tasks.every(({ pendingCalls }) => pendingCalls === 5));
  await sleep(30);
  expect(app.metrics().tasks.map((task) => task.recordsProcessedTotal)).toEqual([5, 5, 5, 5]);
  expect(held.calls).toHaveLength(3);
});

test('drain() waits for the calls of earlier input only', async () => {
  const held = heldCalls();
  const app = await cluster().start(mapping(held.mapper), { topics });
  await sendAll(app, 'in', keyed('a1'));
  const drained = app.drain();
  await committed(app, 1);
  await sendAll(app, 'in', keyed('b1'));
  await held.until(2);
  held.calls[0].resolve('a1');
  await drained;
  expect(await valuesIn(app)).toEqual(['a1']);
});

test('a reissued call that fails still names its input record', async () => {
  const { create, start } = cluster();
  const first = await start(mapping(heldCalls().mapper), { topics });
  await sendAll(first, 'in', keyed('a1', 'b1'));
  await committed(first, 2);
  await first.close();
  const second = create(
    mapping(async (value) => (value === 'b1' ? Promise.reject(new Error('no')) : value)),
    { topics },
  );
  const failed = new Promise((resolve) => second.on('error', resolve));
  await second.start().catch(() => undefined);
  expect(await failed).toMatchObject({ code: 'PROCESSING_FAILED', topic: 'in', offset: 1 });
});
