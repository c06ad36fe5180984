// A table that was restored from its source topic moves to a changelog of its own.
'use strict';
const fs = require('node:fs');
const { encodeOffsetMetadata } = require('../../../../dist/runtime/offsets/offset-metadata');
const { TaskManager } = require('../../../../dist/runtime/group/task-manager');
const { StreambedError } = require('../../../../dist/support/errors');
const { failure, text } = require('../../dsl/support');
const { timestampedRows } = require('../../../support/ledger');
const { GUARANTEES, rowsOf, testInMemory } = require('../../../support/rig');
const { choosy } = require('../topologies');
const { versionsIn } = require('../../state/versioned-table');
const { eventually, temporaryDirectory } = require('../../../support');
const {
  AS_BEFORE,
  COMPACTED,
  PARTITIONS,
  createInput,
  elsewhere,
  expire,
  numbered,
  partitionOf,
  resultOf,
  summing,
  tableOf,
  write,
} = require('./support');

const ROWS = numbered(101);
const WHOLE = { rows: ROWS, sum: 5050, warnings: [] };

/** Leaves the table's rows in its files alone. */
async function runAndExpire(rig, { rows = ROWS, ...options } = {}) {
  await createInput(rig, {});
  await write(rig, rows);
  await rig.run(summing(rig, AS_BEFORE), options);
  await expire(rig);
}

const logged = (rig) => rig.cluster.records(rig.changelog('rows'));

/** Leaves the offsets with the metadata that `rewrite` gives, as another program's commit would. */
function recommit(rig, rewrite) {
  const { offsets } = rig.cluster.group(rig.id);
  for (const [name, offset] of offsets) offsets.set(name, { ...offset, ...rewrite(offset) });
}

for (const guarantee of GUARANTEES) {
  describe(`under ${guarantee}`, () => {
    testInMemory('it takes the rows that only its files have, once', async (rig) => {
      await runAndExpire(rig, { guarantee });
      expect(await resultOf(rig, summing(rig), { guarantee })).toEqual(WHOLE);
      expect(await resultOf(rig, summing(rig), { guarantee })).toEqual(WHOLE);
      expect(logged(rig)).toHaveLength(101);
      await write(rig, { k100: null });
      expect(await resultOf(rig, summing(rig), elsewhere({ guarantee }))).toEqual({
        rows: numbered(100),
        sum: 4950,
        warnings: [],
      });
    });

    for (const when of ['before', 'after']) {
      testInMemory(`a crash ${when} any of its commits loses no row`, async (rig) => {
        // Each partition's rows take two commits, after the one that announces the move.
        const rows = numbered(30, (at) => String(at).padEnd(100_000));
        await runAndExpire(rig, { rows, guarantee });
        const [stateDir, { offsets }] = [temporaryDirectory(), rig.cluster.group(rig.id)];
        const before = new Map(offsets);
        for (let fatal = 1; fatal <= 6; fatal++) {
          fs.rmSync(stateDir, { recursive: true });
          fs.cpSync(rig.stateDir, stateDir, { recursive: true });
          let commits = 0;
          const commit = async (proceed, [{ topic }]) => {
            if (topic !== rig.topic('in') || ++commits !== fatal) return proceed();
            if (when === 'after') await proceed();
            throw new Error('crash');
          };
          await rig.failureOf(summing(rig), { guarantee, stateDir, hooks: { commit } });
          await rig.run(summing(rig), { guarantee, stateDir });
          expect(await resultOf(rig, summing(rig), elsewhere({ guarantee }))).toEqual({
            rows,
            sum: 435,
            warnings: [],
          });
          rig.cluster.deleteTopic(rig.changelog('rows'));
          for (const [name, offset] of before) offsets.set(name, offset);
        }
      });
    }

    testInMemory('another instance finishes it from a compacted topic', async (rig) => {
      const rows = numbered(30, (at) => String(at).padEnd(100_000));
      await createInput(rig);
      await write(rig, rows);
      await rig.run(summing(rig, AS_BEFORE), { guarantee });
      const commit = (proceed) =>
        logged(rig).length > 0 ? Promise.reject(new Error('crash')) : proceed();
      await rig.failureOf(summing(rig), { guarantee, hooks: { commit } });
      expect(logged(rig).length).toBeLessThan(30);
      const whole = { rows, sum: 435, warnings: [] };
      expect(await resultOf(rig, summing(rig), elsewhere({ guarantee }))).toEqual(whole);
      expect(await resultOf(rig, summing(rig), elsewhere({ guarantee }))).toEqual(whole);
    });

    testInMemory('it starts again after a refused commit', async (rig) => {
      await runAndExpire(rig, { guarantee });
      let commits = 0;
      const commit = (proceed) =>
        ++commits === 3 ? Promise.reject(new StreambedError('COMMIT_REFUSED', 'no')) : proceed();
      const { warnings } = await rig.run(summing(rig), { guarantee, hooks: { commit } });
      expect(warnings).toEqual([expect.stringContaining('COMMIT_REFUSED')]);
      expect(await resultOf(rig, summing(rig), elsewhere({ guarantee }))).toEqual(WHOLE);
    });

    testInMemory('a second instance joins in the middle, under a backlog', async (rig) => {
      await createInput(rig);
      await write(rig, numbered(2000));
      await rig.run(summing(rig, AS_BEFORE), { guarantee });
      const ones = numbered(2000, () => '1');
      await write(rig, ones);
      const second = rig.app(summing(rig), elsewhere({ guarantee }));
      let joining;
      const commit = async (proceed) => {
        if (joining) return proceed();
        joining = second.start();
        await eventually(() => rig.cluster.group(rig.id).members.size === 2);
        return proceed();
      };
      const first = rig.app(summing(rig), { guarantee, hooks: { commit } });
      await first.start();
      await eventually(() => joining !== undefined);
      await joining;
      await first.drain();
      await Promise.all([first.close(), second.close()]);
      const { rows, sum } = await resultOf(rig, summing(rig), elsewhere({ guarantee }));
      expect([rows, sum]).toEqual([ones, 2000]);
    });
  });
}

describe('when its files are on other instances, and retention has deleted its records', () => {
  testInMemory('each instance moves its own, and stops for the rest', async (rig) => {
    await runAndExpire(rig);
    const other = elsewhere();
    fs.mkdirSync(`${other.stateDir}/${rig.id}`);
    fs.renameSync(rig.path('0_0'), `${other.stateDir}/${rig.id}/0_0`);
    expect(await rig.failureOf(summing(rig))).toEqual(
      failure('INVALID_TOPOLOGY', 'task 0_0 cannot move'),
    );
    expect(await resultOf(rig, summing(rig), other)).toEqual(WHOLE);
    expect(await resultOf(rig, summing(rig))).toEqual(WHOLE);
  });

  testInMemory('files that lack deleted records do not do', async (rig) => {
    await createInput(rig, {});
    await write(rig, numbered(50));
    const stale = elsewhere();
    await rig.run(summing(rig, AS_BEFORE), stale);
    await write(rig, ROWS);
    await rig.run(summing(rig, AS_BEFORE));
    await expire(rig);
    expect(await rig.failureOf(summing(rig), stale)).toEqual(
      failure('INVALID_TOPOLOGY', 'Start the instance that last ran the task'),
    );
    expect(await resultOf(rig, summing(rig))).toEqual(WHOLE);
  });

  testInMemory('reuseSourceTopic: false goes on without them', async (rig) => {
    await runAndExpire(rig);
    await write(rig, { late: '1' });
    const topology = summing(rig, { reuseSourceTopic: false });
    const { rows, warnings } = await rig.run(topology, elsewhere({ stores: ['rows'] }));
    expect(rows.rows).toEqual({ late: '1' });
    expect(warnings).toEqual(Array(2).fill(expect.stringContaining('may lack the rows')));
  });

  testInMemory('a new app has nothing to lose', async (rig) => {
    await createInput(rig, {});
    await write(rig, ROWS);
    await expire(rig);
    await write(rig, { late: '1' });
    expect(await resultOf(rig, summing(rig))).toEqual({
      rows: { late: '1' },
      sum: 1,
      warnings: [],
    });
  });
});

testInMemory('with its files, a sum is right though compaction has passed it', async (rig) => {
  await createInput(rig, { ...COMPACTED, 'delete.retention.ms': '1' });
  await write(rig, { a: '100', b: '50' });
  await rig.run(summing(rig, AS_BEFORE));
  await write(rig, { a: '70', b: null });
  rig.cluster.compact(rig.topic('in'), { dropTombstones: true });
  expect(await resultOf(rig, summing(rig))).toEqual({ rows: { a: '70' }, sum: 70, warnings: [] });
});

testInMemory('old files bring back no row that was deleted since', async (rig) => {
  await createInput(rig);
  await write(rig, { a: '100', b: '50' });
  await rig.run(summing(rig, AS_BEFORE));
  await write(rig, { a: '70', b: null });
  await rig.run(summing(rig, AS_BEFORE), elsewhere());
  rig.cluster.compact(rig.topic('in'), { dropTombstones: true });
  expect(await resultOf(rig, summing(rig))).toEqual({ rows: { a: '70' }, sum: 70, warnings: [] });
});

for (const place of [{}, undefined]) {
  testInMemory(`a stale changelog is mended, with${place ? '' : 'out'} files`, async (rig) => {
    await createInput(rig);
    await write(rig, { a: '100', b: '50', c: '1' }, { timestamp: 1 });
    await rig.run(summing(rig));
    await write(rig, { a: '70', b: null }, { timestamp: 2 });
    await rig.run(summing(rig, AS_BEFORE));
    rig.cluster.compact(rig.topic('in'), { dropTombstones: true });
    const right = { rows: { a: '70', c: '1' }, sum: 71, warnings: [] };
    expect(await resultOf(rig, summing(rig), place ?? elsewhere())).toEqual(right);
    expect(await resultOf(rig, summing(rig), elsewhere())).toEqual(right);
  });
}

describe('a move that starts again on the same files brings back no deleted row', () => {
  async function expectNoneAfterCrash(rig, options) {
    rig.cluster.compact(rig.topic('in'), { dropTombstones: true });
    const commit = () => Promise.reject(new Error('crash'));
    await rig.failureOf(summing(rig), { ...options, hooks: { commit } });
    const right = { rows: { a: '70' }, sum: 70, warnings: [] };
    expect(await resultOf(rig, summing(rig), options)).toEqual(right);
  }

  testInMemory('from old files', async (rig) => {
    await createInput(rig);
    await write(rig, { a: '100', b: '50' });
    await rig.run(summing(rig, AS_BEFORE));
    await write(rig, { a: '70', b: null });
    await rig.run(summing(rig, AS_BEFORE), elsewhere());
    await expectNoneAfterCrash(rig, {});
  });

  testInMemory('from a stale changelog', async (rig) => {
    await createInput(rig);
    await write(rig, { a: '100', b: '50' }, { timestamp: 1 });
    await rig.run(summing(rig));
    await write(rig, { a: '70', b: null }, { timestamp: 2 });
    await rig.run(summing(rig, AS_BEFORE));
    await expectNoneAfterCrash(rig, elsewhere());
  });
});

describe("after Java's default, which keeps the changelog and marks nothing,", () => {
  async function runAsJava(rig, config, rows) {
    await createInput(rig, config);
    await write(rig, rows, { timestamp: 5 });
    await rig.run(summing(rig), elsewhere());
    recommit(rig, () => ({ metadata: encodeOffsetMetadata(5) }));
  }

  testInMemory('the rows stay that retention has deleted', async (rig) => {
    await runAsJava(rig, {}, ROWS);
    await expire(rig);
    expect(await resultOf(rig, summing(rig))).toEqual(WHOLE);
  });

  testInMemory('a delete whose tombstone is gone reaches the sum', async (rig) => {
    await runAsJava(rig, COMPACTED, { a: '100', b: '50' });
    await write(rig, { a: '70', b: null });
    rig.cluster.compact(rig.topic('in'), { dropTombstones: true });
    expect(await resultOf(rig, summing(rig))).toEqual({ rows: { a: '70' }, sum: 70, warnings: [] });
  });

  /** Stops an instance of its own as soon as it sends rows to the changelog. */
  async function interruptMove(rig) {
    const send = (proceed, topic) => {
      if (topic === rig.changelog('rows')) throw new StreambedError('INTERNAL', 'The power fails');
      proceed();
    };
    await rig.failureOf(summing(rig), elsewhere({ hooks: { send } }));
  }

  testInMemory('any instance finishes an interrupted move', async (rig) => {
    await runAsJava(rig, {}, ROWS);
    await expire(rig);
    await interruptMove(rig);
    expect(await resultOf(rig, summing(rig))).toEqual(WHOLE);
  });

  testInMemory('an interrupted move hides no delete from the sum', async (rig) => {
    await runAsJava(rig, COMPACTED, { a: '100', b: '50' });
    await write(rig, { a: '70', b: null });
    rig.cluster.compact(rig.topic('in'), { dropTombstones: true });
    await interruptMove(rig);
    expect(await resultOf(rig, summing(rig))).toEqual({ rows: { a: '70' }, sum: 70, warnings: [] });
  });

  testInMemory('an interrupted move of a changelog that seems behind loses no row', async (rig) => {
    await runAsJava(rig, {}, ROWS);
    recommit(rig, () => ({ metadata: encodeOffsetMetadata(6) }));
    await expire(rig);
    await interruptMove(rig);
    expect(await resultOf(rig, summing(rig))).toEqual(WHOLE);
  });
});

/** Gives a function that lists the partitions of which any later app has a standby that is current. */
function watchStandbys(rig) {
  const adding = jest.spyOn(TaskManager.prototype, 'add');
  rig.atEnd(() => adding.mockRestore());
  const endOf = (partition) =>
    rig.cluster.partition({ topic: rig.changelog('rows'), partition }).end;
  return () =>
    [...new Set(adding.mock.contexts)]
      .flatMap(({ standbys }) => standbys)
      .filter(
        (task) => task.readableStore('rows')?.checkpoint.changelog.offset === endOf(task.partition),
      )
      .map(({ partition }) => partition)
      .sort();
}

testInMemory('a standby follows the new changelog, and takes over with every row', async (rig) => {
  await runAndExpire(rig);
  const standbys = watchStandbys(rig);
  const options = { standbyReplicas: 1 };
  const owner = await rig.start(summing(rig), options);
  const other = await rig.start(summing(rig), elsewhere(options));
  await write(rig, { late: '1' });
  await owner.drain();
  await eventually(() => expect(standbys()).toEqual([0, 1]));
  await owner.close();
  await other.drain();
  await eventually(() => expect(rowsOf(other, 'sums')).toEqual({ all: '5051' }));
  expect(rowsOf(other, 'rows')).toEqual({ ...ROWS, late: '1' });
  expect([owner.errors, other.errors]).toEqual([[], []]);
});

testInMemory('a standby is not ready while the move is under way', async (rig) => {
  await createInput(rig);
  await write(rig, ROWS);
  await rig.run(summing(rig, AS_BEFORE));
  // The owner of partition 0 cannot read the table's topic, so that its move does not end.
  const gate = { isOpen: false, waiting: [] };
  const open = (proceed, { topic, partition }, wake) => {
    const source = proceed();
    if (topic !== rig.topic('in') || partition !== 0) return source;
    gate.waiting.push(wake);
    return { read: () => (gate.isOpen ? source.read() : undefined), close: () => source.close() };
  };
  const standbys = watchStandbys(rig);
  const apps = [0, 1].map(() =>
    rig.app(summing(rig), elsewhere({ standbyReplicas: 1, hooks: { open } })),
  );
  const started = Promise.all(apps.map((app) => app.start()));
  await eventually(() => standbys().includes(1));
  expect(standbys()).toEqual([1]);
  gate.isOpen = true;
  for (const wake of gate.waiting) wake();
  await started;
  await eventually(() => expect(standbys()).toEqual([0, 1]));
  expect(logged(rig).length).toBeGreaterThanOrEqual(101);
});

for (const place of [{}, undefined]) {
  describe(`with${place ? '' : 'out'} files`, () => {
    const options = () => place ?? elsewhere();

    testInMemory('a versioned table keeps its history and its deletes', async (rig) => {
      const store = { name: 'versions', historyRetentionMs: 60_000 };
      await createInput(rig);
      for (const [rows, timestamp] of [
        [{ cold: 'only' }, 1000],
        [{ hot: 'first', gone: 'soon' }, 100_000],
        [{ hot: 'third', gone: null }, 120_000],
        [{ hot: null }, 110_000],
      ])
        await write(rig, rows, { timestamp });
      const historyOf = async (table, settings) => {
        const app = await rig.start(tableOf(rig, { ...table, store }), settings);
        await app.drain();
        const versions = app.store('versions', { kind: 'versioned' });
        const history = {
          lines: versionsIn(app, ['cold', 'gone', 'hot']),
          deleted: [versions.get('gone'), versions.getAsOf('hot', 115_000)],
        };
        await app.close();
        return history;
      };
      const history = {
        lines: ['cold 1000 only', 'gone 100000 soon', 'hot 100000 first', 'hot 120000 third'],
        deleted: [undefined, undefined],
      };
      expect(await historyOf(AS_BEFORE)).toEqual(history);
      expect(await historyOf({}, options())).toEqual(history);
      rig.cluster.compact(rig.topic('in'), { dropTombstones: true });
      expect(await historyOf({}, elsewhere())).toEqual(history);
    });

    testInMemory('a table that gains a TTL expires its old rows by their times', async (rig) => {
      await rig.createTopics({ in: { config: COMPACTED } });
      await write(rig, { a: '1' }, { partition: 0, timestamp: 1000 });
      await write(rig, { b: '2' }, { partition: 0, timestamp: 1500 });
      await rig.run(summing(rig, AS_BEFORE));
      await write(rig, { c: '4' }, { partition: 0, timestamp: 2200 });
      expect(await resultOf(rig, summing(rig, { store: { ttlMs: 1000 } }), options())).toEqual({
        rows: { b: '2', c: '4' },
        sum: 6,
        warnings: [],
      });
    });

    testInMemory("rows are what the source's serdes, extractor and handler made", async (rig) => {
      await createInput(rig, {});
      const rows = { a: 'x', void: 'void', late: 'late', bad: Buffer.of(0xff) };
      await write(rig, rows, { timestamp: 100 });
      const value = {
        serialize: choosy.value.serialize,
        deserialize: (bytes) => choosy.value.deserialize(text.value.deserialize(bytes)),
      };
      const settings = { errorHandlers: { deserialization: () => 'skip' } };
      await rig.run(tableOf(rig, { ...choosy, value, ...AS_BEFORE }), settings);
      const topology = tableOf(rig, { ...choosy, value });
      await rig.run(topology, { ...settings, ...options() });
      await expire(rig);
      const app = await rig.start(topology, elsewhere());
      expect(timestampedRows(app, 'rows')).toEqual({ a: { value: 'X', timestamp: 107 } });
    });

    testInMemory('a join stops at rows that another hash has placed', async (rig) => {
      await createInput(rig);
      await rig.createTopics({ events: { partitions: PARTITIONS } });
      const misplaced = ([key, value]) => ({ key, value, partition: 1 - partitionOf(key) });
      await rig.append('in', Object.entries(ROWS).map(misplaced));
      await rig.run(tableOf(rig, AS_BEFORE));
      const topology = tableOf(rig, {}, (table, builder) =>
        builder
          .stream(rig.topic('events'), text)
          .selectKey((_key, value) => value, { key: text.key })
          .join(table, String)
          .foreach(() => undefined),
      );
      expect(await rig.failureOf(topology, options())).toMatchObject({
        code: 'PARTITION_MISMATCH',
      });
    });
  });
}

for (const store of [{ persistent: false }, { timestamped: false }]) {
  testInMemory(`a table with ${JSON.stringify(store)} moves`, async (rig) => {
    await createInput(rig, {});
    await write(rig, ROWS);
    await rig.run(summing(rig, { ...AS_BEFORE, store }));
    expect(await resultOf(rig, summing(rig, { store }))).toEqual(WHOLE);
    await expire(rig);
    expect(await resultOf(rig, summing(rig, { store }), elsewhere())).toEqual(WHOLE);
  });
}

testInMemory('a deleted changelog is filled again from the topic', async (rig) => {
  await createInput(rig);
  await write(rig, ROWS);
  await rig.run(summing(rig));
  rig.cluster.deleteTopic(rig.changelog('rows'));
  expect(await resultOf(rig, summing(rig), elsewhere())).toEqual(WHOLE);
});

testInMemory('no temporary database stays, even after a crash', async (rig) => {
  await runAndExpire(rig);
  fs.mkdirSync(rig.path('~scratch-0_9', 'left'), { recursive: true });
  await rig.run(summing(rig));
  expect(fs.readdirSync(rig.path()).filter((name) => name.startsWith('~'))).toEqual([]);
});
