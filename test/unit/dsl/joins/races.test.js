// What depends on where commits fall, on the order of partitions, or on a crash.
'use strict';
const { Serdes } = require('streambed');
const { StreambedError } = require('../../../../dist/support/errors');
const { testInMemory } = require('../../../support/rig');
const { eventually } = require('../../../support');
const { failure, text } = require('../support');
const { build, pair, recordsOf, send, tableOf } = require('./support');

const { value } = text;
const NO_TIMED_COMMIT = { commitIntervalMs: 600_000 };
const topicsOf = (counts) =>
  Object.fromEntries(Object.entries(counts).map(([name, partitions]) => [name, { partitions }]));
const ONE_EACH = topicsOf({ left: 1, right: 1, out: 1 });
const row = (topic, key, value, timestamp) => ({ topic, key, value, timestamp });
const many = (count, make) => Array.from({ length: count }, (_, index) => make(index));

/** Sends the records one by one, each once the one before is processed. */
async function feed(app, ...records) {
  const processed = () =>
    app.metrics().tasks.reduce((sum, task) => sum + task.recordsProcessedTotal, 0);
  for (const { causes = 1, ...record } of records) {
    const before = processed();
    await send(app, [record]);
    await eventually(() => processed() >= before + causes, { intervalMs: 1 });
  }
}

function tables(join, leftStore) {
  return build((builder) => {
    const left = builder.table('left', { ...text, store: leftStore });
    join(left, builder.table('right', text)).toStream().to('out', { value });
  });
}

testInMemory('an inner join loses its row when both sides do between two commits', async (rig) => {
  const topology = tables((left, right) => left.join(right, pair));
  const app = await rig.start(topology, { topics: ONE_EACH, ...NO_TIMED_COMMIT });
  await feed(app, row('left', 'k', 'l'), row('right', 'k', 'r'));
  await app.drain();
  expect(tableOf(recordsOf(rig, 'out'))).toEqual({ k: 'l+r' });
  await feed(app, row('left', 'k', null), row('right', 'k', null));
  await app.drain();
  expect(tableOf(recordsOf(rig, 'out'))).toEqual({});
});

for (const [kind, options, causes] of [
  ['key', {}, 1],
  ['foreign key', { foreignKey: () => 'k' }, 3],
]) {
  testInMemory(
    `a join by ${kind} keeps no right row that came and went in a cache`,
    async (rig) => {
      const topology = tables((left, right) => left.leftJoin(right, pair, options), {
        caching: false,
      });
      // In a transaction, the subscription would not be read before a commit had emptied the cache.
      const guarantee = 'at-least-once';
      const app = await rig.start(topology, { topics: ONE_EACH, guarantee, ...NO_TIMED_COMMIT });
      await feed(
        app,
        row('right', 'k', 'r'),
        { ...row('left', 'k', 'l'), causes },
        row('right', 'k', null),
      );
      await app.drain();
      expect(tableOf(recordsOf(rig, 'out'))).toEqual({ k: 'l+null' });
    },
  );
}

testInMemory(
  'a row that moves to a missing foreign key and changes again is deleted',
  async (rig) => {
    const foreignKey = (left) => left[0];
    const topology = tables((left, right) => left.join(right, pair, { foreignKey }), {
      caching: false,
    });
    const options = { topics: ONE_EACH, guarantee: 'exactly-once' };
    const app = await rig.start(topology, options);
    await send(app, [row('right', 'a', 'r'), row('left', 'k', 'a1'), row('left', 'n', 'a1')]);
    await app.drain();
    expect(tableOf(recordsOf(rig, 'out'))).toEqual({ k: 'a1+r', n: 'a1+r' });
    await send(
      app,
      ['k', 'n'].flatMap((key) => [row('left', key, 'b1'), row('left', key, 'b2')]),
    );
    await app.drain();
    expect(tableOf(recordsOf(rig, 'out'))).toEqual({});
  },
);

testInMemory('thousands of subscribers get every change of their row, in order', async (rig) => {
  const topology = build((builder) => {
    const right = builder
      .stream('right', text)
      .flatMapValues((values) => values.split(','), { value })
      .toTable({ store: { caching: false } });
    builder
      .table('left', text)
      .join(right, pair, { foreignKey: () => 'hot' })
      .toStream()
      .to('out', { value });
  });
  const app = await rig.start(topology, { topics: topicsOf({ left: 2, right: 3, out: 1 }) });
  await send(
    app,
    many(1200, (index) => row('left', `k${index}`, 'l')),
  );
  await app.drain();
  await send(app, [row('right', 'hot', '1,2')]);
  await app.drain();
  const records = recordsOf(rig, 'out');
  expect(records).toHaveLength(2400);
  expect(Object.values(tableOf(records))).toEqual(many(1200, () => 'l+2'));
});

const HOLDERS = {
  'an outer join': (builder) =>
    builder.stream('left', text).outerJoin(builder.stream('right', text), pair, {
      window: { beforeMs: 10, afterMs: 10 },
    }),
  'a join with grace': (builder) =>
    builder
      .stream('left', text)
      .leftJoin(builder.table('right', { ...text, store: { historyRetentionMs: 1e6 } }), pair, {
        graceMs: 10,
      }),
};

for (const [name, join] of Object.entries(HOLDERS)) {
  testInMemory(`${name} releases thousands of records once, with a failure midway`, async (rig) => {
    let failsAt = 1200;
    const topology = build((builder) =>
      join(builder)
        .peek(() => {
          if (--failsAt === 0) throw new Error('midway');
          // Uses up the loop's slice, so that a commit falls after this step.
          if (failsAt % 400 === 0) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 12);
        })
        .to('out', { value }),
    );
    const options = { topics: ONE_EACH, guarantee: 'exactly-once', commitIntervalMs: 1 };
    const first = await rig.start(topology, options);
    await send(
      first,
      many(1500, (index) => row('left', `k${index}`, 'l', 5)),
    );
    await first.drain();
    await send(first, [row('left', 'end', 'l', 1000)]);
    await eventually(() => first.state === 'failed');
    await first.close().catch(() => undefined);
    await rig.run(topology, options);
    expect(
      recordsOf(rig, 'out')
        .map(({ key }) => key)
        .sort(),
    ).toEqual(many(1500, (index) => `k${index}`).sort());
  });
}

testInMemory(
  'at-least-once loses no result, whichever changelogs a failed commit wrote',
  async (rig) => {
    const topology = build((builder) => {
      const [left, right] = ['left', 'right'].map((topic) => builder.stream(topic, text));
      const rows = right.toTable({ store: { historyRetentionMs: 1e6 } });
      const results = [
        left.outerJoin(right, pair, { window: { beforeMs: 10, afterMs: 10 } }),
        left.leftJoin(rows, pair, { graceMs: 10 }),
      ];
      for (const [index, joined] of results.entries())
        joined
          .selectKey((_key, both) => `${index}:${both}`, { key: Serdes.string })
          .to('out', { value });
    });
    let flushesLeft = Infinity;
    const failing = async (proceed) => {
      await proceed();
      if (--flushesLeft === 0) throw new Error('crash');
    };
    const hooks = {
      flush: failing,
      commit: (proceed) =>
        flushesLeft < Infinity ? Promise.reject(new Error('crash')) : proceed(),
    };
    const options = { topics: ONE_EACH, guarantee: 'at-least-once' };
    const expected = [];
    // Five stores make five flushes, and the last round fails only at the offsets.
    for (let round = 1; round <= 6; round++) {
      const [a, b, c, time] = [`a${round}`, `b${round}`, `c${round}`, round * 1000];
      const app = await rig.start(topology, { ...options, hooks, ...NO_TIMED_COMMIT });
      await send(app, [row('left', a, a, time), row('left', b, b, time)]);
      await app.drain();
      flushesLeft = round;
      await feed(
        app,
        row('right', a, 'r', time),
        row('left', c, c, time + 100),
        row('left', 'end', '', time + 200),
      );
      await expect(app.drain()).rejects.toThrow();
      await app.close().catch(() => undefined);
      flushesLeft = Infinity;
      expected.push(
        ...[`${a}+r`, `${b}+null`, `${c}+null`].flatMap((both) => [`0:${both}`, `1:${both}`]),
      );
    }
    await rig.run(topology, options);
    expect(Object.keys(tableOf(recordsOf(rig, 'out')))).toEqual(expect.arrayContaining(expected));
  },
);

testInMemory('a join waits while its global table is loaded anew', async (rig) => {
  const topology = build((builder) =>
    builder
      .stream('left', text)
      .leftJoin(builder.globalTable('right', text), pair, { value })
      .to('out'),
  );
  let isHeld = false;
  let damages = 0;
  const wakes = [];
  const open = (proceed, { topic, partition }, wake) => {
    const source = proceed();
    if (topic !== 'right' || partition === 0) return source;
    wakes.push(wake);
    const read = () => {
      if (damages-- > 0) throw new StreambedError('CORRUPTION', 'damaged');
      return isHeld ? undefined : source.read();
    };
    return { read, close: () => source.close() };
  };
  const topics = { ...ONE_EACH, right: { partitions: 2 } };
  const app = await rig.start(topology, { topics, hooks: { open } });
  await app.input('right', text).send('k', 'r', { partition: 1 });
  await app.drain();
  isHeld = true;
  // The first ends its following, and the second the restore that is tried next.
  damages = 2;
  await app.input('right', text).send('other', 'r', { partition: 1 });
  await eventually(() => app.warnings.some((warning) => warning.includes('is rebuilt')));
  await send(app, [row('left', 'k', 'l')]);
  await eventually(() => app.warnings.some((warning) => warning.includes('is being loaded')));
  isHeld = false;
  for (const wake of wakes) wake();
  await app.drain();
  expect(recordsOf(rig, 'out')).toMatchObject([{ value: 'l+r' }]);
});

testInMemory('a join of streams remembers its time across a restart', async (rig) => {
  const topology = build((builder) => HOLDERS['an outer join'](builder).to('out', { value }));
  for (const record of [row('left', 'new', 'l', 1000), row('right', 'late', 'r', 5)]) {
    const app = await rig.start(topology, { topics: ONE_EACH });
    await send(app, [record]);
    await app.drain();
    await app.close();
  }
  expect(tableOf(recordsOf(rig, 'out'))).toEqual({ late: 'null+r' });
});

describe('partitions', () => {
  const rekeyed = (builder) =>
    builder.stream('left', text).selectKey((key) => key, { key: Serdes.string });
  const countsOf = (rig) =>
    Object.fromEntries(
      [...rig.cluster.topics]
        .filter(([name]) => /-(repartition|topic)$/.test(name))
        .map(([name, { partitions }]) => [name.slice(rig.id.length + 1), partitions.length]),
    );
  const topics = topicsOf({ left: 4, right: 3, out: 1 });
  const window = { beforeMs: 1, afterMs: 1 };

  for (const [kind, define] of Object.entries({
    tables: (builder) => builder.table('left', text).join(builder.table('right', text), pair),
    streams: (builder) =>
      builder.stream('left', text).join(builder.stream('right', text), pair, { window }),
    'a stream and a table': (builder) =>
      builder.stream('left', text).join(builder.table('right', text), pair),
  })) {
    testInMemory(`a join of ${kind} does not start on unequal counts`, async (rig) => {
      expect(await rig.failureOf(build(define), { topics })).toEqual(
        failure('PARTITION_MISMATCH', '"left" has 4 and "right" has 3'),
      );
    });
  }

  testInMemory('nor on a repartition with another fixed count', async (rig) => {
    const topology = build((builder) =>
      rekeyed(builder)
        .repartition({ name: 'by', partitions: 2 })
        .join(builder.table('right', text), pair),
    );
    expect(await rig.failureOf(topology, { topics })).toEqual(
      failure('PARTITION_MISMATCH', `"${rig.id}-by-repartition" has 2 and "right" has 3`),
    );
  });

  testInMemory("internal topics take their group's count, or its largest", async (rig) => {
    const topology = build((builder) => {
      const [left, right] = [rekeyed(builder), builder.table('right', text)];
      left.join(right, pair, { name: 'table' });
      left.join(
        right.toStream().selectKey((key) => key, { key: Serdes.string }),
        pair,
        { name: 'both', window },
      );
      left.toTable({ name: 'rows' }).join(right, pair, { name: 'fk', foreignKey: (row) => row });
    });
    await rig.run(topology, { topics });
    expect(countsOf(rig)).toEqual({
      'table-repartition': 3,
      'both-left-repartition': 4,
      'both-right-repartition': 4,
      'rows-repartition': 4,
      'fk-subscription-registration-topic': 3,
      'fk-subscription-response-topic': 4,
    });
  });

  testInMemory('rows are found wherever their own partitioner put them', async (rig) => {
    const topology = build((builder) => {
      const foreignKey = (left) => left;
      const left = builder.table('left', text);
      const options = {
        foreignKey,
        foreignPartitioner: (key, count) => Number(key) % count,
        value,
      };
      const joined = left.join(builder.table('right', text), pair, options).toStream();
      joined
        .filter((_key, both) => both !== null)
        .join(builder.globalTable('global', text), pair, { value, foreignKey: (both) => both[0] })
        .to('out');
    });
    const app = await rig.start(topology, { topics: { ...topics, global: { partitions: 3 } } });
    for (const topic of ['global', 'right', 'left']) {
      const values = (key) => (topic === 'left' ? key : topic);
      await Promise.all(
        many(9, (at) =>
          app.input(topic, text).send(`${at}`, values(`${at}`), { partition: at % 3 }),
        ),
      );
      await app.drain();
    }
    expect(tableOf(recordsOf(rig, 'out'))).toEqual(
      Object.fromEntries(many(9, (at) => [at, `${at}+right+global`])),
    );
  });
});
