// What each declaration does, that it does so once, and what a rollback makes of it.
const fs = require('node:fs');
const { KafkaStreams, Serdes, StreamsBuilder } = require('streambed');
const {
  KEYS,
  MINUTE,
  T0,
  each,
  elsewhere,
  inMemory,
  manifestsOf,
  onBothLogs,
  pasted,
  readAll,
  refusalOf,
  send,
  text,
  topologyOf,
  unnamed,
} = require('./support');

const always = () => true;
const counting = (rig, ...stores) =>
  topologyOf(rig, (stream) => {
    stream.to(rig.topic('out'));
    for (const store of stores) stream.groupByKey().count({ store });
  });

/** Sends each key once more, runs the counts, and gives the total that all keys have in each. */
async function totals(rig, stores, stateChanges) {
  await send(rig);
  const { rows } = await rig.run(counting(rig, ...stores), { stores, stateChanges });
  for (const store of stores) expect(rows[store]).toEqual(each(rows[store].a));
  return stores.map((store) => rows[store].a);
}

onBothLogs(
  'a renamed store keeps its changelog and files, also without the declaration',
  async (rig) => {
    await totals(rig, ['old']);
    expect(await totals(rig, ['new'], { renamed: { old: 'new' } })).toEqual([2]);
    expect(await totals(rig, ['new'])).toEqual([3]);
    expect(await totals(rig, ['newer'], { renamed: { old: 'new', new: 'newer' } })).toEqual([4]);
    expect(fs.readdirSync(rig.path('0_0'))).toEqual(['old']);
    const topics = await (await rig.log()).listTopics();
    expect(topics.filter((topic) => topic.endsWith('-changelog'))).toEqual([rig.changelog('old')]);
  },
);

onBothLogs('two stores swap their names once', async (rig) => {
  await totals(rig, ['a']);
  await totals(rig, ['a', 'b']);
  const swap = { renamed: { a: 'b', b: 'a' } };
  expect(await totals(rig, ['a', 'b'], swap)).toEqual([2, 3]);
  expect(await totals(rig, ['a', 'b', 'c'], swap)).toEqual([3, 4, 1]);
});

onBothLogs('a store starts afresh once, however long the declaration stays', async (rig) => {
  const afresh = { afresh: ['a'] };
  await totals(rig, ['a']);
  expect(await totals(rig, ['a'], afresh)).toEqual([1]);
  expect(await totals(rig, ['a'], afresh)).toEqual([2]);
  expect(await totals(rig, ['a'])).toEqual([3]);
  expect(await totals(rig, ['a', 'b'], afresh)).toEqual([4, 1]);
  expect(await totals(rig, ['a', 'b'], { afresh: ['a', 'a#2'] })).toEqual([1, 2]);
  expect(await readAll(rig, 'a-changelog')).toHaveLength(KEYS.length);
});

inMemory('an app that begins with a declaration never applies it', async (rig) => {
  await totals(rig, ['a'], { afresh: ['a'], dropped: ['a'] });
  expect(await totals(rig, ['a', 'b'], { afresh: ['a'], dropped: ['a'] })).toEqual([2, 1]);
});

onBothLogs("a new store does not inherit a dropped one's rows", async (rig) => {
  await totals(rig, ['a', 'b']);
  await totals(rig, ['b'], { dropped: ['a'] });
  expect((await manifestsOf(rig))[1].retiredStores).toMatchObject([{ storedName: 'a' }]);
  expect(await totals(rig, ['a', 'b', 'c'], { dropped: ['a'] })).toEqual([1, 3, 1]);
  const message = await refusalOf(rig, counting(rig, 'b', 'c'), {
    stateChanges: { dropped: ['a'] },
  });
  expect(pasted(message)).toEqual({ stateChanges: { dropped: ['a#2'] } });
});

inMemory('kept accepts one change of serde, and not the next', async (rig) => {
  const reducing = (id) =>
    topologyOf(rig, (stream) =>
      stream.groupByKey().reduce((a, b) => a + b, { store: 's', value: { ...Serdes.string, id } }),
    );
  const stateChanges = { kept: ['s'] };
  await send(rig);
  await rig.run(reducing('one'));
  await send(rig);
  expect((await rig.run(reducing('two'), { stateChanges, stores: ['s'] })).rows.s).toEqual(
    each('xx'),
  );
  expect(await refusalOf(rig, reducing('three'), { stateChanges })).toContain("kept: ['s#2']");
});

inMemory('a new store is refused a changelog that the manifest does not know', async (rig) => {
  await totals(rig, ['a']);
  await rig.createTopics({
    'b-changelog': { partitions: 3, config: { 'cleanup.policy': 'compact' } },
  });
  await send(rig, { topic: 'b-changelog', value: Buffer.from('0000000000000009', 'hex') });
  expect(await refusalOf(rig, counting(rig, 'a', 'b'))).toContain('already has records');
  expect(await totals(rig, ['a', 'b'], { kept: ['b'] })).toEqual([2, 10]);
});

inMemory('a declaration that matches nothing is warned of', async (rig) => {
  await totals(rig, ['a']);
  const app = await rig.run(counting(rig, 'a'), { stateChanges: { afresh: ['typo'] } });
  expect(app.warnings).toEqual([expect.stringContaining('no effect on "typo"')]);
});

test.each([
  [{ renamed: { a: 'b#2' } }, 'stateChanges.renamed["a"] must be the name of a store'],
  [{ dropped: 'a' }, 'stateChanges.dropped must be an array'],
  [{ fresh: [] }, 'Did you mean "afresh"?'],
])('%j is an invalid option', (stateChanges, message) => {
  const topology = counting({ topic: (name) => name });
  expect(() => new KafkaStreams(topology, { applicationId: 'a', stateChanges })).toThrow(message);
});

describe('generated names', () => {
  onBothLogs('shift along a chain, and their repartition topics follow', async (rig) => {
    const chain = (filters) =>
      topologyOf(rig, (input) => {
        let stream = input;
        for (let count = 0; count < filters; count++) stream = stream.filter(always);
        stream.groupBy((key) => key, text).count();
        stream.groupBy((_key, value) => value, text).count();
      });
    await send(rig);
    await rig.run(chain(0));
    await send(rig);
    await send(rig, { topic: `${unnamed(2)}-repartition` });
    const options = pasted(await refusalOf(rig, chain(6)));
    expect(options.stateChanges).toEqual({
      renamed: { [unnamed(2)]: unnamed(8), [unnamed(8)]: unnamed(14) },
    });
    const stores = [unnamed(8), unnamed(14)];
    const { rows } = await rig.run(chain(6), { ...options, stores, ...elsewhere(rig) });
    expect(rows).toEqual({ [unnamed(8)]: each(3), [unnamed(14)]: { x: 2 * KEYS.length } });
  });

  onBothLogs("of a left join's stores shift", async (rig) => {
    const joining = (above) =>
      topologyOf(rig, (stream, builder) =>
        above(stream)
          .leftJoin(builder.stream(rig.topic('other'), text), (left, right) => `${left} ${right}`, {
            window: { beforeMs: MINUTE, afterMs: MINUTE },
            value: Serdes.string,
          })
          .to(rig.topic('out')),
      );
    const edited = joining((stream) => stream.filter(always));
    await send(rig, { keys: ['a'], value: 'matched', timestamp: T0 });
    await send(rig, { keys: ['b'], value: 'alone', timestamp: T0 });
    await rig.run(
      joining((stream) => stream),
      { partitionIdleMs: 10 },
    );
    await send(rig, { topic: 'other', keys: ['a'], value: 'right', timestamp: T0 + 1 });
    await send(rig, { topic: 'other', timestamp: T0 + 9 * MINUTE });
    await rig.run(edited, {
      ...pasted(await refusalOf(rig, edited)),
      ...elsewhere(rig),
      partitionIdleMs: 10,
    });
    const results = (await readAll(rig, 'out')).map(({ value }) => String(value));
    expect(results.sort()).toEqual(['alone null', 'matched right']);
  });

  onBothLogs("of a foreign-key join's stores shift", async (rig) => {
    const joining = (filters) => {
      const builder = new StreamsBuilder();
      let left = builder.table(rig.topic('in'), text);
      for (let count = 0; count < filters; count++) left = left.filter(always);
      left
        .join(builder.table(rig.topic('other'), text), (_, right) => right, {
          foreignKey: (value) => value,
          value: Serdes.string,
        })
        .toStream()
        .to(rig.topic('out'));
      return builder.build();
    };
    await send(rig, { value: 'foreign' });
    await rig.run(joining(0));
    await send(rig, { topic: 'other', keys: ['foreign'], value: 'found' });
    await rig.run(joining(1), { ...pasted(await refusalOf(rig, joining(1))), ...elsewhere(rig) });
    const found = (await readAll(rig, 'out')).filter(({ value }) => String(value) === 'found');
    expect(found).toHaveLength(KEYS.length);
  });
});

describe('a table on a topic that was read already', () => {
  const reading = (rig, store) => {
    const builder = new StreamsBuilder();
    builder
      .table(rig.topic('table'), { ...text, store })
      .toStream()
      .to(rig.topic('out'));
    return builder.build();
  };

  for (const policy of ['compact', 'delete']) {
    onBothLogs(`is filled when it is new, and when it starts afresh (${policy})`, async (rig) => {
      await rig.createTopics({ table: { partitions: 3, config: { 'cleanup.policy': policy } } });
      await send(rig, { topic: 'table' });
      await rig.run(reading(rig));
      for (const stateChanges of [undefined, { afresh: ['rows'] }]) {
        const app = await rig.run(reading(rig, 'rows'), { stores: ['rows'], stateChanges });
        expect(app.rows.rows).toEqual(each('x'));
      }
      expect(await readAll(rig, 'out')).toHaveLength(KEYS.length);
    });
  }

  inMemory('starts with what retention has left, and says so', async (rig) => {
    await rig.createTopics({ table: {} });
    await send(rig, { topic: 'table' });
    await rig.run(reading(rig));
    await rig.deleteRecordsBefore('table', KEYS.length - 1);
    const app = await rig.run(reading(rig, 'rows'), { stores: ['rows'] });
    expect(app.rows.rows).toEqual({ h: 'x' });
    expect(app.warnings).toEqual([expect.stringContaining('may lack the rows')]);
  });
});

describe('a rollback', () => {
  onBothLogs('undoes a rename, and so does going forward again', async (rig) => {
    const renamed = { renamed: { old: 'new' } };
    await totals(rig, ['old']);
    await totals(rig, ['new'], renamed);
    expect(await totals(rig, ['old'])).toEqual([3]);
    expect(await totals(rig, ['new'], renamed)).toEqual([4]);
    const [first, second, ...rest] = (await manifestsOf(rig)).map(({ release }) => release);
    expect(rest).toEqual([first, second]);
  });

  onBothLogs('is refused if it would orphan rows', async (rig) => {
    await totals(rig, ['a']);
    await totals(rig, ['a', 'b']);
    const { stateChanges } = pasted(await refusalOf(rig, counting(rig, 'a')));
    expect(await totals(rig, ['a'], stateChanges)).toEqual([3]);
  });

  onBothLogs('drops a store that never got a row', async (rig) => {
    await totals(rig, ['a']);
    await rig.run(counting(rig, 'a', 'b'));
    expect(await totals(rig, ['a'])).toEqual([2]);
  });

  for (const [declared, total] of [
    ['afresh', 1],
    ['kept', 2],
  ]) {
    onBothLogs(`brings a dropped store back only as ${declared}`, async (rig) => {
      await totals(rig, ['a', 'b']);
      await totals(rig, ['a'], { dropped: ['b'] });
      expect(await refusalOf(rig, counting(rig, 'a', 'b'))).toContain('has missed the input');
      expect(await totals(rig, ['a', 'b'], { [declared]: ['b'] })).toEqual([3, total]);
    });
  }
});
