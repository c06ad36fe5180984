// On a backlog, a join finds the rows that it would have found with live input.
const { setTimeout: sleep } = require('node:timers/promises');
const { Serdes, StreamsBuilder, Windows } = require('streambed');
const { partitionForKey } = require('../../../dist/log/partitioner');
const { MINUTE_MS, PAST_MS, unread } = require('./event-time');
const { testInMemory } = require('../../support/rig');
const { text } = require('./topologies');

const QUICK = { partitionIdleMs: 20 };
const PARTITIONS = 3;
const value = Serdes.string;

const recordOf = (key, content, offsetMs) => ({
  key,
  value: content,
  timestamp: PAST_MS + offsetMs,
  partition: partitionForKey(Buffer.from(key), 0, key.length, PARTITIONS),
});

/** Preloads the topics, and gives the last value of each key that `define`'s stream has. */
async function resultsOf(rig, input, define) {
  const topics = Object.keys(input).map((name) => [name, { partitions: PARTITIONS }]);
  await rig.createTopics({ ...Object.fromEntries(topics), out: {} });
  for (const [name, records] of Object.entries(input)) await rig.append(name, records);
  const builder = new StreamsBuilder();
  const stream = (name) => builder.stream(rig.topic(name), text);
  const table = (name, options) => builder.table(rig.topic(name), { ...text, ...options });
  define({ stream, table }).to(rig.topic('out'), text);
  await rig.run(builder.build(), { ...QUICK, errorHandlers: { late: 'fail' } });
  const records = await rig.read('out');
  return Object.fromEntries(records.map((record) => [record.key, record.value?.toString()]));
}

describe('a stream and a table keep their order', () => {
  /** The side that is `rekeyed` comes through a repartition topic. */
  async function joined(rig, rekeyed, rows, events) {
    await rig.createTopics({ rows: { partitions: 2 }, events: { partitions: 2 }, out: {} });
    await rig.append('rows', rows);
    await rig.append('events', events);
    const builder = new StreamsBuilder();
    const read = (name) => {
      const stream = builder.stream(rig.topic(name), text);
      return name === rekeyed ? stream.repartition({ name }) : stream;
    };
    read('events')
      .join(read('rows').toTable({ store: 'rows' }), (event, row) => `${event} ${row}`)
      .to(rig.topic('out'), text);
    const gate = unread(({ topic }) => topic === rig.topic(rekeyed));
    const app = await rig.start(builder.build(), { ...QUICK, hooks: gate.hooks });
    await sleep(15 * QUICK.partitionIdleMs);
    gate.release();
    await app.drain();
    return (await rig.read('out')).map(({ value }) => String(value));
  }

  // Murmur2 puts this key in the first of two partitions.
  const change = (offsetMs, value) => ({ key: 'a', value, timestamp: PAST_MS + offsetMs });

  testInMemory('when the rows are slow to come through a repartition', async (rig) => {
    const results = await joined(rig, 'rows', [change(0, 'row')], [change(1, 'event')]);
    expect(results).toEqual(['event row']);
  });

  testInMemory('when the stream is', async (rig) => {
    const rows = [change(0, 'old'), change(2, 'new'), change(4, null)];
    const events = [change(1, 'first'), change(3, 'second'), change(5, 'third')];
    expect(await joined(rig, 'events', rows, events)).toEqual(['first old', 'second new']);
  });
});

describe('a stream finds every row of a table that is', () => {
  const keys = Array.from({ length: 300 }, (_, index) => `key${index}`);
  const each = (offsetMs) => keys.map((key, index) => recordOf(key, key, 10 * index + offsetMs));
  const input = { left: each(0), right: each(1), events: each(2) };
  const row = (_event, found) => String(found);
  const first = (left) => left;
  const sources = {
    'a stored join': ({ table }) => table('left').join(table('right'), first, { value }),
    'mapped from a cached table': ({ table }) =>
      table('left', { store: 'left' }).mapValues(first, { value, store: 'mapped' }),
    'made from a cached aggregate': ({ stream }) =>
      stream('left').groupByKey().reduce(first).toStream().toTable(),
    'a join by foreign key': ({ table }) =>
      table('left').join(table('right'), first, { foreignKey: first, value }),
    'made by async calls': ({ stream }) =>
      stream('left')
        .mapValuesAsync((left) => sleep(2, left), { value })
        .toTable(),
  };
  const expected = Object.fromEntries(keys.map((key) => [key, key]));

  for (const [name, tableOf] of Object.entries(sources)) {
    testInMemory(name, async (rig) => {
      const define = (read) => read.stream('events').join(tableOf(read), row);
      expect(await resultsOf(rig, input, define)).toEqual(expected);
    });
  }

  testInMemory('regrouped from another that it is joined to', async (rig) => {
    const define = ({ stream, table }) => {
      const left = table('left');
      const regrouped = left.groupBy((key, found) => [key, found], text).count();
      return stream('events')
        .join(left, row, { value })
        .join(regrouped, (found, count) => found.repeat(count));
    };
    expect(await resultsOf(rig, input, define)).toEqual(expected);
  });
});

describe('a record from the future holds no other back in', () => {
  for (const side of ['rows', 'events']) {
    testInMemory(side, async (rig) => {
      const numbers = Array.from({ length: 20 }, (_, index) => index);
      const input = {
        rows: numbers.map((number) => recordOf('a', String(number), 2 * number)),
        events: numbers.map((number) => recordOf('a', String(number), 2 * number + 1)),
      };
      const timestamp = Date.now() + 50 * MINUTE_MS;
      const keys = Array.from({ length: 20 }, (_, index) => recordOf(`other${index}`, '', 0));
      const neighbour = keys.find(({ partition }) => partition === input.rows[0].partition);
      input[side].splice(3, 0, { ...neighbour, timestamp });
      const define = ({ stream, table }) =>
        stream('events')
          .join(table('rows'), (event, found) => [event, found])
          .map((_key, pair) => pair);
      const expected = Object.fromEntries(numbers.map((number) => [number, String(number)]));
      expect(await resultsOf(rig, input, define)).toEqual(expected);
    });
  }
});

describe('every window is in a join of', () => {
  const MINUTES = 12;
  const keys = ['a', 'b', 'c', 'd', 'e', 'f', 'g'];
  const events = (perMinute) =>
    Array.from({ length: MINUTES * perMinute }, (_, index) =>
      keys.map((key) => recordOf(key, key, (index * MINUTE_MS) / perMinute)),
    ).flat();
  const input = {
    left: events(2),
    right: events(3),
    rows: keys.map((key) => recordOf(key, '3', 0)),
  };
  const counts = (stream, options) =>
    stream
      .groupByKey()
      .windowedBy(Windows.tumbling({ sizeMs: MINUTE_MS }), options)
      .count();
  const pair = (left, right) => `${left} ${right}`;
  const both =
    (tableOf) =>
    ({ stream }) =>
      tableOf(stream('left')).join(tableOf(stream('right')), pair);
  const joins = {
    'cached counts': [MINUTES, both(counts)],
    'final counts': [MINUTES - 1, both((stream) => counts(stream, { emit: 'final' }))],
    'suppressed counts': [
      MINUTES - 1,
      both((stream) => counts(stream).suppress({ until: 'window-closes' })),
    ],
    'two aggregates of one stream': [
      MINUTES,
      ({ stream }) => {
        const right = stream('right');
        return counts(right).join(counts(right), (left, same) => pair(left - 1, same));
      },
    ],
    'counts by foreign key': [
      MINUTES,
      ({ stream, table }) =>
        counts(stream('left')).join(table('rows'), pair, {
          foreignKey: (_count, { key }) => key,
          value,
        }),
    ],
  };

  for (const [name, [minutes, join]] of Object.entries(joins)) {
    testInMemory(name, async (rig) => {
      const define = (read) =>
        join(read)
          .toStream()
          .selectKey(({ key, window }) => `${key} ${(window.start - PAST_MS) / MINUTE_MS}`);
      const windows = keys.flatMap((key) =>
        Array.from({ length: minutes }, (_, minute) => [`${key} ${minute}`, '2 3']),
      );
      expect(await resultsOf(rig, input, define)).toEqual(Object.fromEntries(windows));
    });
  }
});
