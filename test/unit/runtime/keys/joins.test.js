'use strict';
const { Serdes, Stores, StreamsBuilder, Windows } = require('streambed');
const { TopologyTestDriver } = require('streambed/testing');
const { collect, failure } = require('../../queries/support');
const { cluster } = require('../instances');
const { crc32, fnv1a, keysOf, latest, murmur2, place, sha, text, topicsOf } = require('./support');

const topics = topicsOf('a', 'b', 'out', 'unused');
const keys = keysOf(20);
const pair = (left, right) => `${left}+${right}`;
const value = { value: Serdes.string };
const window = { beforeMs: 60_000, afterMs: 60_000, graceMs: 60_000 };
const everyPair = Object.fromEntries(keys.map((key) => [key, pair(key, key)]));

function topologyOf(define) {
  const builder = new StreamsBuilder();
  define(builder);
  return builder.build();
}

/** `feed` writes with an app of its own. `run` starts the topology, and waits for its results. */
async function setUp() {
  const { start } = cluster();
  const idle = topologyOf((builder) => builder.stream('unused', text).foreach(() => undefined));
  const feeder = await start(idle, { topics, applicationId: 'feeder' });
  return {
    feeder,
    feed: (...what) => place(feeder, ...what),
    async run(define, options) {
      const app = await start(topologyOf(define), { topics, ...options });
      app.on('error', (error) => (app.failure = error));
      await app.drain();
      return app;
    },
  };
}

const rekeyed = (builder) => builder.stream('a', text).selectKey((key) => key, { key: text.key });
const direct = (builder) => builder.stream('b', text);
const table = (builder) => builder.table('b', text);
const repartitioned = (builder) => builder.stream('b', text).repartition();
const concat = (_key, item, total) => (total === '' ? item : pair(total, item));

/** Each joins the re-keyed topic a to b, which comes as a stream, or else as a table. */
const OPERATORS = {
  'a stream-table join': (builder, b) =>
    rekeyed(builder).join(b ? b.toTable() : table(builder), pair, value),
  'a stream-stream join': (builder, b = direct(builder)) =>
    rekeyed(builder).join(b, pair, { window, ...value }),
  'a table-table join': (builder, b) =>
    rekeyed(builder)
      .toTable()
      .join(b ? b.toTable() : table(builder), pair, value)
      .toStream(),
  'a foreign-key join': (builder, b) =>
    builder
      .table('a', text)
      .join(b ? b.toTable() : table(builder), pair, { foreignKey: (key) => key, ...value })
      .toStream(),
  'a cogroup': (builder, b = direct(builder)) =>
    rekeyed(builder)
      .groupByKey()
      .cogroup(concat)
      .cogroup(b.groupByKey(), concat)
      .aggregate(() => '', value)
      .toStream(),
  'an aggregation of a merge': (builder, b = direct(builder)) =>
    rekeyed(builder).repartition().merge(b).groupByKey().reduce(pair).toStream(),
};

describe.each(Object.entries(OPERATORS))('%s of a repartition and a topic', (_name, join) => {
  test('stops at a key that another hash placed, whatever the error handlers say', async () => {
    const { feed, run } = await setUp();
    await feed('b', crc32, keys);
    const errorHandlers = { deserialization: 'skip', processing: 'skip' };
    const error = await run((builder) => join(builder).to('out'), { errorHandlers }).catch(
      (thrown) => thrown,
    );
    expect(error).toEqual(failure('PARTITION_MISMATCH', 'of "b"', 'murmur2', 'repartition\\(\\)'));
    expect(error.topic).toBe('b');
  });

  test('finds every key with the remedy', async () => {
    const { feed, run } = await setUp();
    await feed('b', crc32, keys);
    const app = await run((builder) => join(builder, repartitioned(builder)).to('out'));
    await feed('a', crc32, keys);
    await app.drain();
    expect(await latest(app, 'out')).toEqual(everyPair);
  });
});

const streamToTable = (builder) =>
  builder.stream('a', text).join(table(builder), pair, value).to('out');

describe('two topics of other producers', () => {
  const pinning = (key) => (key < 'k006' ? 3 : murmur2(key));
  test.each(Object.entries({ murmur2, crc32, fnv1a, sha, pinning }))(
    'are joined if %s places both',
    async (_name, hash) => {
      const { feed, run } = await setUp();
      await feed('b', hash, keysOf(300));
      const app = await run(streamToTable);
      await feed('a', hash, [...keys, ...keysOf(300, 'absent')]);
      await app.drain();
      expect(await latest(app, 'out')).toEqual(everyPair);
    },
  );

  test('are joined if many keys are pinned, though only one topic has had those', async () => {
    const hash = (key) => (key.startsWith('vip') ? 0 : murmur2(key));
    const { feed, run } = await setUp();
    await feed('b', hash, [...keysOf(400), ...keysOf(120, 'vip')]);
    const app = await run(streamToTable);
    await feed('a', hash, keys);
    await app.drain();
    expect(await latest(app, 'out')).toEqual(everyPair);
  });

  test('stop the app when a second producer of one of them has another hash', async () => {
    const { feed, run } = await setUp();
    await feed('b', murmur2, keysOf(400));
    await feed('b', crc32, keysOf(120, 'other'));
    await feed('a', murmur2, keys);
    await expect(run(streamToTable)).rejects.toEqual(failure('PARTITION_MISMATCH'));
  });

  test('stop the app when one key is in two partitions', async () => {
    const { feed, run } = await setUp();
    await feed('b', () => 1, ['k']);
    await feed('a', () => 2, ['k']);
    await expect(run(streamToTable)).rejects.toEqual(
      failure('PARTITION_MISMATCH', 'One key is in partition', 'repartition\\(\\)'),
    );
  });

  test.each([
    ['CRC32', crc32, 12],
    ['FNV-1a', fnv1a, 12],
    ['another hash', sha, 150],
  ])('stop it when one follows %s, though no key is seen in both', async (name, hash, count) => {
    const { feed, run } = await setUp();
    await feed('b', murmur2, keys);
    await feed('a', hash, keysOf(count, 'other'));
    await expect(run(streamToTable)).rejects.toEqual(failure('PARTITION_MISMATCH', name));
  });

  test('stop a count of both, which would have two rows for a key', async () => {
    const { feed, run } = await setUp();
    await feed('a', murmur2, keys);
    await feed('b', crc32, keys);
    await expect(
      run((builder) => builder.stream(['a', 'b'], text).groupByKey().count()),
    ).rejects.toEqual(failure('PARTITION_MISMATCH'));
  });
});

describe('a record that a filter keeps from the join', () => {
  const real = (stream) => stream.filter((key) => key !== 'heartbeat');
  const JOINS = {
    'a repartition': (builder) =>
      rekeyed(builder)
        .filter((key) => key !== 'heartbeat')
        .join(real(direct(builder)).toTable(), pair, value),
    'another topic': (builder) =>
      real(builder.stream('a', text)).join(real(direct(builder)), pair, { window, ...value }),
  };

  test.each(Object.keys(JOINS))('can be in any partition, beside %s', async (name) => {
    const { feed, run } = await setUp();
    for (const topic of ['a', 'b'])
      for (const partition of [0, 1, 2, 3]) await feed(topic, () => partition, ['heartbeat']);
    await feed('b', murmur2, keys);
    const app = await run((builder) => JOINS[name](builder).to('out'));
    await feed('a', murmur2, keys);
    await app.drain();
    expect(await latest(app, 'out')).toEqual(everyPair);

    await feed('b', (key) => (murmur2(key) + 1) % 4, [keys[0]]);
    await expect(app.drain()).rejects.toEqual(failure('PARTITION_MISMATCH'));
  });
});

test('comparing two producers serializes only a sample of their keys', async () => {
  let written = 0;
  const key = { serialize: (id) => (written++, Buffer.from(id)), deserialize: String };
  const { feed, run } = await setUp();
  await feed('a', crc32, keysOf(20_000));
  await run((builder) =>
    builder
      .stream('a', { ...text, key })
      .filter(() => false)
      .join(builder.table('b', { ...text, key }), pair),
  );
  expect(written).toBeGreaterThan(0);
  expect(written).toBeLessThanOrEqual(4 * 1024 + 20_000 / 60);
});

test('a partitioner on repartition() and a foreignPartitioner can follow the other hash', async () => {
  for (const join of [
    (builder) =>
      rekeyed(builder).repartition({ partitioner: crc32 }).join(table(builder), pair, value),
    (builder) =>
      builder
        .table('a', text)
        .join(table(builder), pair, {
          foreignKey: (key) => key,
          foreignPartitioner: crc32,
          ...value,
        })
        .toStream(),
  ]) {
    const { feed, run } = await setUp();
    await feed('b', crc32, keys);
    const app = await run((builder) => join(builder).to('out'));
    await feed('a', sha, keys);
    await app.drain();
    expect(await latest(app, 'out')).toEqual(everyPair);
  }
});

test.each([
  ['its files', true, true],
  ['its source topic', true, false],
  ['its own changelog', false, false],
])('a join that is added later checks the rows that come from %s', async (_, reuse, keepsFiles) => {
  const { feed, run } = await setUp();
  const rows = (builder) => builder.table('b', { ...text, store: 'rows', reuseSourceTopic: reuse });
  await feed('b', crc32, keys);
  const first = await run(rows);
  await first.close();
  const joining = (builder) => {
    const b = rows(builder);
    rekeyed(builder).join(b, pair, value).to('out');
  };
  await expect(run(joining, keepsFiles ? { stateDir: first.stateDir } : {})).rejects.toEqual(
    failure('PARTITION_MISMATCH', 'of "b"'),
  );
});

describe('keys that were hashed as other bytes', () => {
  const json = { key: Serdes.json(), value: Serdes.string };
  const spaced = keys.map((key) => [`{ "id": "${key}" }`, key]);
  const joinTo = (builder, rows) =>
    builder
      .stream('a', text)
      .selectKey((id) => ({ id }), { key: json.key })
      .join(rows, pair, value)
      .selectKey(({ id }) => id, { key: text.key })
      .to('out');

  test('JSON with spaces stops a join to a repartition, and the remedy finds all', async () => {
    const { feed, run } = await setUp();
    await feed('b', murmur2, spaced);
    await expect(run((builder) => joinTo(builder, builder.table('b', json)))).rejects.toEqual(
      failure('PARTITION_MISMATCH', 'other bytes'),
    );
    const app = await run(
      (builder) => joinTo(builder, builder.stream('b', json).repartition().toTable()),
      { applicationId: 'anew' },
    );
    await feed('a', murmur2, keys);
    await app.drain();
    expect(await latest(app, 'out')).toEqual(everyPair);
  });

  test('two repartitions with different key serdes stop their join', async () => {
    const { feed, run } = await setUp();
    const numbers = keys.map((_, at) => String(at));
    await feed('a', murmur2, numbers);
    await feed('b', murmur2, numbers);
    const side = (builder, topic, key) => builder.stream(topic, text).selectKey(Number, { key });
    await expect(
      run((builder) =>
        side(builder, 'a', Serdes.int).join(side(builder, 'b', Serdes.long).toTable(), pair),
      ),
    ).rejects.toEqual(failure('PARTITION_MISMATCH', 'same key serde'));
  });

  test('a stream that is re-keyed to windows meets a windowed table, also a repartitioned one', async () => {
    const windows = Windows.tumbling({ sizeMs: 1000, graceMs: 0 });
    const key = Serdes.windowed(Serdes.string, windows);
    const define = (move) => (builder) =>
      builder
        .stream('a', text)
        .selectKey((id) => ({ key: id, window: { start: 0, end: 1000 } }), { key })
        .join(move(direct(builder).groupByKey().windowedBy(windows).reduce(pair)), pair, value)
        .selectKey((windowed) => windowed.key, { key: text.key })
        .to('out');
    for (const move of [(rows) => rows, (rows) => rows.toStream().repartition().toTable()]) {
      const { feed, run } = await setUp();
      await feed('b', murmur2, keys, { timestamp: 5 });
      const app = await run(define(move));
      await feed('a', murmur2, keys, { timestamp: 6 });
      await app.drain();
      expect(await latest(app, 'out')).toEqual(everyPair);
    }
  });
});

describe('JSON keys whose properties come in two orders', () => {
  const json = { key: Serdes.json(), value: Serdes.string };
  const drive = async (define, use) => {
    const driver = new TopologyTestDriver(topologyOf(define));
    try {
      use(driver, (topic, key, item) => driver.input(topic, text).pipe(key, item));
    } finally {
      await driver.close();
    }
  };
  const mismatch = failure('KEY_MISMATCH', '"y", "x"', '"x", "y"', 'selectKey');

  test('stop a table, a join and a count, at any depth', async () => {
    const definitions = [
      ['b', (builder) => builder.table('b', { ...json, store: 'rows' })],
      ['a', (builder) => builder.stream('a', json).join(builder.table('b', json), pair)],
      [
        'b',
        (builder) =>
          builder
            .stream('b', json)
            .groupBy((key) => key, json)
            .count(),
      ],
    ];
    for (const [second, define] of definitions) {
      await drive(define, (_driver, pipe) => {
        pipe('b', '{"at":[{"x":1,"y":2}]}', 'first');
        pipe('b', '{"at":[{"y":1,"z":2}],"other":{"y":1,"x":2}}', 'no conflict');
        expect(() => pipe(second, '{"at":[{"y":2,"x":1}]}', 'second')).toThrow(mismatch);
      });
    }
  });

  test('are one key once selectKey() has put them in order, and pass where nothing is stored', () =>
    drive(
      (builder) => {
        const stream = builder.stream('b', json);
        stream.to('out');
        stream.selectKey(({ x, y }) => ({ x, y }), { key: json.key }).toTable({ store: 'rows' });
      },
      (driver, pipe) => {
        pipe('b', '{"x":1,"y":2}', 'first');
        pipe('b', '{"y":2,"x":1}', 'second');
        expect([...driver.store('rows').all()]).toEqual([[{ x: 1, y: 2 }, 'second']]);
      },
    ));

  test("stop a processor's store", () => {
    const rows = Stores.keyValue('rows', json);
    const process = (context) => ({
      process: (key, item) => context.store(rows).put(JSON.parse(key), item),
    });
    return drive(
      (builder) => builder.stream('b', text).process(process, { stores: [rows] }),
      (_driver, pipe) => {
        pipe('b', '{"x":1,"y":2}', 'first');
        expect(() => pipe('b', '{"y":2,"x":1}', 'second')).toThrow(
          failure('KEY_MISMATCH', 'store "rows"', 'one order'),
        );
      },
    );
  });

  test('stop a table whose earlier rows were only restored', async () => {
    const { feed, run } = await setUp();
    const rows = (builder) => builder.table('b', { ...json, store: 'rows' });
    await feed('b', () => 0, [['{"x":1,"y":2}', 'first']]);
    const first = await run(rows);
    await first.close();
    await feed('b', () => 0, [['{"y":2,"x":1}', null]]);
    await expect(run(rows, { stateDir: first.stateDir })).rejects.toEqual(mismatch);
  });
});

test('a store stops whose key serde now writes other bytes, and the remedy brings its rows back', async () => {
  // As with a schema's id, the first byte names a version, and any version can be read.
  const versioned = (version) => ({
    serialize: (key) => Buffer.from(version + key),
    deserialize: (bytes) => bytes.toString().slice(1),
  });
  const rows = (version, store) => (builder) =>
    builder.table('b', {
      key: versioned(version),
      value: Serdes.string,
      store,
      reuseSourceTopic: true,
    });
  const { feed, run } = await setUp();
  await feed(
    'b',
    murmur2,
    keys.map((key) => [`0${key}`, key]),
  );
  const first = await run(rows('1', 'rows'));
  const { stateDir } = first;
  await first.close();
  await expect(run(rows('2', 'rows'), { stateDir })).rejects.toEqual(
    failure('KEY_MISMATCH', 'store "rows"', 'a new name'),
  );
  const app = await run(rows('2', 'renamed'), { stateDir });
  expect(await Promise.all(keys.map((key) => app.query('renamed').get(key)))).toEqual(keys);
  expect(await collect(app.query('renamed').all())).toHaveLength(keys.length);
});
