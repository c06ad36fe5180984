// The rules of async calls within one task.
'use strict';
const { setImmediate: nextTurn } = require('node:timers/promises');
const { Serdes } = require('streambed');
const { TopologyTestDriver } = require('streambed/testing');
const { failure, text, topologyOf } = require('../support');
const { heldCalls } = require('./support');

const drivers = [];
afterEach(() => Promise.all(drivers.splice(0).map((driver) => driver.close())));

function mapping(mapper, options, driverOptions) {
  const driver = new TopologyTestDriver(
    topologyOf((stream) =>
      stream.mapValuesAsync(mapper, { value: Serdes.string, name: 'calls', ...options }).to('out'),
    ),
    driverOptions,
  );
  drivers.push(driver);
  const { pipe } = driver.input('in', text);
  return {
    driver,
    pipe,
    /** The first letter of each value is its key. */
    pipeAll: (...values) => values.forEach((value) => pipe(value[0], value)),
    output: () =>
      driver
        .output('out', text)
        .read()
        .map(({ value }) => value),
  };
}

test("a result keeps its record's key, timestamp and headers, and undefined becomes null", async () => {
  const seen = [];
  const { driver, pipe } = mapping(async (value, key, context) => {
    await nextTurn();
    const { topic, partition, offset, timestamp, headers } = context;
    seen.push({ key, topic, partition, offset, timestamp, headers });
    return value?.toUpperCase();
  });
  const headers = [{ key: 'h', value: Buffer.from('x') }];
  pipe('a', 'one', 5, headers);
  pipe(null, null, 7);
  await driver.drain();
  expect(driver.output('out', text).read()).toEqual([
    { key: 'a', value: 'ONE', timestamp: 5, headers },
    { key: null, value: null, timestamp: 7, headers: [] },
  ]);
  expect(seen).toEqual([
    { key: 'a', topic: 'in', partition: 0, offset: 0, timestamp: 5, headers },
    { key: null, topic: 'in', partition: 0, offset: 1, timestamp: 7, headers: [] },
  ]);
  expect([...driver.store('calls-store').all()]).toEqual([]);
});

test('a key has one call at a time, and waits for no other key', async () => {
  const held = heldCalls();
  const { driver, pipe, pipeAll, output } = mapping(held.mapper);
  pipeAll('a1', 'a2', 'b1');
  pipe(null, 'x');
  pipe(null, 'y');
  pipe('', 'e1');
  pipe('', 'e2');
  expect(held.values()).toEqual(['a1', 'b1', 'x', 'y', 'e1']);
  for (const { value, resolve } of held.calls.toReversed()) resolve(value);
  await held.until(7);
  for (const { value, resolve } of held.calls) resolve(value);
  await driver.drain();
  expect(output()).toEqual(['e1', 'y', 'x', 'b1', 'a1', 'e2', 'a2']);
});

test('concurrency bounds the calls, and maxPending the input that is taken', async () => {
  const held = heldCalls();
  const { driver, pipeAll, output } = mapping(held.mapper, { concurrency: 2, maxPending: 3 });
  pipeAll('a', 'b', 'c', 'd', 'e');
  expect(held.values()).toEqual(['a', 'b']);
  expect([...driver.store('calls-store').all()]).toHaveLength(3);
  const drained = driver.drain();
  for (let index = 0; index < 5; index++) {
    await held.until(Math.min(index + 2, 5));
    expect(held.calls).toHaveLength(Math.min(index + 2, 5));
    held.calls[index].resolve(String(index));
  }
  await drained;
  expect(output()).toEqual(['0', '1', '2', '3', '4']);
});

test('a task reads ahead past a slow key, but no further than keeps the calls busy', () => {
  const held = heldCalls();
  const { driver, pipe } = mapping(held.mapper, { concurrency: 2 });
  for (let index = 0; index < 600; index++) pipe(index < 300 ? 'slow' : `k${index}`, 'x');
  expect(held.calls.map(({ key }) => key)).toEqual(['slow', 'k300']);
  expect([...driver.store('calls-store').all()]).toHaveLength(300 + 1 + 256);
});

test('large records stop the input before maxPending does', () => {
  const held = heldCalls();
  const { pipe } = mapping(held.mapper);
  for (const key of 'abcdef') pipe(key, 'x'.repeat(4 << 20));
  expect(held.calls).toHaveLength(4);
});

test('latestOnly skips the values between the running call and the newest', async () => {
  const held = heldCalls();
  const { driver, pipe, pipeAll, output } = mapping(held.mapper, {
    latestOnly: true,
    concurrency: 1,
  });
  pipeAll('a1', 'b1', 'a2', 'b2', 'a3');
  pipe('b', null);
  expect([...driver.store('calls-store').all()]).toHaveLength(3);
  for (let index = 0; index < 3; index++) {
    await held.until(index + 1);
    held.calls[index].resolve(`${held.calls[index].context.offset}`);
  }
  await driver.drain();
  expect(held.values()).toEqual(['a1', null, 'a3']);
  expect(output()).toEqual(['0', '5', '4']);
});

test('a call gets a copy of its value, which neither it nor a sibling can change', async () => {
  const seen = [];
  const driver = new TopologyTestDriver(
    topologyOf((stream) => {
      const objects = stream.mapValues((value) => ({ value }), { value: Serdes.json() });
      objects.foreachAsync(async (_key, object) => void seen.push(object.value));
      objects.foreach((_key, object) => void (object.value = 'changed'));
    }),
  );
  drivers.push(driver);
  for (const value of ['1', '2']) driver.input('in', text).pipe('a', value);
  await driver.drain();
  expect(seen).toEqual(['1', '2']);
});

describe('a call that fails', () => {
  const boom = new Error('boom');
  const throwing = () => {
    throw boom;
  };

  test.each([
    ['rejects', () => Promise.reject(boom)],
    ['throws', throwing],
  ])('because it %s names its record, and its key goes no further', async (_how, fail) => {
    const mapper = jest.fn((value) => (value === 'a2' ? fail() : Promise.resolve(value)));
    const { driver, pipeAll } = mapping(mapper);
    pipeAll('a1', 'a2', 'a3');
    await expect(driver.drain()).rejects.toMatchObject({
      code: 'PROCESSING_FAILED',
      message: expect.stringContaining('mapValuesAsync() failed: "boom"'),
      cause: boom,
      topic: 'in',
      partition: 0,
      offset: 1,
    });
    expect(mapper).toHaveBeenCalledTimes(2);
  });

  test('by its timeout is aborted, goes to the handler, and its late result is ignored', async () => {
    const held = heldCalls();
    const processing = jest.fn(() => 'dead-letter');
    const { driver, pipeAll, output } = mapping(
      (value, ...rest) => (value === 'a1' ? held.mapper(value, ...rest) : value),
      { timeoutMs: 20, concurrency: 1 },
      { errorHandlers: { processing, deadLetterTopic: 'dead' } },
    );
    pipeAll('a1', 'a2', 'b1');
    const [{ context, resolve }] = held.calls;
    context.signal.addEventListener('abort', () => resolve('late'));
    await driver.drain();
    expect(context.signal.reason).toMatchObject({ code: 'TIMEOUT' });
    expect(processing.mock.calls).toEqual([
      [expect.objectContaining({ code: 'TIMEOUT', topic: 'in', partition: 0, offset: 0 })],
    ]);
    expect(output()).toEqual(['b1', 'a2']);
    expect(driver.output('dead', text).read()).toMatchObject([{ key: 'a', value: 'a1' }]);
  });

  test('further down names its record too', async () => {
    const { driver, pipeAll } = mapping(async () => 42);
    pipeAll('a1');
    await expect(driver.drain()).rejects.toMatchObject({ code: 'SERIALIZATION_FAILED', offset: 0 });
  });
});

test('closing aborts the running calls, starts no more, and ends a drain', async () => {
  const held = heldCalls();
  const { driver, pipeAll } = mapping(held.mapper, { concurrency: 1 });
  pipeAll('a1', 'b1');
  const drained = expect(driver.drain()).rejects.toMatchObject({ code: 'CLOSED' });
  await driver.close();
  await drained;
  expect(held.values()).toEqual(['a1']);
  expect(held.calls[0].context.signal.reason).toMatchObject({ code: 'CLOSED' });
});

test.each([
  [{ concurrency: 0 }, 'options.concurrency must be a whole number from 1'],
  [{ timeoutMs: Infinity }, 'options.timeoutMs must be'],
  [{ lastOnly: true }, 'Did you mean "latestOnly"?'],
  [{ store: { caching: true } }, 'takes only name, persistent and logging'],
])('the options %j are refused', (options, message) => {
  expect(() => topologyOf((stream) => stream.foreachAsync(async () => {}, options))).toThrow(
    failure('INVALID_OPTION', message),
  );
});

test('its input needs serdes, since pending calls are stored', () => {
  expect(() => topologyOf((stream) => stream.mapValues(Number).foreachAsync(jest.fn()))).toThrow(
    failure('INVALID_TOPOLOGY', 'Add { value: <serde> } to the options of mapValues()'),
  );
});
