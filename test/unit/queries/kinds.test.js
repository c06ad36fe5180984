// Window, session, versioned and join stores, through every way to read a store.
'use strict';
const { Serdes, StreamsBuilder, Windows, attachStore } = require('streambed');
const { TopologyTestDriver } = require('streambed/testing');
const { eventually, seededRandom } = require('../../support');
const { Fleet, collect, failure, settled, text } = require('./support');

const fleet = new Fleet();
const HOUR = 3_600_000;

function define(builder) {
  const stream = builder.stream('in', text);
  const last = (windows, name) =>
    stream
      .groupByKey()
      .windowedBy(windows)
      .reduce((_old, value) => value, { store: { name, retentionMs: HOUR } });
  last(Windows.tumbling({ sizeMs: 10 }), 'windows').mapValues((value) => `${value}!`, {
    value: Serdes.string,
    store: 'mapped',
  });
  last(Windows.session({ gapMs: 5 }), 'sessions');
  stream.toTable({ store: { name: 'versions', historyRetentionMs: HOUR } });
  stream.toTable({ store: 'rows' });
  stream.toTable({ store: { name: 'fresh', ttlMs: HOUR } });
}

/** Keys that are prefixes of each other, or look like another key with a time. */
const KEYS = ['', 'a', 'a\0', 'a\0\0\0\0\0\0\0\0', 'ab', 'b', 'c', 'd', 'e'];

/** Each record has a window, a session and a version of its own. They span many segments. */
function drawRecords() {
  const random = seededRandom(3);
  return Array.from({ length: 1500 }, (_, index) => ({
    key: random() < 0.3 ? 'a' : random.pick(KEYS),
    value: `v${index}`,
    timestamp: index * 2000 + 3,
  }));
}

const records = drawRecords();
const sorted = records.toSorted((left, right) => KEYS.indexOf(left.key) - KEYS.indexOf(right.key));
const WINDOWS_OF = {
  windows: (time) => ({ start: time - 3, end: time + 7 }),
  sessions: (time) => ({ start: time, end: time }),
};

async function send(apps, some) {
  const input = apps[0].input('in', text);
  await Promise.all(some.map(({ key, value, timestamp }) => input.send(key, value, { timestamp })));
  await Promise.all(apps.map((app) => app.drain()));
}

async function checkReads(open) {
  const times = { from: 400_000, to: 2_000_003 };
  const inTimes = ({ timestamp }) => timestamp >= times.from && timestamp <= times.to;
  for (const [name, windowOf] of Object.entries(WINDOWS_OF)) {
    const store = open(name);
    const entryOf = ({ key, value, timestamp }) => [{ key, window: windowOf(timestamp) }, value];
    const expected = (wanted) => sorted.filter(wanted).map(entryOf);
    expect(await collect(store.all())).toEqual(expected(() => true));
    for (const key of KEYS) {
      const ofKey = expected((record) => record.key === key && inTimes(record));
      expect(await collect(store.fetch(key, times))).toEqual(ofKey);
      expect(await collect(store.fetch(key, { ...times, reverse: true }))).toEqual(ofKey.reverse());
    }
    expect(await collect(store.range({ gt: 'a', lte: 'b', ...times, reverse: true }))).toEqual(
      expected((record) => record.key > 'a' && record.key <= 'b' && inTimes(record)).reverse(),
    );
    const [windowed, value] = entryOf(records[7]);
    expect(await store.get(windowed)).toBe(value);
    const later = { ...windowed.window, start: windowed.window.start + 1 };
    expect(await store.get({ ...windowed, window: later })).toBeUndefined();
    expect(await collect(store.fetch('none', { from: -Infinity, to: Infinity }))).toEqual([]);
  }
  for (const { key, value, timestamp } of records.slice(0, 12))
    expect(await open('mapped').get({ key, window: WINDOWS_OF.windows(timestamp) })).toBe(
      `${value}!`,
    );

  const versioned = open('versions', { kind: 'versioned' });
  const history = records
    .filter(({ key }) => key === 'a')
    .map(({ value, timestamp }, at, all) => ({
      value,
      timestamp,
      validTo: all[at + 1]?.timestamp,
    }));
  expect(await collect(versioned.versions('a'))).toEqual(history);
  const between = { from: history[2].timestamp + 1, to: history[4].timestamp };
  expect(await collect(versioned.versions('a', between))).toEqual(history.slice(2, 5));
  expect(await versioned.getAsOf('a', history[3].validTo - 1)).toEqual(history[3]);
  expect(await versioned.getAsOf('a', history[0].timestamp - 1)).toBeUndefined();
  expect(await versioned.get('a')).toBe(history.at(-1).value);
  expect(await collect(versioned.all())).toEqual(await collect(open('rows').all()));
}

function driverOf(some, build = define) {
  const builder = new StreamsBuilder();
  build(builder);
  const driver = new TopologyTestDriver(builder.build());
  for (const { key, value, timestamp, topic = 'in' } of some)
    driver.input(topic, text).pipe(key, value, timestamp);
  return driver;
}

test('the test driver', async () => {
  const driver = driverOf(records);
  await checkReads((name, options) => driver.store(name, options));
  await driver.close();
});

test('app.store and attachStore, over several partitions', async () => {
  const [app] = await fleet.start({ define, guarantee: 'exactly-once' });
  await send([app], records);
  await checkReads((name, options) => app.store(name, options));
  const key = Serdes.windowed(Serdes.string, Windows.tumbling({ sizeMs: 10 }));
  await checkReads((name, options) =>
    attachStore(app.shareStore(name), name === 'mapped' ? { ...text, key } : text, options),
  );
});

test('app.query across instances, in pages, and from a standby', async () => {
  const options = { define, standbyReplicas: 1 };
  const apps = [await fleet.mounted(options), await fleet.mounted(options)];
  await settled(apps);
  await send(apps, records);
  await checkReads((name, more) => apps[0].query(name, more));
  for (const key of KEYS) {
    const { partition } = apps[0].metadataForKey('rows', key);
    const windowed = { key, window: { start: 10, end: 20 } };
    for (const [name, given] of [
      ['windows', key],
      ['sessions', windowed],
      ['mapped', windowed],
    ])
      expect(apps[0].metadataForKey(name, given).partition).toBe(partition);
  }
  apps[1].front = (_request, response) => response.writeHead(503).end();
  await eventually(() => checkReads((name, more) => apps[0].query(name, { ...more, stale: true })));
});

test('expired rows are not shown', async () => {
  const [app] = await fleet.start({ define, topics: { in: { partitions: 1 } } });
  const times = [3, 13, HOUR + 5];
  await send(
    [app],
    times.map((timestamp, at) => ({ key: `k${at}`, value: 'v', timestamp })),
  );
  await send([app], [{ key: 'k1', value: 'v', timestamp: HOUR + 4 }]);
  const attach = (name) => attachStore(app.shareStore(name), text);
  for (const open of [(name) => app.store(name), (name) => app.query(name), attach]) {
    for (const name of Object.keys(WINDOWS_OF)) {
      const keys = (await collect(open(name).all())).map(([{ key }]) => key);
      expect(keys).toEqual(['k1', 'k1', 'k2']);
      expect(await open(name).get({ key: 'k0', window: WINDOWS_OF[name](3) })).toBeUndefined();
    }
    expect((await collect(open('fresh').all())).map(([key]) => key)).toEqual(['k1', 'k2']);
    expect(await open('fresh').get('k0')).toBeUndefined();
  }
});

test('a session is found by any time that it spans', async () => {
  const driver = driverOf(
    [10, 14, 18, 40].map((timestamp) => ({ key: 'a', value: 'v', timestamp })),
  );
  const starts = (range) =>
    [...driver.store('sessions').fetch('a', range)].map(([{ window }]) => window.start);
  expect(starts({ from: 12, to: 13 })).toEqual([10]);
  expect(starts({ from: 19 })).toEqual([40]);
  expect(starts({ from: 18, to: 40 })).toEqual([10, 40]);
  await driver.close();
});

test("a join's store gives every duplicate, across pages", async () => {
  const joining = (builder) => {
    const stream = builder.stream('in', text);
    stream.toTable({ store: 'rows' });
    stream.leftJoin(builder.stream('other', text), (left) => left, {
      window: { beforeMs: 5, afterMs: 5 },
      store: 'paid',
    });
  };
  const topics = { in: { partitions: 4 }, other: { partitions: 4 } };
  const apps = await fleet.start({ define: joining, topics }, { define: joining, topics });
  const values = Array.from({ length: 250 }, (_, at) => `v${at}`);
  await send(
    apps,
    values.map((value) => ({ key: 'a', value, timestamp: 100 })),
  );
  for (const app of apps) {
    const found = await collect(app.query('paid-this-join-store').fetch('a', { from: 100 }));
    expect(found.map(([, value]) => value)).toEqual(values);
  }
});

test('asking for the wrong kind says what the store is', async () => {
  const [app] = await fleet.start({ define });
  for (const open of [app.store.bind(app), app.query.bind(app)]) {
    for (const [read, ...message] of [
      [
        () => open('windows', { kind: 'session' }),
        '"windows" is a window store, not a session',
        'fetch',
      ],
      [() => open('sessions').get('a'), 'session store, whose keys are { key, window'],
      [() => open('rows').fetch('a'), 'key-value store, so it has no windows'],
      [() => open('rows').range({ from: 1 }), 'no from or to'],
      [() => open('windows').getAsOf('a', 1), 'keeps no versions'],
    ])
      await expect(async () => read()).rejects.toEqual(failure('WRONG_STORE_KIND', ...message));
    expect(() => open('rows', { kind: 'windowed' })).toThrow('Did you mean "window"?');
    expect(() => open('windows').fetch('a', { from: new Date() })).toThrow('range.from must be');
  }
});
