// Wherever a topology keeps a JSON key or value, it gets the same back or refuses it.
'use strict';
const { Serdes, StreamsBuilder, Windows } = require('streambed');
const { TopologyTestDriver } = require('streambed/testing');
const { failure, text } = require('./support');

const json = Serdes.json();
const window = { beforeMs: 10, afterMs: 10 };
const first = (value) => value;

/** Pipes one record through `define`, and gives what reached the topic `out`. */
async function outputOf(define) {
  const builder = new StreamsBuilder();
  define(builder.stream('in', text), builder);
  const driver = new TopologyTestDriver(builder.build());
  try {
    driver.input('in', text).pipe('k', 'v');
    await driver.drain();
    return driver.output('out', text).read();
  } finally {
    await driver.close().catch(() => undefined);
  }
}

const KEEPERS = {
  'a repartition': (stream) => stream.repartition(),
  'a table': (stream) => stream.toTable({ store: 'rows' }).toStream(),
  'an aggregate': (stream) => stream.groupByKey().reduce(first).toStream(),
  'a window': (stream) =>
    stream
      .groupByKey()
      .windowedBy(Windows.tumbling({ sizeMs: 10 }))
      .reduce(first)
      .toStream(),
  'a join': (stream, builder) => stream.leftJoin(builder.stream('other', text), first, { window }),
  'an async call': (stream) => stream.mapValuesAsync(async (value) => value),
  'a grouped table': (_stream, _builder, value, source) =>
    source
      .toTable()
      .groupBy((key) => [key, value], { key: Serdes.string, value: json })
      .count()
      .toStream(),
  'a suppress': (_stream, _builder, value, source) =>
    source
      .toTable()
      .mapValues(() => value, { value: json })
      .suppress({ until: 'time-limit', timeLimitMs: 10 })
      .toStream(),
};

test.each(Object.keys(KEEPERS))('%s refuses a Date, and names its field', async (name) => {
  const value = { order: { at: new Date(0) } };
  const define = (source, builder) => {
    const stream = source.mapValues(() => value, { value: json });
    KEEPERS[name](stream, builder, value, source).foreach(() => undefined);
  };
  await expect(outputOf(define)).rejects.toThrow(
    failure('SERIALIZATION_FAILED', 'Date in the field order.at'),
  );
});

test("a Date goes to a user's topic, as a value and in a windowed key", async () => {
  const windows = Windows.tumbling({ sizeMs: 10 });
  const at = new Date(0);
  const [{ key, value }] = await outputOf((stream) =>
    stream
      .map(() => [{ key: at, window: { start: 0, end: 10 } }, { at }])
      .to('out', { key: Serdes.windowed(json, windows), value: json }),
  );
  expect([key.slice(0, -8), value]).toEqual([JSON.stringify(at), JSON.stringify({ at })]);
});

test('a Date passes where no callback gets it back: in a count, and in a foreign-key join', async () => {
  const builder = new StreamsBuilder();
  const rows = { key: Serdes.string, value: json };
  const dated = () => ({ at: new Date(0) });
  builder
    .stream('in', rows)
    .mapValues(dated)
    .groupBy(() => 'all', { key: Serdes.string })
    .count({ store: 'counts' });
  builder
    .table('left', rows)
    .mapValues(dated, { value: json })
    .leftJoin(builder.table('right', rows), ({ at }) => at.getTime(), {
      foreignKey: () => 'a',
      value: Serdes.long,
      store: 'joined',
    });
  const driver = new TopologyTestDriver(builder.build());
  for (const topic of ['in', 'left']) driver.input(topic, rows).pipe('k', {});
  expect([driver.store('counts').get('all'), driver.store('joined').get('k')]).toEqual([1, 0]);
  await driver.close();
});
