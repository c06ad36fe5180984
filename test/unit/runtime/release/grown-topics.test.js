// Topics that gain partitions while the app runs, or did before it had a manifest.
const { createHash } = require('node:crypto');
const { Serdes, StreamsBuilder } = require('streambed');
const { PARTITIONERS } = require('../../../../dist/log/partitioner');
const { formerCountOf } = require('../../../../dist/runtime/release/stray-keys');
const { StreambedError } = require('../../../../dist/support/errors');
const { deferred } = require('../../../../dist/support/waiting');
const { eventually } = require('../../../support');
const { GUARANTEES, rowsOf } = require('../../../support/rig');
const support = require('./support');

const { KEYS, each, grow, inMemory, pasted, refusalOf, send, text, topologyOf } = support;
const stores = ['rows'];
const keysOf = (length, prefix = 'key') => Array.from({ length }, (_, at) => `${prefix}-${at}`);
const counting = (rig, above = (stream) => stream) =>
  topologyOf(rig, (stream) => above(stream).groupByKey().count({ store: 'rows' }));

function tableOf(rig) {
  const builder = new StreamsBuilder();
  builder.table(rig.topic('table'), { ...text, store: 'rows' });
  return builder.build();
}

describe('a topic grows under a running store', () => {
  for (const guarantee of GUARANTEES) {
    inMemory(`no record counts in the wrong task, under ${guarantee}`, async (rig) => {
      await send(rig);
      const app = await rig.start(counting(rig), { guarantee });
      await app.drain();
      grow(rig, 'in', 4);
      await send(rig);
      await app.drain().catch(() => undefined);
      expect(app.errors).toMatchObject([
        { code: 'INCOMPATIBLE_STATE', message: expect.stringContaining('and now has 4') },
      ]);
      const fixed = counting(rig, (stream) => stream.repartition({ partitions: 3 }));
      expect((await rig.run(fixed, { guarantee, stores })).rows.rows).toEqual(each(2));
    });
  }

  inMemory(
    'commits go on while no broker gives the count, and a late one stops them',
    async (rig) => {
      const answered = deferred();
      rig.atEnd(() => answered.resolve());
      const countPartitions = jest
        .fn((proceed) => answered.promise.then(() => proceed()))
        .mockRejectedValueOnce(new StreambedError('TIMEOUT', 'No answer'));
      const app = await rig.start(counting(rig), { hooks: { countPartitions } });
      for (let round = 0; round < 3; round++) {
        await send(rig);
        await app.drain();
      }
      expect([rowsOf(app, 'rows'), countPartitions.mock.calls.length]).toEqual([each(3), 2]);
      grow(rig, 'in', 4);
      answered.resolve();
      await eventually(() => app.errors.length > 0);
      expect(app.errors).toMatchObject([{ code: 'INCOMPATIBLE_STATE' }]);
    },
  );

  inMemory('a late answer stops the commit that has gone on without it', async (rig) => {
    const [answered, refused] = [deferred(), deferred()];
    let hasGrown = false;
    const hooks = {
      countPartitions: (proceed) => (hasGrown ? answered.promise.then(() => proceed()) : proceed()),
      commit: (proceed) =>
        hasGrown ? (answered.resolve(), refused.promise.then(() => proceed())) : proceed(),
      forfeit: (proceed) => (refused.resolve(), proceed()),
    };
    rig.atEnd(() => refused.resolve());
    await send(rig);
    const app = await rig.start(counting(rig), { hooks });
    await app.drain();
    hasGrown = true;
    grow(rig, 'in', 4);
    await send(rig);
    await eventually(() => app.errors.length > 0);
    expect(app.errors).toMatchObject([{ code: 'INCOMPATIBLE_STATE' }]);
    const fixed = counting(rig, (stream) => stream.repartition({ partitions: 3 }));
    expect((await rig.run(fixed, { stores })).rows.rows).toEqual(each(2));
  });
});

inMemory('the stream of a join with a table grows, and no wrong miss is committed', async (rig) => {
  const joining = (above) =>
    topologyOf(rig, (stream, builder) =>
      above(stream)
        .leftJoin(builder.table(rig.topic('other'), text), (_left, right) => right ?? 'miss')
        .to(rig.topic('out'), text),
    );
  const options = { guarantee: 'exactly-once' };
  // After this many records, the check of the keys' placement looks only at a sample.
  const keys = keysOf(3600);
  await send(rig, { topic: 'other', keys, value: 'hit', timestamp: 1 });
  await send(rig, { keys });
  const app = await rig.start(
    joining((stream) => stream),
    options,
  );
  await app.drain();
  grow(rig, 'in', 4);
  await send(rig, { keys: keys.slice(-10) });
  await eventually(() => app.errors.length > 0);
  expect(app.errors[0].message).toContain('repartition({ partitions: 3 }) above the join');
  await rig.run(
    joining((stream) => stream.repartition({ partitions: 3 })),
    options,
  );
  const values = (await support.readAll(rig, 'out')).map(({ value }) => `${value}`);
  expect([values.length, new Set(values)]).toEqual([3610, new Set(['hit'])]);
});

inMemory('a count that starts afresh is refused a backlog from before the growth', async (rig) => {
  await send(rig);
  await rig.run(counting(rig));
  await send(rig);
  grow(rig, 'in', 4);
  const options = { stateChanges: { afresh: ['rows'] } };
  expect(await refusalOf(rig, counting(rig), options)).toContain('Add repartition()');
  await send(rig);
  const fixed = counting(rig, (stream) => stream.repartition());
  expect((await rig.run(fixed, { ...options, stores })).rows.rows).toEqual(each(2));
});

inMemory('a table of windows is not refused for having one key, in partition 0', async (rig) => {
  const key = Serdes.windowed(Serdes.string, support.minutes(1));
  const inner = keysOf(20).find((name) => support.partitionOf(name, 3) === 0);
  const windows = keysOf(40).map((_, at) =>
    Buffer.from(`${inner}\0\0\0\0\0\0${String.fromCharCode(at)}\0`),
  );
  await send(rig, { topic: 'other', keys: windows, place: () => 0 });
  const builder = new StreamsBuilder();
  builder.table(rig.topic('other'), { ...text, key, store: 'rows' });
  const app = await rig.start(builder.build());
  await app.drain();
  expect([...app.store('rows').all()]).toHaveLength(40);
});

describe('a topic has grown before the first manifest', () => {
  async function growTable(rig, keys) {
    await rig.createTopics({ table: { config: { 'cleanup.policy': 'compact' } } });
    await send(rig, { topic: 'table', keys });
    grow(rig, 'table', 4);
  }

  inMemory('a table is refused for a key in two partitions', async (rig) => {
    await growTable(rig, KEYS);
    await send(rig, { topic: 'table' });
    expect(await refusalOf(rig, tableOf(rig))).toMatch(
      /has one key in partitions 0 and \d.*Copy the latest record/,
    );
  });

  inMemory('a table is refused before any key has come twice', async (rig) => {
    await growTable(rig, keysOf(40));
    const message = await refusalOf(rig, tableOf(rig));
    expect(message).toContain('has 4 partitions, but some of its keys were placed as if it had 1');
    for (const options of [pasted(message), {}]) {
      const { rows } = await rig.run(tableOf(rig), { ...options, stores });
      expect(Object.keys(rows.rows)).toHaveLength(40);
    }
  });

  inMemory('a table starts if tombstones have removed the old rows', async (rig) => {
    await growTable(rig, KEYS);
    await send(rig, { topic: 'table', value: null, place: () => 0 });
    await send(rig, { topic: 'table', value: 'new' });
    expect((await rig.run(tableOf(rig), { stores })).rows.rows).toEqual(each('new'));
  });

  describe('a count', () => {
    const keys = keysOf(40);
    const allAre = (count) => Object.fromEntries(keys.map((key) => [key, count]));
    async function growInput(rig) {
      await send(rig, { keys });
      grow(rig, 'in', 5);
      await send(rig, { keys });
    }

    inMemory('is refused, and is right below a repartition', async (rig) => {
      await growInput(rig);
      expect(await refusalOf(rig, counting(rig))).toMatch(/as if it had 3.*Add repartition\(\)/);
      const fixed = counting(rig, (stream) => stream.repartition());
      expect((await rig.run(fixed, { stores })).rows.rows).toEqual(allAre(2));
    });

    inMemory('is refused with few keys, and with a record whose timestamp is old', async (rig) => {
      await send(rig, { timestamp: 2000 });
      grow(rig, 'in', 4);
      const late = keys.find((key) => support.partitionOf(key, 4) === 3);
      await send(rig, { keys: [late], timestamp: 1000 });
      await send(rig, { timestamp: 3000 });
      expect(await refusalOf(rig, counting(rig))).toContain('as if it had 3');
    });

    inMemory('starts if the group has read past the old records', async (rig) => {
      await growInput(rig);
      await rig.run(topologyOf(rig, (stream) => stream.to(rig.topic('out'))));
      await send(rig, { keys });
      expect((await rig.run(counting(rig), { stores })).rows.rows).toEqual(allAre(1));
    });

    inMemory('starts if it begins at the end', async (rig) => {
      await growInput(rig);
      const consumer = { 'auto.offset.reset': 'latest' };
      expect((await rig.run(counting(rig), { consumer, stores })).rows.rows).toEqual({});
    });
  });
});

describe('the judgement of a sample', () => {
  /** The first 128 keys of each partition, if each count in turn has placed 100 for each partition. */
  function sampleOf(counts, place) {
    const sample = Array.from({ length: counts.at(-1) }, () => []);
    for (const count of counts) {
      for (const key of keysOf(100 * count, count).map((name) => Buffer.from(name)))
        sample[place(key, count)].push({ key, timestamp: count });
    }
    return sample.map((keys) => keys.slice(0, 128));
  }

  test.each(PARTITIONERS)('growth shows under $name', ({ partitionOf }) => {
    const place = (key, count) => partitionOf(key, 0, key.length, count);
    for (const counts of [[2], [12], [200]])
      expect(formerCountOf(sampleOf(counts, place))).toBeUndefined();
    for (const counts of [
      [1, 2],
      [3, 4],
      [6, 12],
      [2, 4, 8],
      [1, 3, 7],
      [50, 200],
    ])
      expect([counts, formerCountOf(sampleOf(counts, place))]).toEqual([
        counts,
        expect.any(Number),
      ]);
  });

  test('a few keys that are pinned to a partition are not taken for growth', () => {
    const sample = sampleOf([4], (key, count) => support.partitionOf(`${key}`, count));
    sample[0].unshift(
      ...keysOf(7, 'pinned').map((key) => ({ key: Buffer.from(key), timestamp: 0 })),
    );
    expect(formerCountOf(sample)).toBeUndefined();
  });

  test('an unknown hash is not taken for growth, with few keys or many', () => {
    for (let seed = 0; seed < 600; seed++) {
      const sample = Array.from({ length: 2 + (seed % 7) }, () => []);
      for (const key of keysOf(1 + (seed % 60), seed)) {
        const partition = createHash('sha256').update(key).digest().readUInt32BE() % sample.length;
        sample[partition].push({ key: Buffer.from(key), timestamp: 0 });
      }
      expect([seed, formerCountOf(sample)]).toEqual([seed, undefined]);
    }
  });
});
