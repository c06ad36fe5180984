// Work that outlasts its record or its commit must be neither forgotten nor repeated for ever.
'use strict';
const { setTimeout: sleep } = require('node:timers/promises');
const { Serdes, StreambedError, Windows } = require('streambed');
const { TopologyTestDriver } = require('streambed/testing');
const { failure, text, topologyOf } = require('../dsl/support');
const { cluster, readAll } = require('./instances');
const { eventually } = require('../../support');
const { operating, stall } = require('./operating');

const topics = { in: { partitions: 1 }, other: { partitions: 1 }, out: { partitions: 1 } };
const asText = { value: Serdes.string };
const valuesIn = async (app) => (await readAll(app, 'out')).map(({ value }) => value);
const send = (app, key, value, timestamp, topic = 'in') =>
  app.input(topic, text).send(key, value, { timestamp });

describe('drain()', () => {
  test('waits for calls whose input has been deleted', async () => {
    const calling = (call) =>
      topologyOf((stream) => stream.repartition().mapValuesAsync(call, asText).to('out'));
    const { start } = cluster();
    let isCalled = false;
    const first = await start(
      calling(() => new Promise(() => (isCalled = true))),
      { topics },
    );
    await send(first, 'a', 'x');
    await eventually(() => isCalled);
    await first.close();
    const second = await start(calling((value) => sleep(100, value)));
    await second.drain();
    expect(await valuesIn(second)).toEqual(['x']);
  });

  test('counts the steps of resumable work as progress', async () => {
    let steps = 0;
    const now = performance.now.bind(performance);
    const clock = jest.spyOn(performance, 'now').mockImplementation(() => now() + steps * 5000);
    const topology = operating((task) => (_key, _value, record) => {
      task.resume(record, () => {
        stall();
        return ++steps < 100;
      });
    });
    try {
      const app = await cluster().start(topology, { topics });
      await send(app, 'a', 'x');
      await app.drain();
    } finally {
      clock.mockRestore();
    }
    expect(steps).toBe(100);
  });
});

describe('input is not quiet while its records', () => {
  const counting = (above) =>
    topologyOf((stream, builder) =>
      above(stream, builder)
        .groupByKey()
        .windowedBy(Windows.tumbling({ sizeMs: 10 }), { emit: 'final', idleTimeoutMs: 20 })
        .count()
        .toStream()
        .map(({ key }, count) => [key, String(count)], text)
        .to('out'),
    );

  test('wait for async calls', async () => {
    let answer;
    const slow = new Promise((resolve) => (answer = resolve));
    const driver = new TopologyTestDriver(
      counting((stream) =>
        stream.mapValuesAsync((value) => (value === 'slow' ? slow : value), asText),
      ),
    );
    driver.input('in', text).pipe('a', 'quick', 1);
    await driver.drain();
    driver.input('in', text).pipe('a', 'slow', 2);
    driver.advanceWallClock(1000);
    answer('slow');
    await driver.drain();
    driver.advanceWallClock(1000);
    expect(driver.output('out', text).read()).toMatchObject([{ value: '2' }]);
    await driver.close();
  });

  test('wait in a cache', async () => {
    const topology = counting((stream) => stream.toTable({ store: 'latest' }).toStream());
    const { memory, start } = cluster();
    // Output must be visible without a commit.
    const guarantee = 'at-least-once';
    const app = await start(topology, { topics, guarantee, commitIntervalMs: 600_000 });
    await send(app, 'a', 'x', 1);
    await app.drain();
    await eventually(() => memory.records('out').length === 1);
    await send(app, 'b', 'x', 21);
    await eventually(() => memory.records('out').length === 2, { timeoutMs: 20_000 });
  });
});

test('a punctuator that keeps scheduling another in stream time is stopped', async () => {
  let runs = 0;
  const supplier = (context) => {
    const again = () => {
      const schedule = context.schedule({ intervalMs: 10, type: 'stream-time' }, () => {
        schedule.cancel();
        if (++runs < 1e6) again();
      });
    };
    return { init: again, process() {} };
  };
  const driver = new TopologyTestDriver(topologyOf((stream) => stream.process(supplier)));
  expect(() => driver.input('in', text).pipe('a', 'x', 5)).toThrow(
    failure('INVALID_STATE', 'is due at once'),
  );
  await driver.close().catch(() => undefined);
});

test('input whose every commit is refused stops the app, though other commits succeed', async () => {
  const intercept = async ({ name, args }, proceed) => {
    if (name === 'fetch') await sleep(20);
    if (name === 'commit' && args[0].some(({ offset }) => offset > 0))
      throw new StreambedError('COMMIT_REFUSED', 'The transaction took too long');
    return proceed();
  };
  const topology = topologyOf((stream) => stream.process(() => ({ process() {} })));
  const options = { topics, intercept, guarantee: 'exactly-once', requestTimeoutMs: 100 };
  const app = await cluster().start(topology, { ...options, commitIntervalMs: 1 });
  const errors = [];
  app.on('error', (error) => errors.push(error));
  await send(app, 'a', 'x');
  await eventually(() => errors.length > 0 || app.warnings.length > 100);
  expect(errors).toEqual([failure('COMMIT_REFUSED', 'took too long')]);
});

test('resumable work that holds commits does not make them wait for other such work', async () => {
  let left = 5000;
  const leftAtCommits = [];
  const topology = operating((task) => (_key, _value, record) => {
    task.resume(record, (copy) => {
      if (left === 5000) task.requestCommit();
      if (left > 4950) stall();
      task.resume(copy, () => false, { holdsCommits: true });
      return --left > 0;
    });
  });
  const intercept = ({ name, args }, proceed) => {
    if (name === 'commit' && args[0][0].offset > 0) leftAtCommits.push(left);
    return proceed();
  };
  const app = await cluster().start(topology, { topics, intercept, commitIntervalMs: 600_000 });
  await send(app, 'a', 'x');
  await eventually(() => leftAtCommits.length > 0);
  expect(leftAtCommits[0]).toBeGreaterThan(0);
});

describe('a waiting record that its serde no longer reads', () => {
  const refusing = (refused) => ({
    serialize: (value) => Buffer.from(value),
    deserialize(bytes) {
      if (refused.has(String(bytes))) throw new Error('Unreadable');
      return String(bytes);
    },
  });
  const JOINS = {
    streams: (left, builder) =>
      left.leftJoin(builder.stream('other', text), (value) => value, {
        window: { beforeMs: 5, afterMs: 5 },
        value: Serdes.string,
      }),
    'a stream and a table': (left, builder) =>
      left.leftJoin(
        builder.table('other', { ...text, store: { name: 't', historyRetentionMs: 1000 } }),
        (value) => value,
        { graceMs: 5, value: Serdes.string },
      ),
  };

  describe.each(Object.keys(JOINS))('in a join of %s', (name) => {
    async function start(part) {
      const refused = new Set();
      const serdes = { key: refusing(refused), value: refusing(refused) };
      const topology = topologyOf((_stream, builder) =>
        JOINS[name](builder.stream('left', serdes), builder).to('out', text),
      );
      const app = await cluster().start(topology, {
        topics: { ...topics, left: { partitions: 1 } },
        errorHandlers: { processing: 'skip' },
      });
      await send(app, 'key', 'value', 0, 'left');
      await app.drain();
      refused.add(part);
      const errors = [];
      app.on('error', (error) => errors.push(error));
      await Promise.all([10, 20, 30].map((time) => send(app, 'k', String(time), time, 'left')));
      return { app, errors };
    }

    test('is skipped alone, if the value is at fault', async () => {
      const { app } = await start('value');
      await app.drain();
      expect(await valuesIn(app)).toEqual(['10', '20']);
    });

    test('stops the app, if the key is', async () => {
      const { errors } = await start('key');
      await eventually(() => errors.length > 0);
      expect(errors).toEqual([failure('INVALID_STATE', 'Unreadable')]);
    });
  });
});
