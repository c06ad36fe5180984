// Every kind of store in an app: its topic, its restores, and changes to its options.
const fs = require('node:fs');
const { StreamsBuilder, Stores } = require('streambed');
const { TopologyTestDriver } = require('streambed/testing');
const { failure, text, topologyOf } = require('../dsl/support');
const { eventually } = require('../../support');
const { testInMemory, testOnEmbeddedLog } = require('../../support/rig');
const { CONTENTS, INPUT, contentsOf, everyKind } = require('./every-kind');
const { MapBytes } = require('./support');

const DAY_MS = 86_400_000;

async function feed(rig) {
  await rig.createTopics({ in: { config: { 'retention.ms': '-1' } } });
  await rig.append('in', INPUT);
}

async function run(rig, stores, options) {
  const app = await rig.start(everyKind(rig.topic('in'), stores), options);
  await app.drain();
  const contents = contentsOf(app);
  await app.close();
  // In memory, a transaction's marker takes the last offset.
  const slack = rig.cluster ? 1 : 0;
  const replayed = app.restores.some((restore) => restore.startOffset + slack < restore.endOffset);
  return { contents, warnings: app.warnings, replayed };
}

async function settingsOf(rig, store) {
  const topic = rig.changelog(store);
  return (await (await rig.log()).describeTopics([topic])).get(topic).config;
}

testOnEmbeddedLog('comes back from its files, and from its changelog alone', async (rig) => {
  await feed(rig);
  const expected = { contents: CONTENTS, warnings: [], replayed: false };
  expect(await run(rig)).toEqual(expected);
  expect(await run(rig)).toEqual(expected);
  fs.rmSync(rig.path(), { recursive: true });
  expect(await run(rig)).toEqual({ ...expected, replayed: true });
});

testInMemory('keeps its files when retention empties its changelog', async (rig) => {
  await feed(rig);
  await run(rig);
  await rig.deleteRecordsBefore('windows-changelog', (await rig.range('windows-changelog')).end);
  expect(await run(rig)).toEqual({ contents: CONTENTS, warnings: [], replayed: false });
});

testInMemory('without a changelog, comes back from its files', async (rig) => {
  await feed(rig);
  await run(rig, { common: { logging: false } });
  expect((await run(rig, { common: { logging: false } })).contents).toEqual(CONTENTS);
});

testInMemory("has its topic settings, in Java's order of precedence", async (rig) => {
  await feed(rig);
  const config = { 'retention.ms': 1, 'min.compaction.lag.ms': 2, 'segment.ms': 3 };
  const sessions = { options: { retentionMs: 9, logging: { 'retention.ms': 77 } } };
  const { warnings } = await run(rig, { sessions }, { internalTopics: { config } });
  const names = Object.keys(CONTENTS);
  const found = await Promise.all(names.map((name) => settingsOf(rig, name)));
  expect(Object.fromEntries(names.map((name, index) => [name, found[index]]))).toMatchObject({
    ttl: { 'cleanup.policy': 'compact', 'segment.ms': '3' },
    windows: { 'cleanup.policy': 'compact,delete', 'retention.ms': '-1' },
    duplicates: { 'cleanup.policy': 'compact,delete' },
    sessions: { 'cleanup.policy': 'compact,delete', 'retention.ms': '77' },
    versions: {
      'cleanup.policy': 'delete',
      'retention.ms': '-1',
      'min.compaction.lag.ms': `${200_000 + DAY_MS}`,
    },
  });
  expect(warnings).toEqual([expect.stringContaining('retention.ms of 77 can delete rows')]);
});

testInMemory("a join's changelogs are not compacted, and no warning says so", async (rig) => {
  await rig.createTopics({ left: {}, right: {} });
  const builder = new StreamsBuilder();
  const [left, right] = ['left', 'right'].map((name) => builder.stream(rig.topic(name), text));
  left.join(right, String, { window: { beforeMs: 1, afterMs: 2 }, store: 'j' });
  const app = await rig.run(builder.build());
  expect(await settingsOf(rig, 'j-this-join-store')).toMatchObject({
    'cleanup.policy': 'delete',
    'retention.ms': '-1',
  });
  expect(app.warnings).toEqual([]);
});

describe('when its options change, it', () => {
  const longer = { sessions: { options: { retentionMs: 2 * DAY_MS } } };

  testInMemory('is rebuilt for another retention', async (rig) => {
    await feed(rig);
    await run(rig);
    const { contents, warnings } = await run(rig, longer);
    expect(contents.sessions).toEqual([...CONTENTS.sessions, 'old 1000 expired']);
    expect(warnings).toEqual([
      expect.stringContaining(`its retention has changed from 200000 to ${2 * DAY_MS} ms`),
    ]);
  });

  testInMemory('is rebuilt when it loses or gains a time index', async (rig) => {
    await feed(rig);
    await run(rig);
    for (const [ttl, change] of [
      [{ options: { timestamped: true } }, 'removed'],
      [{}, 'added'],
    ]) {
      const { contents, warnings } = await run(rig, { ttl });
      expect([contents, warnings]).toEqual([CONTENTS, [expect.stringContaining(change)]]);
    }
  });

  testInMemory('is refused and kept if it has no changelog', async (rig) => {
    const common = { logging: false };
    await feed(rig);
    await run(rig, { common });
    expect(await rig.failureOf(everyKind(rig.topic('in'), { common, ...longer }))).toEqual(
      failure('INCOMPATIBLE_STATE', 'with logging off it cannot be rebuilt'),
    );
    expect((await run(rig, { common })).contents).toEqual(CONTENTS);
  });

  testInMemory("is refused and kept if its windows' size has changed", async (rig) => {
    await feed(rig);
    await run(rig);
    const windows = { options: { sizeMs: 20, retentionMs: 200_000, timestamped: true } };
    expect(await rig.failureOf(everyKind(rig.topic('in'), { windows }))).toEqual(
      failure('INCOMPATIBLE_STATE', 'it had windows of 10 ms, and now has windows of 20 ms'),
    );
    expect((await run(rig)).contents).toEqual(CONTENTS);
  });

  testInMemory("is refused if its changelog has another kind's keys", async (rig) => {
    await feed(rig);
    await run(rig);
    const ttl = { as: 'session', options: { retentionMs: 5 } };
    const topology = () => everyKind(rig.topic('in'), { ttl });
    expect(await rig.failureOf(topology())).toEqual(
      failure('INCOMPATIBLE_STATE', 'it was a key-value store, and now is a session store'),
    );
    // With neither a manifest nor files, a wrong declaration leaves it to the restore.
    fs.rmSync(rig.path(), { recursive: true });
    rig.cluster.deleteTopic(rig.topic('streambed-control'));
    expect(await rig.failureOf(topology(), { stateChanges: { kept: ['ttl'] } })).toEqual(
      failure('INVALID_TOPOLOGY', 'too short to hold a window'),
    );
  });
});

describe("in a user's byte store, it", () => {
  class SlowBytes extends MapBytes {
    opened = 0;

    async write(changes) {
      await new Promise(setImmediate);
      super.write(changes);
    }

    close() {
      this.opened--;
    }
  }

  testInMemory('is resumed, restored and rebuilt as in RocksDB', async (rig) => {
    const maps = {};
    const byteStore = ({ store, partition }) => {
      const map = (maps[`${store} ${partition}`] ??= new SlowBytes());
      map.opened++;
      return map;
    };
    const common = { byteStore };
    await feed(rig);
    await run(rig, { common });
    expect(await run(rig, { common })).toEqual({
      contents: CONTENTS,
      warnings: [],
      replayed: false,
    });
    maps['windows 0'].rows.clear();
    maps['sessions 0'].rows.set('00', Buffer.from('not a checkpoint'));
    const warnings = [expect.stringContaining('is rebuilt from its changelog')];
    expect(await run(rig, { common })).toEqual({ contents: CONTENTS, warnings, replayed: true });
    expect(Object.values(maps).map(({ opened }) => opened)).toEqual([0, 0, 0, 0, 0]);
    expect(fs.existsSync(rig.path('0_0'))).toBe(false);
  });

  test.each([
    [{ get: undefined }, 'has no method get()'],
    [{ get: () => JSON.parse('{') }, 'failed in get()'],
    [{ get: () => null }, 'gave null from get()'],
    [{ get: async () => undefined }, 'returned a promise from get()'],
    [{ write: async () => undefined }, 'promise from write() in the test driver'],
    [{ range: () => [[Buffer.of(9), Buffer.of()]] }, 'out of order or out of bounds'],
    [{ range: () => 7 }, 'failed in range()'],
  ])('fails clearly, and is never skipped, if that is faulty: %#', async (fault, message) => {
    const store = { name: 's', byteStore: () => Object.assign(new MapBytes(), fault) };
    const topology = topologyOf((stream) => stream.groupByKey().count({ store }));
    let driver;
    expect(() => {
      driver = new TopologyTestDriver(topology, { errorHandlers: { processing: 'skip' } });
      driver.input('in', text).pipe('a', '');
      driver.store('s').all().next();
    }).toThrow(failure('IO_ERROR', message));
    await driver?.close();
  });

  test('is closed, with the stores before it, if a test driver fails to open it', async () => {
    const close = jest.fn();
    const topology = topologyOf((stream) => {
      for (const fault of [{}, { get: () => null }]) {
        const byteStore = () => Object.assign(new MapBytes(), { close }, fault);
        stream.groupByKey().count({ store: { byteStore } });
      }
    });
    expect(() => new TopologyTestDriver(topology)).toThrow(failure('IO_ERROR', 'gave null'));
    await eventually(() => close.mock.calls.length === 2);
  });

  test.each(['logging', 'persistent'])('is refused with %s: false', (option) => {
    const options = { ...text, byteStore: () => new MapBytes(), [option]: false };
    expect(() => Stores.keyValue('s', options)).toThrow(failure('INVALID_TOPOLOGY', option));
  });
});
