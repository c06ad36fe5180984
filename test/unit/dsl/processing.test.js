// What the comparison with Java cannot show: JavaScript's values, and wrong callbacks.
'use strict';
const { Serdes } = require('streambed');
const { TopologyTestDriver } = require('streambed/testing');
const { run } = require('../../support');
const { failure, text, topologyOf } = require('./support');

const same = (value) => value;
const pair = (key, value) => [key, value];
const counts = { key: Serdes.string, value: Serdes.long };
const drivers = [];

afterEach(() => Promise.all(drivers.splice(0).map((driver) => driver.close())));

/** Pipes `[key, value]` pairs into the topic `in`, and returns a reader of topics. */
function pipeThrough(define, records = [['k', 'v']], topic = 'in') {
  const driver = new TopologyTestDriver(topologyOf(define), { applicationId: 'app' });
  drivers.push(driver);
  for (const [key, value] of records) driver.input(topic, text).pipe(key, value, 1000);
  return (name = 'out', serdes = text) =>
    driver
      .output(name, serdes)
      .read()
      .map(({ key, value }) => [key, value]);
}

describe('a count of values with no known serde', () => {
  const countBy = (mapper) => (lines) =>
    lines
      .flatMapValues(mapper)
      .groupBy((_key, word) => String(word), { key: Serdes.string })
      .count({ store: 'counts' })
      .toStream()
      .to('out');

  test('carries them with the last serde upstream', () => {
    const read = pipeThrough(
      countBy((line) => line.split(' ')),
      [
        [null, 'a b'],
        [null, 'a'],
      ],
    );
    expect(read('out', counts)).toEqual([
      ['a', 1],
      ['b', 1],
      ['a', 2],
    ]);
    expect(read('app-counts-repartition')).toEqual([
      ['a', 'a'],
      ['b', 'b'],
      ['a', 'a'],
    ]);
  });

  test('names the option to add if that serde does not fit', () => {
    expect(() => pipeThrough(countBy((line) => [line.length]))).toThrow(
      failure('SERIALIZATION_FAILED', 'Add { value: <serde> } to the options of flatMapValues()'),
    );
  });
});

describe('callbacks', () => {
  const nothing = () => undefined;

  test.each([
    ['mapValues', nothing, ['k', null]],
    ['selectKey', nothing, [null, 'v']],
    ['map', () => [undefined, undefined], [null, null]],
    ['flatMap', () => new Map([[undefined, undefined]]), [null, null]],
    ['flatMapValues', () => [undefined].values(), ['k', null]],
  ])('undefined from %s is null', (operator, callback, expected) => {
    const seen = [];
    pipeThrough((stream) =>
      stream[operator](callback).foreach((key, value) => seen.push([key, value])),
    );
    expect(seen).toStrictEqual([expected]);
  });

  test('get the record last', () => {
    const seen = [];
    const spy =
      (result) =>
      (...parts) => {
        const { topic, partition, offset, timestamp, headers } = parts.pop();
        expect({ topic, partition, offset, timestamp, headers }).toEqual({
          topic: 'in',
          partition: 0,
          offset: 0,
          timestamp: 1000,
          headers: [],
        });
        seen.push(parts);
        return result;
      };
    pipeThrough((stream) =>
      stream
        .filter(spy(true))
        .mapValues(spy('w'))
        .groupByKey()
        .aggregate(() => 'start', spy('total'), text)
        .mapValues(spy('x')),
    );
    expect(seen).toEqual([
      ['k', 'v'],
      ['v', 'k'],
      ['k', 'w', 'start'],
      ['total', 'k'],
    ]);
  });

  test.each([
    ['map', () => ({ key: 'k', value: 'v' }), 'must give a [key, value] pair, but gave an object'],
    ['map', () => ['k'], 'but gave an array of 1'],
    ['flatMap', () => ['k', 'v'], 'must give a [key, value] pair, but gave a string'],
    ['flatMap', nothing, '[] for no records'],
    ['flatMapValues', same, 'but gave a string'],
    ['flatMapValues', () => ({}), 'but gave an object'],
  ])('%s refuses a result of the wrong shape, case %#', (operator, callback, message) => {
    expect(() => pipeThrough((stream) => stream[operator](callback))).toThrow(
      failure('PROCESSING_FAILED', message),
    );
  });

  const later = async () => 'v';
  const regrouped = (stream) => stream.toTable().groupBy(pair, text);

  test.each([
    ...[
      'filter',
      'filterNot',
      'map',
      'mapValues',
      'flatMap',
      'flatMapValues',
      'selectKey',
      'peek',
      'foreach',
      'groupBy',
    ].map((operator) => [`${operator}()`, (s) => s[operator](later)]),
    ...['filter', 'filterNot', 'mapValues', 'groupBy'].map((operator) => [
      `${operator}()`,
      (s) => s.toTable()[operator](later),
    ]),
    ['map()', (s) => s.map((key) => [key, later()])],
    ['mapValues()', (s) => s.mapValues(() => ({ then: same }))],
    ['flatMap()', (s) => s.flatMap(() => [later()])],
    ['flatMapValues()', (s) => s.flatMapValues(() => ['v', later()])],
    [
      'flatMapValues()',
      (s) =>
        s.flatMapValues(async function* () {
          yield 'v';
        }),
    ],
    ['split()', (s) => s.split({ a: later })],
    ['reduce()', (s) => s.groupByKey().reduce(later)],
    ['initializer of aggregate()', (s) => s.groupByKey().aggregate(later, same, text)],
    ['aggregate()', (s) => s.groupByKey().aggregate(() => '', later, text)],
    ['reduce()', (s) => regrouped(s).reduce(same, later)],
    ['aggregate()', (s) => regrouped(s).aggregate(() => '', same, later, text)],
    ['partitioner of to()', (s) => s.to('out', { partitioner: later })],
    ['partitioner of repartition()', (s) => s.repartition({ partitioner: later })],
  ])('a promise from %s is refused, case %#', (culprit, define) => {
    expect(() =>
      pipeThrough(define, [
        ['k', 'v'],
        ['k', 'w'],
      ]),
    ).toThrow(
      failure('ASYNC_CALLBACK', `${culprit} returned a promise, but processing is synchronous`),
    );
  });

  test('a promise from a timestamp extractor is refused', () => {
    expect(() =>
      pipeThrough(
        (_s, builder) => builder.stream('t', { ...text, timestamp: later }),
        [['k', 'v']],
        't',
      ),
    ).toThrow(failure('ASYNC_CALLBACK', 'timestamp extractor'));
  });

  test('refused promises leave no unhandled rejection', async () => {
    const script = `
      const { Serdes, StreamsBuilder } = require('streambed');
      const { TopologyTestDriver } = require('streambed/testing');
      const text = { key: Serdes.string, value: Serdes.string };
      const fail = async () => { throw new Error('rejected'); };
      for (const define of [
        (s) => s.foreach(fail),
        (s) => s.map(() => [fail(), fail()]),
        (s) => s.flatMapValues(() => [fail(), fail()]),
        (s) => s.flatMap(() => [['k', fail()], [fail(), 'v']]),
        (s) => s.to('out', { value: { serialize: fail, deserialize: fail } }),
      ]) {
        const builder = new StreamsBuilder();
        define(builder.stream('in', text));
        const driver = new TopologyTestDriver(builder.build());
        try { driver.input('in', text).pipe('k', 'v'); } catch (error) { console.log(error.code); }
        driver.close();
      }`;
    expect(await run(process.execPath, ['-e', script])).toMatchObject({
      status: 0,
      stdout: 'ASYNC_CALLBACK\n'.repeat(5),
    });
  });
});

describe('grouped tables', () => {
  const updates = [
    ['k', 'a'],
    ['k', 'b'],
  ];

  const isoDate = {
    serialize: (date) => Buffer.from(date.toISOString()),
    deserialize: (bytes) => new Date(String(bytes)),
  };

  test.each([
    ['equal objects', () => ({ a: [1], b: null }), Serdes.json(), [1, 1]],
    ['equal bytes', () => Buffer.from('g'), Serdes.bytes, [1, 1]],
    [
      'objects that differ',
      (v) => (v === 'a' ? { x: 1, y: 2 } : { x: 2, y: 1 }),
      Serdes.json(),
      [1, 0, 1],
    ],
    ['dates that differ', (v) => new Date(v === 'a' ? 1 : 2), isoDate, [1, 0, 1]],
  ])('compare keys by content: %s', (_name, keyOf, key, expected) => {
    const read = pipeThrough(
      (stream) =>
        stream
          .toTable()
          .groupBy((_k, v) => [keyOf(v), v], { key })
          .count()
          .toStream()
          .to('out'),
      updates,
    );
    expect(read('out', counts).map(([, count]) => count)).toEqual(expected);
  });

  test.each([true, false])(
    'subtract the true old row of an aggregate changed in place, caching %p',
    (caching) => {
      const read = pipeThrough(
        (stream) => {
          const append = (_key, value, list) => {
            list.push(value);
            return list;
          };
          stream
            .groupByKey()
            .aggregate(() => [], append, { value: Serdes.json(), store: { caching } })
            .groupBy((_key, list) => ['all', list.length], counts)
            .reduce(
              (total, length) => total + length,
              (total, length) => total - length,
            )
            .toStream()
            .to('out');
        },
        [...updates, ['l', 'c']],
      );
      expect(read('out', counts).map(([, total]) => total)).toEqual([1, 2, 3]);
    },
  );
});

test('two streams of one topic each get every record', () => {
  const read = pipeThrough((stream, builder) => {
    stream.to('out');
    builder
      .stream('in', text)
      .mapValues((value) => `${value}2`)
      .to('out', text);
  });
  expect(read()).toEqual([
    ['k', 'v'],
    ['k', 'v2'],
  ]);
});

test('a store without timestamps gives each result the time of its input', () => {
  const seen = [];
  const topology = topologyOf((stream) =>
    stream
      .groupByKey()
      .count({ store: { timestamped: false } })
      .toStream()
      .foreach((_key, _count, record) => seen.push(record.timestamp)),
  );
  drivers.push(new TopologyTestDriver(topology));
  for (const timestamp of [20, 10]) drivers[0].input('in', text).pipe('k', 'v', timestamp);
  expect(seen).toEqual([20, 10]);
});
