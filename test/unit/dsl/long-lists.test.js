// A long list from flatMap() or flatMapValues() is forwarded in steps, with the same results.
'use strict';
const { Serdes, Windows } = require('streambed');
const { TopologyTestDriver } = require('streambed/testing');
const { TaskPauses } = require('../../../dist/runtime/task/pauses');
const { StreambedError } = require('../../../dist/support/errors');
const { testInMemory } = require('../../support/rig');
const { text, topologyOf } = require('./support');

const value = { value: Serdes.string };
const LONG = 1300;

afterEach(() => jest.restoreAllMocks());

function* numbered(prefix, count) {
  for (let index = 0; index < count; index++) yield `${prefix}.${index}`;
}

/** It reads its record only as it goes. */
function* lazily(prefix, _key, record) {
  for (const item of numbered(prefix, LONG)) yield `${item}@${record.timestamp}`;
}

const expand = (stream, mapper) => stream.flatMapValues(mapper, value);
const marked = (stream, mark) => stream.mapValues((item) => `${mark} ${item}`, value);
const passOn = (context) => ({ process: (_key, item) => context.forward(item) });

const SHAPES = {
  'a generator': (stream) => expand(stream, lazily),
  'an array of pairs': (stream) =>
    stream.flatMap((key, item) => [...numbered(item, LONG)].map((each) => [each, key]), text),
  'siblings before and after': (stream) =>
    marked(stream, 'before')
      .merge(expand(stream, lazily))
      .merge(expand(marked(stream, 'also'), lazily))
      .merge(marked(stream, 'after')),
  'long lists within a short one, beside a sibling'(stream) {
    const outer = expand(stream, (item) => [...numbered(item, 3)]);
    return expand(outer, lazily).merge(outer);
  },
  'short lists within a long one': (stream) =>
    expand(expand(stream, lazily), (item) => numbered(item, 2)),
  'a list below a cache': (stream) =>
    expand(
      stream
        .groupByKey()
        .reduce((all, item) => all + item)
        .toStream(),
      lazily,
    ),
  'a generator that throws, and is skipped': (stream) =>
    expand(stream, function* (item) {
      yield* numbered(item, LONG);
      throw new Error('Enough');
    }).merge(marked(stream, 'after')),
};

async function drive(define) {
  jest.spyOn(console, 'warn').mockReturnValue();
  const { mock } = jest.spyOn(TaskPauses.prototype, 'putOff');
  const driver = new TopologyTestDriver(
    topologyOf((stream) => define(stream).to('out')),
    { errorHandlers: { processing: 'skip' } },
  );
  const input = driver.input('in', text);
  for (const [item, timestamp] of Object.entries({ a: 100, b: 105, c: 102 }))
    input.pipe('key', item, timestamp);
  const records = driver.output('out', text).read();
  await driver.close();
  const pauses = mock.calls.length;
  jest.restoreAllMocks();
  return { pauses, lines: records.map((each) => `${each.key} ${each.value} ${each.timestamp}`) };
}

test.each(Object.keys(SHAPES))('pauses change neither results nor order: %s', async (name) => {
  const paused = await drive(SHAPES[name]);
  const whole = await drive((stream) => SHAPES[name](stream.processValues(passOn, value)));
  expect(whole.pauses).toBe(0);
  expect(paused.pauses).toBeGreaterThan(3);
  expect(paused.lines.length).toBeGreaterThanOrEqual(3 * LONG);
  expect(paused.lines).toEqual(whole.lines);
});

test('a list does not pause if it is short, or if it reads a table that is written above it', async () => {
  const short = (stream) => expand(stream, (item) => numbered(item, 100));
  expect(await drive(short)).toMatchObject({ pauses: 0 });
  const reading = (stream) => {
    const table = stream.toTable();
    return expand(table.toStream(), lazily).join(table, (item, row) => item + row, value);
  };
  expect(await drive(reading)).toMatchObject({ pauses: 0 });
});

const REUSING = {
  'a join': (stream, reuse) =>
    stream.join(marked(stream, 'right'), (left, right) => reuse(left + right), {
      window: { beforeMs: 100, afterMs: 100 },
    }),
  'overlapping windows': (stream, reuse) =>
    stream
      .groupByKey()
      .windowedBy(Windows.hopping({ sizeMs: 30, advanceMs: 10, graceMs: 100 }))
      .aggregate(
        () => ({ item: '' }),
        (_key, item, total) => reuse(total.item + item),
        { value: Serdes.json(), store: { name: 'windows', caching: false } },
      )
      .toStream()
      .selectKey((window) => window.key, { key: Serdes.string }),
};

test.each(Object.keys(REUSING))(
  'a list sees each result of %s that reuses one object',
  async (name) => {
    const driveWith = (reuse) =>
      drive((stream) => {
        let count = 0;
        const results = REUSING[name](stream, (item) => reuse(`${item}${count++}`));
        return expand(results, (result) => numbered(result.item, LONG));
      });
    const scratch = {};
    const reused = await driveWith((item) => Object.assign(scratch, { item }));
    expect(reused.lines.length).toBe(9 * LONG);
    expect(reused.lines).toEqual((await driveWith((item) => ({ item }))).lines);
  },
);

async function topologyOn(rig, partitions, define) {
  await rig.createTopics({ in: { partitions }, out: {} });
  await rig.append(
    'in',
    Array.from({ length: partitions }, (_, partition) => ({ key: 'key', value: 'a', partition })),
  );
  return topologyOf((_stream, builder) => define(builder.stream(rig.topic('in'), text)));
}

testInMemory('the event loop runs during a list, and no other task does', async (rig) => {
  const events = [];
  const topology = await topologyOn(rig, 3, (stream) =>
    expand(stream, function* () {
      let hasTurned = false;
      setImmediate(() => (hasTurned = true));
      events.push('begin');
      for (let count = 0; !hasTurned && count < 1e7; count++) yield '';
      yield* numbered('', 20_000);
      events.push(hasTurned ? 'end' : 'blocked');
    }).foreach(() => undefined),
  );
  await rig.run(topology, { commitIntervalMs: 1 });
  expect(events).toEqual(['begin', 'end', 'begin', 'end', 'begin', 'end']);
});

testInMemory('a list waits while its output is not taken', async (rig) => {
  const item = 'x'.repeat(100_000);
  let [made, taken, mostHeld] = [0, 0, 0];
  const topology = await topologyOn(rig, 1, (stream) =>
    expand(stream, function* () {
      for (let count = 0; count < 1000; count++) {
        mostHeld = Math.max(mostHeld, (made += item.length) - taken);
        yield item;
      }
    }).to(rig.topic('out')),
  );
  // This producer takes nothing until it is asked to make room.
  let pendingBytes = 0;
  const join = async (proceed) =>
    Object.assign(
      Object.defineProperty(await proceed(), 'pendingBytes', { get: () => pendingBytes }),
      {
        send: (_topic, batch) => (pendingBytes += batch.length),
        makeRoom: async () => ([taken, pendingBytes] = [taken + pendingBytes, 0]),
      },
    );
  await rig.run(topology, { hooks: { join } });
  expect(made).toBe(100_000_000);
  expect(mostHeld).toBeLessThan(18 << 20);
});

testInMemory('a rollback within a list leaves nothing of that attempt', async (rig) => {
  const ended = [];
  let [attempts, made] = [0, 0];
  const topology = await topologyOn(rig, 1, (stream) => {
    const items = expand(stream, function* () {
      const attempt = ++attempts;
      try {
        for (const item of numbered(attempt, 20_000)) yield (made++, item);
      } finally {
        ended.push(attempt);
      }
    });
    items.to(rig.topic('out'));
    items.groupByKey().count({ store: 'counts' });
  });
  const send = (proceed) => {
    if (attempts === 1 && made > 8000) throw new StreambedError('COMMIT_REFUSED', 'Fenced');
    return proceed();
  };
  const app = await rig.run(topology, { hooks: { send }, stores: ['counts'] });
  expect(made).toBeLessThan(40_000);
  expect(ended).toEqual([1, 2]);
  expect(app.rows.counts).toEqual({ key: 20_000 });
  expect((await rig.read('out')).map((record) => String(record.value))).toEqual([
    ...numbered(2, 20_000),
  ]);
});
