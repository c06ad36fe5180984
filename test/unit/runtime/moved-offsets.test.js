// Offsets that a tool has set while the app was stopped.
const fs = require('node:fs');
const { StreamsBuilder } = require('streambed');
const { decodePartitionTime } = require('../../../dist/runtime/offsets/offset-metadata');
const { acceptingEntry } = require('../../../dist/runtime/offsets/progress-records');
const { ControlReader, controlBatch } = require('../../../dist/runtime/topics/control-topic');
const { eventually, temporaryDirectory } = require('../../support');
const { GUARANTEES, testInMemory } = require('../../support/rig');
const { counting, hourlyCounts, regrouping, text } = require('./topologies');

const HOUR_MS = 3_600_000;
const elsewhere = (options) => ({ stateDir: temporaryDirectory(), ...options });
const control = (rig) => rig.topic('streambed-control');
const inputOf = (rig) => ({ topic: rig.topic('in'), partition: 0 });

async function feed(rig, values, timestampOf = (index) => index * HOUR_MS) {
  await rig.createTopics({ in: {}, out: {} });
  await rig.append(
    'in',
    [...values].map((value, index) => ({ key: 'a', value, timestamp: timestampOf(index) })),
  );
}

/** Commits as kafka-consumer-groups --reset-offsets does. */
function move(rig, offset, at = inputOf(rig)) {
  rig.cluster.group(rig.id).store([{ ...at, offset, metadata: '' }]);
}

async function countsAfter(rig, topology, options) {
  return (await rig.run(topology, { ...options, stores: ['counts'] })).rows.counts;
}

async function expectRefusal(rig, topology, options, pattern) {
  expect(await rig.failureOf(topology, options)).toMatchObject({
    code: 'INCOMPATIBLE_STATE',
    message: expect.stringMatching(pattern),
  });
}

/** Does what `streambed offsets --accept` does. */
async function accept(rig) {
  const log = await rig.log();
  const reader = new ControlReader(log, rig.id);
  await reader.catchUp();
  const [at] = await log.committed([inputOf(rig)]);
  await log.append(reader.name, controlBatch(reader.name, [acceptingEntry(reader.records, at)], 1));
  await reader.close();
}

/** Runs the app over its input, and ends it as a kill does. */
async function runAndKill(rig, topology, options) {
  const { cluster } = rig;
  const connect = jest.spyOn(cluster, 'connect');
  const app = await rig.start(topology, elsewhere(options));
  const [{ value: log }] = connect.mock.results;
  connect.mockRestore();
  await app.drain();
  log.crash();
  await app.close({ timeoutMs: 1 }).catch(() => undefined);
}

function topologyOf(define) {
  const builder = new StreamsBuilder();
  define(builder);
  return builder.build();
}

describe.each(GUARANTEES)('under %s', (guarantee) => {
  for (const build of [hourlyCounts, counting, regrouping]) {
    testInMemory(`a move back under ${build.name} is refused until it is undone`, async (rig) => {
      await feed(rig, 'aaaaa');
      await rig.run(build(rig.id), { guarantee });
      const logged = rig.cluster.records(rig.changelog('counts'));
      move(rig, 2);
      const pattern =
        /partition 0 of ".*-in" back to 2, from 5, so store "counts".*streambed reset/;
      for (const options of [{ guarantee }, elsewhere({ guarantee }), { guarantee }])
        await expectRefusal(rig, build(rig.id), options, pattern);
      move(rig, 5);
      await rig.run(build(rig.id), { guarantee });
      expect(rig.cluster.records(rig.changelog('counts'))).toEqual(logged);
    });
  }

  testInMemory('a move past the record that stopped the app skips it', async (rig) => {
    const onRecord = (_key, value) => {
      if (value === '!') throw new Error('bad');
    };
    const topology = counting(rig.id, { onRecord });
    await feed(rig, 'aa');
    await rig.run(topology, { guarantee });
    await feed(rig, '!aa');
    expect((await rig.failureOf(topology, { guarantee })).offset).toBe(2);
    move(rig, 3);
    expect(await countsAfter(rig, topology, elsewhere({ guarantee }))).toEqual({ a: 4 });
    move(rig, 3);
    await expectRefusal(rig, topology, { guarantee }, /back to 3, from 5,/);
  });

  testInMemory('a move forward keeps the times, so a closed window stays closed', async (rig) => {
    await feed(rig, 'aaa');
    await rig.run(hourlyCounts(rig.id), { guarantee });
    const logged = rig.cluster.records(rig.changelog('counts'));
    await feed(rig, 'aa', () => HOUR_MS);
    move(rig, 4);
    await rig.run(hourlyCounts(rig.id), elsewhere({ guarantee }));
    const [{ offset, metadata }] = await (await rig.log()).committed([inputOf(rig)]);
    expect([offset, decodePartitionTime(metadata)]).toEqual([5, 2 * HOUR_MS]);
    expect(rig.cluster.records(rig.changelog('counts'))).toEqual(logged);
  });

  testInMemory('after a kill, only the end is safe without being accepted', async (rig) => {
    const topology = counting(rig.id);
    await feed(rig, 'aa');
    await rig.run(topology, { guarantee });
    await feed(rig, 'aa');
    await runAndKill(rig, topology, { guarantee });
    await feed(rig, 'aa');
    move(rig, 1);
    await expectRefusal(rig, topology, { guarantee }, /back to 1, from 2 or later/);
    move(rig, 3);
    await expectRefusal(rig, topology, { guarantee }, /no record of where it stopped.*--accept/);
    move(rig, 5);
    await accept(rig);
    await runAndKill(rig, topology, { guarantee });
    move(rig, 5);
    await expectRefusal(rig, topology, { guarantee }, /no record of where it stopped/);
    move(rig, 6);
    expect(await countsAfter(rig, topology, { guarantee })).toEqual({ a: 5 });
  });

  testInMemory('offsets that are set before the first start are used', async (rig) => {
    await rig.createTopics({ in: { partitions: 4 } });
    for (const partition of [0, 1, 2, 3]) {
      await rig.append('in', Array(3).fill({ key: 'k', value: 'a', partition }));
      move(rig, 1, { topic: rig.topic('in'), partition });
    }
    expect(await countsAfter(rig, regrouping(rig.id), { guarantee })).toEqual({ a: 8 });
  });
});

testInMemory('a move back on a repartition topic is refused', async (rig) => {
  await feed(rig, 'aaa');
  await rig.run(regrouping(rig.id), { hooks: { deleteRecordsBefore: async () => undefined } });
  const topic = [...rig.cluster.topics.keys()].find((name) => name.endsWith('-repartition'));
  move(rig, 0, { topic, partition: 0 });
  await expectRefusal(rig, regrouping(rig.id), {}, /-repartition" back to 0/);
});

testInMemory('an offset that was deleted above a repartition is not taken for 0', async (rig) => {
  await feed(rig, 'aaa');
  await rig.run(regrouping(rig.id));
  rig.cluster.group(rig.id).offsets.delete(`${rig.topic('in')}/0`);
  expect((await rig.failureOf(regrouping(rig.id))).message).toMatch(/"counts" has rows.*no offset/);
});

describe('a move back is refused under', () => {
  const input = (builder, rig) => builder.stream(rig.topic('in'), text);
  for (const [name, define] of Object.entries({
    'a store with logging off': (builder, rig) =>
      input(builder, rig)
        .groupByKey()
        .count({ store: { name: 'rows', logging: false } }),
    'a table with a changelog': (builder, rig) =>
      builder.table(rig.topic('in'), { ...text, store: 'rows' }),
    "a store behind a user's topic": (builder, rig) => {
      input(builder, rig).to(rig.topic('out'));
      builder.stream(rig.topic('out'), text).groupByKey().count({ store: 'rows' });
    },
  })) {
    testInMemory(name, async (rig) => {
      const topology = topologyOf((builder) => define(builder, rig));
      await feed(rig, 'aaa');
      await rig.run(topology);
      move(rig, 1);
      await expectRefusal(rig, topology, elsewhere(), /back to 1, from 3, so store "rows"/);
    });
  }
});

describe('a move back reads the input again', () => {
  for (const [name, define] of Object.entries({
    'in a stateless app': (stream) => stream,
    'through async calls': (stream) =>
      stream.mapValuesAsync(async (value) => value, { value: text.value }),
    'in a stream that only looks rows up': (stream, builder, rig) =>
      stream.leftJoin(builder.table(rig.topic('rows'), text), (value) => value, {
        value: text.value,
      }),
    'beside a store that another input feeds': (stream, builder, rig) => {
      builder.stream(rig.topic('rows'), text).groupByKey().count({ store: 'counts' });
      return stream;
    },
  })) {
    testInMemory(name, async (rig) => {
      const topology = topologyOf((builder) =>
        define(builder.stream(rig.topic('in'), text), builder, rig).to(rig.topic('out')),
      );
      await rig.createTopics({ rows: {} });
      await rig.append('rows', [{ key: 'a', value: 'row' }]);
      await feed(rig, 'xyz');
      await rig.run(topology);
      move(rig, 1);
      await rig.run(topology);
      expect((await rig.read('out')).map(({ value }) => `${value}`).join('')).toBe('xyzyz');
    });
  }

  testInMemory("once Java's reset tool has deleted the changelog", async (rig) => {
    await feed(rig, 'aaa');
    await rig.run(counting(rig.id));
    rig.cluster.deleteTopic(rig.changelog('counts'));
    move(rig, 0);
    expect(await countsAfter(rig, counting(rig.id))).toEqual({ a: 3 });
  });

  testInMemory('once it is accepted', async (rig) => {
    await feed(rig, 'aaa');
    const topology = counting(rig.id, { store: { logging: false } });
    await rig.run(topology);
    move(rig, 1);
    await accept(rig);
    expect(await countsAfter(rig, topology)).toEqual({ a: 5 });
  });
});

describe('an app that ran without a control topic', () => {
  async function runBefore(rig, topology) {
    await feed(rig, 'aaa');
    await rig.run(topology);
    rig.cluster.deleteTopic(control(rig));
    fs.rmSync(rig.path('origin.json'));
    await feed(rig, 'aa');
  }

  testInMemory("goes on from Java's commit", async (rig) => {
    await runBefore(rig, counting(rig.id));
    const metadata = Buffer.from('010000000000000007', 'hex').toString('base64');
    rig.cluster.group(rig.id).store([{ ...inputOf(rig), offset: 3, metadata }]);
    expect(await countsAfter(rig, counting(rig.id))).toEqual({ a: 5 });
  });

  for (const build of [counting, regrouping]) {
    testInMemory(`needs a tool's offset accepted, under ${build.name}`, async (rig) => {
      await runBefore(rig, build(rig.id));
      move(rig, 4);
      for (const options of [{}, elsewhere()])
        await expectRefusal(rig, build(rig.id), options, /no record of where it stopped/);
      await accept(rig);
      expect(await countsAfter(rig, build(rig.id))).toEqual({ a: 4 });
    });
  }

  testInMemory('is judged by the files of a store with logging off', async (rig) => {
    const topology = counting(rig.id, { store: { logging: false } });
    await runBefore(rig, topology);
    move(rig, 2);
    await expectRefusal(rig, topology, {}, /back to 2, from 3 or later/);
    move(rig, 4);
    expect(await countsAfter(rig, topology)).toEqual({ a: 4 });
  });
});

testInMemory(
  'a task that has moved between instances still knows where it stopped',
  async (rig) => {
    await rig.createTopics({ in: { partitions: 2 }, out: {} });
    const append = () =>
      rig.append(
        'in',
        [0, 1].map((partition) => ({ key: `${partition}`, value: 'a', partition })),
      );
    await append();
    const apps = [
      await rig.start(counting(rig.id)),
      await rig.start(counting(rig.id), elsewhere()),
    ];
    await eventually(() =>
      apps.every((app) => app.metrics().tasks.filter(({ running }) => running).length === 1),
    );
    await append();
    await apps[0].drain();
    await Promise.all(apps.map((app) => app.close()));
    await append();
    await append();
    for (const partition of [0, 1]) move(rig, 3, { topic: rig.topic('in'), partition });
    expect(await countsAfter(rig, counting(rig.id))).toEqual({ 0: 3, 1: 3 });
  },
);
