// What the comparison with Java cannot show: wrong options, changes in place, and what Java lacks.
'use strict';
const { Serdes, StreamsBuilder, Windows } = require('streambed');
const { TopologyTestDriver } = require('streambed/testing');
const { OutputBuffer } = require('../../../dist/runtime/records/output-buffer');
const { bufferValueSerde } = require('../../../dist/dsl/operators/buffer-value');
const { causeOf } = require('../../../dist/runtime/records/topic-records');
const { unpack } = require('../../support/records');
const { failure, text, topologyOf } = require('./support');

const tens = Windows.tumbling({ sizeMs: 10 });
const sessions = Windows.session({ gapMs: 10 });
const KINDS = {
  tumbling: tens,
  hopping: Windows.hopping({ sizeMs: 10, advanceMs: 5 }),
  sliding: Windows.sliding({ differenceMs: 10 }),
  session: sessions,
};
const drivers = [];

afterEach(() => Promise.all(drivers.splice(0).map((driver) => driver.close())));

/** `define` gives a table. `pipe` takes `key@time`s, and it and `wait` return the table's changes. */
function drive(define) {
  const seen = [];
  const nameOf = (key) => (key.window ? `${key.key} ${key.window.start}-${key.window.end}` : key);
  const topology = topologyOf((stream, builder) =>
    define(stream.groupByKey(), builder)
      .toStream()
      .foreach((key, value) => seen.push(`${nameOf(key)}: ${value}`)),
  );
  const driver = new TopologyTestDriver(topology);
  drivers.push(driver);
  return {
    pipe(records, topic = 'in') {
      for (const [key, time] of records.split(' ').map((record) => record.split('@')))
        driver.input(topic, text).pipe(key, time, Number(time));
      return seen.splice(0);
    },
    wait(ms) {
      driver.advanceWallClock(ms);
      return seen.splice(0);
    },
  };
}

describe('a wrong call', () => {
  const count = (windows, store) => (groups) => groups.windowedBy(windows).count({ store });
  const suppress = (options) => (groups) => count(tens)(groups).suppress(options);
  const graced = { graceMs: 5 };
  const same = (_key, _value, total) => total;

  test.each([
    [() => Windows.tumbling({ sizeMs: 0 }), 'sizeMs must be a whole number from 1'],
    [() => Windows.tumbling({ sizeMs: 5, advanceMs: 1 }), 'Use Windows.hopping()'],
    [() => Windows.hopping({ sizeMs: 5, advanceMs: 6 }), 'at most sizeMs (5), but is 6'],
    [() => Windows.hopping({ sizeMs: 1e6, advanceMs: 1 }), 'in 1000000 windows'],
    [() => Windows.session({ gapMs: 5, graceMs: -1 }), 'graceMs must be a whole number from 0'],
    [() => Windows.sliding(5), 'options must be an object'],
    [() => Serdes.windowed(Serdes.string, { sizeMs: 5 }), 'must be windows such as'],
    [(groups) => groups.windowedBy(tens, { emit: 'finals' }), 'Did you mean "final"?'],
    [count(tens, { timestamped: false }), 'timestamped does not apply to windows'],
    [suppress(), 'options.until must be one of'],
    [suppress({ until: 'time-limit' }), 'timeLimitMs must be a whole number'],
    [suppress({ until: 'window-closes', timeLimitMs: 1 }), 'Windows wait for their graceMs'],
    [suppress({ until: 'window-closes', whenFull: 'emit' }), 'sent early is not final'],
    [suppress({ until: 'window-closes', idleTimeoutMs: 1 }), 'options of windowedBy()'],
    [suppress({ until: 'window-closes', store: { caching: true } }), 'not apply to a buffer'],
  ])('to an option is refused: %#', (call, message) => {
    expect(() => drive(call)).toThrow(failure('INVALID_OPTION', message));
  });

  test.each([
    [Windows.tumbling({ sizeMs: 10, ...graced }), 14, '15: sizeMs (10) plus graceMs (5)'],
    [Windows.sliding({ differenceMs: 10, ...graced }), 24, '25: twice differenceMs (10) plus'],
    [sessions, 9, '10: gapMs (10) plus graceMs (0)'],
  ])('with too short a retention is refused: %#', (windows, retentionMs, least) => {
    expect(() => drive(count(windows, { name: 's', retentionMs }))).toThrow(
      failure(
        'INVALID_TOPOLOGY',
        `"s" has a retentionMs of ${retentionMs}, but its windows need ${least}`,
      ),
    );
    expect(drive(count(windows, { retentionMs: retentionMs + 1 })).pipe('a@20')).toHaveLength(1);
  });

  test.each([
    [(groups) => groups.windowedBy(10), 'INVALID_ARGUMENT', 'must be windows such as'],
    [
      (groups) => groups.windowedBy(sessions).aggregate(String, same, text),
      'INVALID_ARGUMENT',
      'The merger of aggregate() must be a function',
    ],
    [(groups) => groups.cogroup(same).cogroup({}, same), 'INVALID_ARGUMENT', 'a grouped stream'],
    [(groups) => groups.cogroup(same).cogroup(groups, same), 'INVALID_TOPOLOGY', 'twice'],
    [
      (groups) =>
        groups.cogroup(same).cogroup(new StreamsBuilder().stream('b', text).groupByKey(), same),
      'INVALID_TOPOLOGY',
      'another StreamsBuilder',
    ],
    [
      (_groups, builder) => {
        const [a, b] = ['a', 'b'].map((topic) => builder.stream(topic, text).groupBy(String, text));
        return a.cogroup(same).cogroup(b, same).aggregate(String, text);
      },
      'INVALID_TOPOLOGY',
      'Add { name }',
    ],
    [
      (groups) => groups.count().suppress({ until: 'window-closes' }),
      'INVALID_TOPOLOGY',
      'comes from windowedBy()',
    ],
    [
      (_groups, builder) =>
        builder
          .table('t', { ...text, store: { name: 't', historyRetentionMs: 5 } })
          .suppress({ until: 'time-limit', timeLimitMs: 1 }),
      'INVALID_TOPOLOGY',
      'versioned table',
    ],
  ])('is refused: %#', (call, code, message) => {
    expect(() => drive(call)).toThrow(failure(code, message));
  });
});

describe('a windowed key', () => {
  const key = { key: 'ab', window: { start: 60_000, end: 60_010 } };

  test.each([
    [tens, '6162000000000000ea60'],
    [sessions, '6162000000000000ea6a000000000000ea60'],
  ])("has Java's bytes: %#", (windows, hex) => {
    const serde = Serdes.windowed(Serdes.string, windows);
    expect(serde.serialize(key).toString('hex')).toBe(hex);
    expect(serde.deserialize(Buffer.from(hex, 'hex'))).toEqual(key);
    expect(() => serde.deserialize(Buffer.from('ab'))).toThrow(
      failure('DESERIALIZATION_FAILED', 'its 2 bytes do not end in'),
    );
    for (const bad of ['ab', { ...key, key: null }, { ...key, window: { start: 2, end: 1 } }])
      expect(() => serde.serialize(bad)).toThrow(failure('SERIALIZATION_FAILED', '0 <= start'));
  });

  test.each([
    ["by its inner key in a user's topic", false, 2],
    ['whole in a repartition topic', true, 7],
  ])('is hashed %s', (_name, internal, partition) => {
    const outputs = new OutputBuffer();
    outputs.declare('t', 12);
    const sink = { ...text, key: Serdes.windowed(Serdes.string, tens), topic: { internal } };
    outputs.createSink(sink, 't', false)(key, 'v', causeOf(1));
    const sent = [];
    outputs.sendTo({ send: (_topic, batch) => sent.push(...unpack(batch)) });
    expect(sent).toMatchObject([{ partition }]);
  });
});

test.each(Object.keys(KINDS))('a total of %s windows may be changed in place', (kind) => {
  const run = (append) =>
    drive((groups) =>
      groups
        .windowedBy(KINDS[kind])
        .aggregate(
          Array,
          (_key, value, total) => append(total, [value]),
          ...(kind === 'session' ? [(_key, left, right) => append(right, left)] : []),
          { value: Serdes.json(), store: { caching: false, retentionMs: 100 } },
        )
        .groupBy(({ key }, total) => [key, total.join()], text)
        .reduce(
          (log, value) => `${log} +${value}`,
          (log, value) => `${log} -${value}`,
        ),
    ).pipe('a@3 a@8 a@5 a@25 a@29 a@27 a@33');
  const inPlace = run((total, more) => (total.push(...more), total));
  expect(inPlace.at(-1)).toContain(' -');
  expect(inPlace).toEqual(run((total, more) => [...total, ...more]));
});

describe.each([true, false])('with caching %s, retention hides nothing', (caching) => {
  const count = (kind) =>
    drive((groups) => groups.windowedBy(KINDS[kind]).count({ store: { caching } }));

  test('of a session that is still open', () => {
    expect(count('session').pipe('a@0 b@0 a@10 b@10').at(-1)).toBe('b 0-10: 2');
  });

  test('that a sliding window needs', () => {
    expect(count('sliding').pipe('a@20 b@29 b@30 a@30').at(-1)).toBe('a 20-30: 2');
    expect(count('sliding').pipe('a@19 b@29 b@30 a@29')).toContain('a 20-30: 1');
  });
});

describe('final results', () => {
  const finalCount = (windows) => (groups) => groups.windowedBy(windows, { emit: 'final' }).count();

  test.each([
    ['tumbling', ['a 0-10: 2']],
    ['hopping', ['a 0-10: 2']],
    ['sliding', ['a 0-10: 2', 'a 2-12: 1']],
    ['session', ['a 1-2: 2']],
  ])('of %s windows are sent even if time jumps past their retention', (kind, results) => {
    expect(drive(finalCount(KINDS[kind])).pipe('a@1 a@2 b@86400000')).toEqual(results);
  });

  test('never hold a session that was sent already', () => {
    const { pipe } = drive((groups) =>
      groups.windowedBy(sessions, { emit: 'final' }).count({ store: { retentionMs: 1000 } }),
    );
    expect(pipe('a@1 b@12')).toEqual(['a 1-1: 1']);
    expect(pipe('a@9 c@100')).toEqual(['a 9-9: 1', 'b 12-12: 1']);
  });

  test.each([
    ['final', ['a 0-10: 2']],
    ['updates', ['a 0-10: 1', 'a 0-10: 2', 'a 10-20: 1']],
  ])("of a cogroup's window do not start afresh for a stream that lags (%s)", (emit, results) => {
    const add = (_key, _value, total) => total + 1;
    const { pipe } = drive((groups, builder) =>
      groups
        .cogroup(add)
        .cogroup(builder.stream('slow', text).groupByKey(), add)
        .windowedBy(tens, { emit })
        .aggregate(Number, { value: Serdes.long }),
    );
    expect([...pipe('a@1', 'slow'), ...pipe('a@2 a@15')]).toEqual(results);
    expect(pipe('a@3', 'slow')).toEqual([]);
  });
});

describe.each([
  [
    'emit',
    (groups, windows) => groups.windowedBy(windows, { emit: 'final', idleTimeoutMs: 2 }).count(),
  ],
  [
    'suppress',
    (groups, windows) =>
      groups.windowedBy(windows, { idleTimeoutMs: 2 }).count().suppress({ until: 'window-closes' }),
  ],
])('quiet input, with %s,', (_name, define) => {
  test('closes a window when its time would have come, and for good', () => {
    const { pipe, wait } = drive((groups) => define(groups, tens));
    expect([...pipe('a@2'), ...wait(6), ...pipe('a@3'), ...wait(5)]).toEqual([]);
    expect(wait(2)).toEqual(['a 0-10: 2']);
    expect([...wait(1000), ...pipe('a@9'), ...wait(1000)]).toEqual([]);
    // Time went no further than was needed.
    expect([...pipe('a@10'), ...wait(10)]).toEqual(['a 10-20: 1']);
  });

  test('ends a session', () => {
    const { pipe, wait } = drive((groups) => define(groups, sessions));
    expect([...pipe('a@2 a@4'), ...wait(10)]).toEqual([]);
    expect(wait(50)).toEqual(['a 2-4: 2']);
    expect([...pipe('a@6'), ...wait(50)]).toEqual(['a 6-6: 1']);
  });
});

describe('suppress', () => {
  const limited = (options) => (groups) =>
    groups.count().suppress({ until: 'time-limit', timeLimitMs: 10, name: 'calm', ...options });

  test('empties its buffer when input is quiet, but only if asked to', () => {
    const [asked, usual] = [{ idleTimeoutMs: 5 }, {}].map((options) => drive(limited(options)));
    expect([...asked.pipe('a@1 a@2 b@8'), ...asked.wait(5)]).toEqual(['a: 2']);
    expect(asked.wait(5)).toEqual(['b: 1']);
    expect([...usual.pipe('a@1'), ...usual.wait(1000)]).toEqual([]);
  });

  test.each([
    [{ maxRecords: 2 }, '"calm" holds 3 keys in task 0_0, and its maxRecords is 2'],
    [{ maxBytes: 100 }, '"calm" holds 117 bytes in task 0_0, and its maxBytes is 100'],
  ])('fails when full if it may not emit early: %j', (limit, message) => {
    const { pipe } = drive(limited({ ...limit, whenFull: 'fail' }));
    expect(pipe('a@1 b@2 c@11')).toEqual(['a: 1']);
    expect(() => pipe('d@11')).toThrow(failure('BUFFER_FULL', message));
  });

  test('reads the format of Kafka 2.3, and refuses older ones', () => {
    const context = '000000000000ee48 0000000000000005 00000001 74 00000000 00000000';
    const change = '0000000a 00000001 6f 00000001 6e';
    const time = '000000000000ea60';
    const read = (...parts) =>
      bufferValueSerde(Serdes.string).deserialize(
        Buffer.from(parts.join('').replaceAll(' ', ''), 'hex'),
      );
    const held = read(context, change, '00000001 70', time);
    expect([held.priorValue, held.value, held.time]).toEqual(['p', 'n', 60_000]);
    expect(held.record(() => -1)).toMatchObject({ timestamp: 61_000, offset: 5, topic: 't' });
    expect(() => read(time, context, change)).toThrow(
      failure('DESERIALIZATION_FAILED', 'since 2.3'),
    );
  });
});
