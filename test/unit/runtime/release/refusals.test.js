// Which edits start, and which are refused.
const fs = require('node:fs');
const { Serdes, Stores, StreamsBuilder, Windows } = require('streambed');
const { eventually } = require('../../../support');
const {
  HastyClock,
  KEYS,
  MINUTE,
  T0,
  each,
  elsewhere,
  grow,
  inMemory,
  manifestsOf,
  minutes,
  onBothLogs,
  partitionOf,
  pasted,
  readAll,
  refusalOf,
  send,
  text,
  topologyOf,
  unnamed,
} = require('./support');

const always = () => true;
const counts = (stream, store = 'counts') => stream.groupByKey().count({ store });
const counting = (rig, above = (stream) => stream, store = 'counts') =>
  topologyOf(rig, (stream) => counts(above(stream), store));
const repartitioned = (stream) => stream.repartition({ name: 'spread' });
const stores = ['counts'];

function tableOf(rig, store = 'rows', topic = 'table') {
  const builder = new StreamsBuilder();
  builder.table(rig.topic(topic), { ...text, store });
  return builder.build();
}

describe('a harmless edit starts', () => {
  onBothLogs('stateless edits and other caching keep the id', async (rig) => {
    await send(rig);
    await rig.run(counting(rig));
    await send(rig);
    const edited = topologyOf(rig, (stream) => {
      stream.to(rig.topic('out'));
      counts(stream.filter(always), { name: 'counts', caching: false });
    });
    expect((await rig.run(edited, { stores })).rows.counts).toEqual(each(2));
    expect(await manifestsOf(rig)).toHaveLength(1);
  });

  inMemory('generated names that shift around a named window keep the id', async (rig) => {
    const windowed = (above) =>
      topologyOf(rig, (stream) =>
        above(stream).repartition().groupByKey().windowedBy(minutes(1)).count({ store: 'counts' }),
      );
    await send(rig, { timestamp: T0 });
    await rig.run(windowed((stream) => stream));
    await rig.run(windowed((stream) => (stream.filter(always).foreach(always), stream)));
    expect(await manifestsOf(rig)).toHaveLength(1);
  });

  onBothLogs('a new source renumbers an unlogged store, whose files move', async (rig) => {
    const store = { name: 'counts', logging: false };
    await send(rig);
    await rig.run(counting(rig, undefined, store));
    await send(rig);
    const builder = new StreamsBuilder();
    counts(builder.stream(rig.topic('other'), text), 'others');
    counts(builder.stream(rig.topic('in'), text), store);
    const app = await rig.run(builder.build(), { stores });
    expect(app.rows.counts).toEqual(each(2));
    expect(app.warnings).toEqual([]);
    expect(fs.readdirSync(rig.path('0_0'))).toEqual(['others']);
  });

  onBothLogs('a repartition is added, removed and added again', async (rig) => {
    for (const [index, above] of [undefined, repartitioned, undefined, repartitioned].entries()) {
      await send(rig);
      const app = await rig.run(counting(rig, above), { stores, ...elsewhere(rig) });
      expect(app.rows.counts).toEqual(each(index + 1));
    }
  });

  onBothLogs('json becomes structured, but not the other way', async (rig) => {
    const listing = (value) =>
      topologyOf(rig, (stream) =>
        stream.groupByKey().aggregate(
          () => [],
          (_key, item, list) => [...list, item],
          { store: 'lists', value },
        ),
      );
    await send(rig);
    await rig.run(listing(Serdes.json()));
    await send(rig);
    const app = await rig.run(listing(Serdes.structured()), { stores: ['lists'] });
    expect(app.rows.lists).toEqual(each(['x', 'x']));
    expect(await refusalOf(rig, listing(Serdes.json()))).toContain(
      'its value serde was structured, and now is json',
    );
  });

  onBothLogs('a store without rows is changed or removed freely', async (rig) => {
    const windowed = (size) =>
      topologyOf(rig, (stream) =>
        stream.groupByKey().windowedBy(minutes(size)).count({ store: 'w' }),
      );
    await rig.run(windowed(1));
    await rig.run(windowed(5));
    await rig.run(counting(rig));
    const { retiredStores } = (await manifestsOf(rig)).at(-1);
    expect(retiredStores.map(({ storedName }) => storedName)).toEqual(['w', 'w-v2']);
  });

  onBothLogs('an unnamed table is known by its topic', async (rig) => {
    const joining = (above) =>
      topologyOf(rig, (stream, builder) =>
        above(stream)
          .join(builder.table(rig.topic('other'), text), (_, row) => row, { value: Serdes.string })
          .to(rig.topic('out')),
      );
    await send(rig, { topic: 'other', value: 'row' });
    await rig.run(joining((stream) => stream));
    await rig.deleteRecordsBefore('other', (await rig.range('other')).end);
    await send(rig);
    await rig.run(
      joining((stream) => stream.filter(always)),
      elsewhere(rig),
    );
    expect(await readAll(rig, 'out')).toHaveLength(KEYS.length);
  });

  inMemory('a stateless app grows, and keeps its id and its repartition topic', async (rig) => {
    const copying = () => topologyOf(rig, (stream) => repartitioned(stream).to(rig.topic('out')));
    await rig.run(copying());
    grow(rig, 'in', 5);
    await send(rig);
    await rig.run(copying());
    expect(await readAll(rig, 'out')).toHaveLength(KEYS.length);
    expect(await manifestsOf(rig)).toHaveLength(1);
  });

  onBothLogs('a repartition topic with another partition count is replaced', async (rig) => {
    const copying = (partitions) =>
      topologyOf(rig, (stream) =>
        stream.repartition({ name: 'spread', partitions }).to(rig.topic('out')),
      );
    for (const partitions of [2, 4]) {
      await send(rig);
      await rig.run(copying(partitions));
    }
    expect(await readAll(rig, 'out')).toHaveLength(2 * KEYS.length);
    expect((await manifestsOf(rig))[1].repartitionTopics).toMatchObject([
      { storedName: 'spread-v2-repartition', partitions: 4 },
    ]);
  });

  inMemory('an app with only a global table has no control topic', async (rig) => {
    const builder = new StreamsBuilder();
    builder.globalTable(rig.topic('in'), { ...text, store: 'rows' });
    const forbidden = () => Promise.reject(new Error('Not permitted'));
    await rig.run(builder.build(), { hooks: { listTopics: forbidden, committed: forbidden } });
    expect(rig.cluster.topics.size).toBe(3);
  });
});

describe('a change that would harm state is refused', () => {
  onBothLogs('a filter above an unnamed count, until it is declared renamed', async (rig) => {
    const counted = (above) => topologyOf(rig, (stream) => above(stream).groupByKey().count());
    await send(rig, { keys: ['a', 'a', 'a'] });
    await rig.run(counted((stream) => stream));
    await send(rig, { keys: ['a'] });
    const edited = counted((stream) => stream.filter(always));
    const message = await refusalOf(rig, edited, { topics: { [rig.topic('declared')]: {} } });
    expect(message).toContain(`Store "${unnamed(1)}" has rows, but is not in this topology`);
    expect(pasted(message)).toEqual({ stateChanges: { renamed: { [unnamed(1)]: unnamed(2) } } });
    const app = await rig.run(edited, { stores: [unnamed(2)], ...pasted(message) });
    expect(app.rows[unnamed(2)]).toEqual({ a: 4 });
  });

  for (const [change, before, after] of [
    ['windows of 60000 ms, and now has windows of 300000 ms', minutes(1), minutes(5)],
    [
      'and now has windows of 60000 ms every 1000 ms',
      minutes(1),
      Windows.hopping({ sizeMs: MINUTE, advanceMs: 1000 }),
    ],
    [
      'and now has sliding windows of 60000 ms',
      minutes(1),
      Windows.sliding({ differenceMs: MINUTE }),
    ],
    [
      'a gap of 5 ms, and now has sessions with a gap of 9 ms',
      Windows.session({ gapMs: 5 }),
      Windows.session({ gapMs: 9 }),
    ],
    ['a window store, and now is a session store', minutes(1), Windows.session({ gapMs: 5 })],
  ]) {
    inMemory(`on an instance without files: ${change}`, async (rig) => {
      const windowed = (windows) =>
        topologyOf(rig, (stream) => stream.groupByKey().windowedBy(windows).count({ store: 'w' }));
      await send(rig, { timestamp: T0 });
      await rig.run(windowed(before));
      const message = await refusalOf(rig, windowed(after), elsewhere(rig));
      expect(message).toContain(change);
      expect(pasted(message)).toEqual({ stateChanges: { afresh: ['w'] } });
    });
  }

  for (const policy of ['compact', 'delete']) {
    inMemory(`a table's topic with the policy ${policy} has grown`, async (rig) => {
      await rig.createTopics({ table: { config: { 'cleanup.policy': policy } } });
      await send(rig, { topic: 'table' });
      await rig.run(tableOf(rig));
      grow(rig, 'table', 4);
      await send(rig, { topic: 'table' });
      for (const [store, stateChanges] of [
        ['rows', {}],
        ['rows', { afresh: ['rows'] }],
        ['rows', { kept: ['rows'] }],
        ['rows', { dropped: ['rows'] }],
        ['others', { dropped: ['rows'] }],
      ]) {
        const options = { stateChanges, ...elsewhere(rig) };
        const message = await refusalOf(rig, tableOf(rig, store), options);
        expect(message).toMatch(
          /had 1 partitions, and now has 4.*Copy the latest record of each key to a new topic/,
        );
        expect(message).not.toContain('stateChanges');
      }
      await send(rig, { topic: 'other', value: 'copy' });
      const options = { stateChanges: { afresh: ['rows'] }, stores: ['rows'] };
      expect((await rig.run(tableOf(rig, 'rows', 'other'), options)).rows.rows).toEqual(
        each('copy'),
      );
    });
  }

  inMemory('a table is back on a topic that has grown, after its offsets expired', async (rig) => {
    await send(rig, { topic: 'other' });
    await rig.run(tableOf(rig, 'rows', 'other'));
    await rig.run(counting(rig), { stateChanges: { dropped: ['rows'] } });
    grow(rig, 'other', 5);
    rig.cluster.group(rig.id).offsets.clear();
    expect(await refusalOf(rig, tableOf(rig, 'rows', 'other'))).toContain('a row in two of them');
  });

  inMemory("but not if a table's topic grew while it was empty", async (rig) => {
    await rig.run(tableOf(rig, 'rows', 'other'));
    grow(rig, 'other', 5);
    for (const value of ['x', 'y']) {
      await send(rig, { topic: 'other', value });
      const { rows } = await rig.run(tableOf(rig, 'rows', 'other'), { stores: ['rows'] });
      expect(rows.rows).toEqual(each(value));
    }
  });

  inMemory('growth under an unlogged store, until a repartition keeps its count', async (rig) => {
    const store = { name: 'counts', logging: false };
    await send(rig);
    await rig.run(counting(rig, undefined, store));
    grow(rig, 'in', 5);
    await send(rig);
    expect(await refusalOf(rig, counting(rig, undefined, store))).toContain(
      'put repartition({ partitions: 3 }) above the store',
    );
    const fixed = counting(rig, (stream) => stream.repartition({ partitions: 3 }), store);
    expect((await rig.run(fixed, { stores })).rows.counts).toEqual(each(2));
  });

  inMemory('growth stops a running table', async (rig) => {
    await rig.createTopics({ table: { config: { 'cleanup.policy': 'compact' } } });
    const clock = new HastyClock(20);
    const app = await rig.start(tableOf(rig), { clock });
    grow(rig, 'table', 4);
    await eventually(() => app.errors.length > 0);
    expect(app.errors).toMatchObject([
      {
        code: 'INCOMPATIBLE_STATE',
        message: expect.stringContaining('had 1 partitions, and now has 4'),
      },
    ]);
  });

  for (const logging of [true, false]) {
    onBothLogs(
      `a repartition above rows that another hash placed (logging ${logging})`,
      async (rig) => {
        const store = { name: 'counts', logging };
        await send(rig, { place: (key, count) => (partitionOf(key, count) + 1) % count });
        await rig.run(counting(rig, undefined, store));
        expect(await refusalOf(rig, counting(rig, repartitioned, store))).toContain(
          'are not where murmur2 puts them',
        );
      },
    );
  }

  inMemory('the repartition is removed below producers with another hash', async (rig) => {
    await send(rig, { place: () => 0 });
    await rig.run(counting(rig, repartitioned));
    expect(await refusalOf(rig, counting(rig))).toContain('the repartition above it is gone');
  });

  inMemory("a serde's id, the input, the operator and logging are all listed", async (rig) => {
    const serde = (id) => ({ ...Serdes.string, id });
    const reduced = (stream, store, value) =>
      stream.groupByKey().reduce((a) => a, { store, value });
    await send(rig);
    await rig.run(
      topologyOf(rig, (stream) => {
        reduced(stream, 'serde', serde('one'));
        for (const name of ['input', 'operator', 'logging']) counts(stream, name);
      }),
    );
    const edited = topologyOf(rig, (stream, builder) => {
      reduced(stream, 'serde', serde('two'));
      counts(builder.stream(rig.topic('other'), text), 'input');
      stream.groupByKey().aggregate(
        () => 0,
        () => 1,
        { store: 'operator', value: Serdes.long },
      );
      counts(stream, { name: 'logging', logging: false });
    });
    const message = await refusalOf(rig, edited);
    for (const problem of [
      'was id:one, and now is id:two',
      'it was fed by',
      'was "count"',
      'logging was on',
    ])
      expect(message).toContain(problem);
    expect(pasted(message).stateChanges.afresh.sort()).toEqual([
      'input',
      'logging',
      'operator',
      'serde',
    ]);
  });

  inMemory("a processor's store becomes a window store", async (rig) => {
    const using = (store) =>
      topologyOf(rig, (stream) =>
        stream.process((context) => ({ process: (key) => context.store(store).put(key, 'x') }), {
          stores: [store],
        }),
      );
    await send(rig);
    await rig.run(using(Stores.keyValue('rows', text)));
    const windows = Stores.window('rows', { ...text, sizeMs: MINUTE, retentionMs: MINUTE });
    expect(await refusalOf(rig, using(windows))).toContain(
      'a key-value store, and now is a window store',
    );
  });

  onBothLogs('a new unnamed count gets the name of an old one', async (rig) => {
    const both = (...keysOf) =>
      topologyOf(rig, (stream) => {
        for (const keyOf of keysOf) stream.groupBy(keyOf, text).count();
      });
    const [byKey, byValue] = [(key) => key, (_key, value) => value];
    await send(rig);
    await rig.run(both(byKey));
    expect(await refusalOf(rig, both(byValue, byKey))).toContain('the name may have shifted');
    await send(rig);
    const stateChanges = { renamed: { [unnamed(2)]: unnamed(8) } };
    const app = await rig.run(both(byValue, byKey), {
      stateChanges,
      stores: [unnamed(2), unnamed(8)],
    });
    expect(app.rows).toEqual({ [unnamed(2)]: { x: KEYS.length }, [unnamed(8)]: each(2) });
  });

  inMemory('a store without rows is removed while the old release runs', async (rig) => {
    const old = await rig.start(counting(rig));
    await old.drain();
    const stateless = topologyOf(rig, (stream) => stream.to(rig.topic('out')));
    await expect(rig.app(stateless, elsewhere(rig)).start()).rejects.toThrow('may have rows');
    await old.close();
    await rig.run(stateless);
  });

  inMemory('a source is added again after its offsets have expired', async (rig) => {
    const merging = (...names) => {
      const builder = new StreamsBuilder();
      counts(
        builder.stream(
          names.map((name) => rig.topic(name)),
          text,
        ),
      );
      return builder.build();
    };
    await send(rig);
    await send(rig, { topic: 'other' });
    await rig.run(merging('in', 'other'));
    await rig.run(merging('in'));
    await send(rig, { topic: 'other' });
    expect((await rig.run(merging('in', 'other'), { stores })).rows.counts).toEqual(each(3));
    await rig.run(merging('in'));
    const { offsets } = rig.cluster.group(rig.id);
    for (const [key, { topic }] of offsets) if (topic === rig.topic('other')) offsets.delete(key);
    expect(await refusalOf(rig, merging('in', 'other'))).toContain('records could count twice');
  });
});

describe('a repartition topic that is left', () => {
  async function leaveUnread(rig) {
    await send(rig);
    await rig.run(counting(rig, repartitioned));
    await send(rig, { topic: 'spread-repartition' });
  }

  onBothLogs('must be read by the previous release first', async (rig) => {
    await leaveUnread(rig);
    expect(await refusalOf(rig, counting(rig))).toContain('Run the previous release');
    await rig.run(counting(rig, repartitioned));
    expect((await rig.run(counting(rig), { stores })).rows.counts).toEqual(each(2));
  });

  onBothLogs('can be dropped, and its records never come back', async (rig) => {
    await leaveUnread(rig);
    await rig.run(counting(rig), pasted(await refusalOf(rig, counting(rig))));
    await rig.run(counting(rig));
    expect((await rig.run(counting(rig, repartitioned), { stores })).rows.counts).toEqual(each(1));
  });

  inMemory('is not reused once a table above it starts afresh', async (rig) => {
    const grouping = (topic) => {
      const builder = new StreamsBuilder();
      builder
        .table(rig.topic(topic), { ...text, store: 'rows' })
        .groupBy(() => ['all', 'x'], { ...text, name: 'all' })
        .count({ store: 'counts' });
      return builder.build();
    };
    await rig.run(grouping('in'));
    await send(rig);
    const topic = rig.topic('all-repartition');
    const unread = { read: () => undefined, close: () => undefined };
    const open = (proceed, at) => (at.topic === topic ? unread : proceed());
    const app = await rig.start(grouping('in'), { hooks: { open } });
    const partition = partitionOf('all', 3);
    await eventually(async () => (await rig.read('all-repartition', partition)).length > 0);
    await app.close();

    await send(rig, { topic: 'other' });
    const afresh = ['rows', 'counts'];
    const message = await refusalOf(rig, grouping('other'), { stateChanges: { afresh } });
    const stateChanges = { afresh, ...pasted(message).stateChanges };
    const { rows } = await rig.run(grouping('other'), { stateChanges, stores });
    expect(rows.counts).toEqual({ all: KEYS.length });
  });

  describe('as stateless operators change around it', () => {
    const marked = (stream) => stream.mapValues((value) => `${value}!`, { value: Serdes.string });
    const same = (stream) => stream;
    const copying = (rig, above, below) =>
      topologyOf(rig, (stream) => below(repartitioned(above(stream))).to(rig.topic('out')));
    const valuesOf = async (rig) => (await readAll(rig, 'out')).map(({ value }) => `${value}`);

    for (const [direction, before, after, unread] of [
      ['down', [marked, same], [same, marked], 'x!'],
      ['up', [same, marked], [marked, same], 'x'],
    ]) {
      inMemory(`is emptied before one moves ${direction} across it`, async (rig) => {
        // The operator comes in a release of its own, so the first manifest does not have it.
        await rig.run(copying(rig, same, same));
        await rig.run(copying(rig, ...before));
        await send(rig, { topic: 'spread-repartition', value: unread });
        expect(await refusalOf(rig, copying(rig, ...after))).toContain('only the previous release');
        await rig.run(copying(rig, ...before));
        await send(rig);
        await rig.run(copying(rig, ...after));
        expect(await valuesOf(rig)).toEqual(Array(2 * KEYS.length).fill('x!'));
      });
    }

    inMemory('is reused if they are only added', async (rig) => {
      await rig.run(copying(rig, same, same));
      await send(rig, { topic: 'spread-repartition' });
      await rig.run(copying(rig, (stream) => stream.filter(always), marked));
      expect(await valuesOf(rig)).toEqual(KEYS.map(() => 'x!'));
    });
  });

  inMemory('is not reused once a store has moved across it', async (rig) => {
    await leaveUnread(rig);
    const moved = topologyOf(rig, (stream) => {
      counts(stream);
      repartitioned(stream).to(rig.topic('out'));
    });
    expect(await refusalOf(rig, moved)).toContain('only the previous release can process');
  });
});
