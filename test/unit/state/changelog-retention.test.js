// Changelogs keep what their stores need by the stores' own time, and no more.
const fs = require('node:fs');
const path = require('node:path');
const { StreamsBuilder } = require('streambed');
const { openEmbeddedLog } = require('../../../dist/log/embedded');
const { LocalStore } = require('../../../dist/state/local-store');
const { StreambedError } = require('../../../dist/support/errors');
const { text } = require('../dsl/support');
const { GUARANTEES, testInMemory, testOnEmbeddedLog } = require('../../support/rig');
const { eventually, temporaryDirectory } = require('../../support');
const { pack } = require('../../support/records');
const { CONTENTS, INPUT, contentsOf, everyKind } = require('./every-kind');
const { at, settingsOf } = require('./support');

const DAY_MS = 86_400_000;
const WINDOWED = ['windows', 'duplicates', 'sessions'];
const NO_EXTRA = { internalTopics: { extraRetentionMs: 0 } };
const FOR_EVER = { config: { 'retention.ms': '-1' } };

/** A hundred records, two seconds apart, so each round lasts as long as the stores' retention. */
const roundOf = (round) =>
  Array.from({ length: 100 }, (_, index) => ({
    key: `k${index % 7}`,
    value: `${round}.${index}`,
    timestamp: (round * 100 + index + 1) * 2000,
  }));

async function run(rig, options, stores) {
  const app = await rig.start(everyKind(rig.topic('in'), stores), options);
  await app.drain();
  app.contents = contentsOf(app);
  await app.close();
  return app;
}

async function runRounds(rig, from, to, optionsOf) {
  let app;
  for (let round = from; round < to; round++) {
    await rig.append('in', roundOf(round));
    app = await run(rig, optionsOf(round));
    expect(app.warnings).toEqual([]);
  }
  return app;
}

async function configOf(rig, name) {
  return (await (await rig.log()).describeTopics([rig.topic(name)])).get(rig.topic(name)).config;
}

function staysBounded(options) {
  return async (rig) => {
    await rig.createTopics({ in: FOR_EVER });
    const last = await runRounds(rig, 0, 8, () => ({ ...NO_EXTRA, ...options }));
    for (const name of WINDOWED) {
      expect(last.contents[name]).toHaveLength(100);
      expect((await rig.read(`${name}-changelog`)).length).toBeLessThanOrEqual(300);
    }
    fs.rmSync(rig.path(), { recursive: true });
    expect((await run(rig, options)).contents).toEqual(last.contents);
  };
}

describe.each(GUARANTEES)('under %s, the changelog of a window store', (guarantee) => {
  testInMemory('stays bounded across restarts', staysBounded({ guarantee }));
  testOnEmbeddedLog('stays bounded on the embedded log', staysBounded({ guarantee }));

  testInMemory('is trimmed by a new owner, which a store that was behind survives', async (rig) => {
    await rig.createTopics({ in: FOR_EVER });
    await runRounds(rig, 0, 2, () => ({ ...NO_EXTRA, guarantee }));
    const behind = (await rig.range('sessions-changelog')).end;
    const elsewhere = { ...NO_EXTRA, guarantee, stateDir: temporaryDirectory() };
    const last = await runRounds(rig, 2, 7, () => elsewhere);
    expect((await rig.range('sessions-changelog')).start).toBeGreaterThan(behind);
    const back = await run(rig, { guarantee });
    expect([back.contents, back.warnings]).toEqual([last.contents, []]);
  });
});

testInMemory('expired records stay for a day of the store’s time by default', async (rig) => {
  await rig.createTopics({ in: FOR_EVER });
  const options = () => ({ guarantee: 'at-least-once' });
  await runRounds(rig, 0, 4, options);
  expect((await rig.range('windows-changelog')).start).toBe(0);
  await rig.append('in', [{ key: 'a', value: '', timestamp: 2 * DAY_MS }]);
  await run(rig, options());
  expect(await rig.range('windows-changelog')).toEqual({ start: 400, end: 401 });
});

testInMemory('a standby whose changelog is trimmed past it ends up right', async (rig) => {
  await rig.createTopics({ in: FOR_EVER });
  const options = { ...NO_EXTRA, guarantee: 'exactly-once', standbyReplicas: 1 };
  const active = await rig.start(everyKind(rig.topic('in')), options);
  const stalled = { now: false, wakes: [] };
  const open = (proceed, { topic }, wake) => {
    const source = proceed();
    if (!topic.endsWith('-changelog')) return source;
    stalled.wakes.push(wake);
    return { read: () => (stalled.now ? undefined : source.read()), close: () => source.close() };
  };
  const standby = await rig.start(everyKind(rig.topic('in')), {
    ...options,
    stateDir: temporaryDirectory(),
    hooks: { open },
  });
  await rig.append('in', roundOf(0));
  await active.drain();
  await eventually(() => stalled.wakes.length >= 5);
  stalled.now = true;
  for (let round = 1; round < 6; round++) {
    await rig.append('in', roundOf(round));
    await active.drain();
  }
  const expected = contentsOf(active);
  await active.close();
  expect((await rig.range('sessions-changelog')).start).toBeGreaterThan(200);
  stalled.now = false;
  for (const wake of stalled.wakes) wake();
  await eventually(() => expect(contentsOf(standby)).toEqual(expected));
  expect(standby.warnings).toEqual([]);
});

testInMemory('a store keeps the rows that its changelog has lost, and says so', async (rig) => {
  await rig.createTopics({ in: FOR_EVER });
  await rig.append('in', INPUT);
  await run(rig);
  await rig.append('in', [{ key: 'lost', value: '', timestamp: 1_000_001 }]);
  await rig.append('in', [{ key: 'lost too', value: '', timestamp: 1_000_002 }]);
  await run(rig, { stateDir: temporaryDirectory() });
  await rig.deleteRecordsBefore('windows-changelog', (await rig.range('windows-changelog')).end);
  const { contents, warnings } = await run(rig);
  expect(contents.windows).toEqual(CONTENTS.windows);
  expect(warnings).toEqual([expect.stringMatching(/"windows".*keeps its files, but lacks/)]);
});

describe('a store lets go only of what it has dropped:', () => {
  const kind = { type: 'window', sizeMs: 10, retentionMs: 100_000, duplicates: false };

  /** `put(time)` commits one window, whose changelog record gets the next offset. */
  async function open(options) {
    const settings = settingsOf({ kind: { ...kind, ...options }, caching: false });
    const store = await LocalStore.open({ ...settings, extraRetentionMs: 0 });
    let offset = 0;
    const put = async (start, afterFreeze = () => undefined) => {
      store.rows.put({ key: Buffer.of(1), window: { start } }, Buffer.of(), at(start));
      store.freeze();
      afterFreeze();
      const changelog = { topic: 't', topicId: 'id', offset: ++offset, currentAtMs: 0 };
      await store.write({ timestamped: true, changelog });
    };
    return { store, put };
  }

  test('nothing that its committed time limit holds back', async () => {
    const { store, put } = await open();
    store.rows.limitTime(0);
    for (let hour = 0; hour < 10; hour++) await put(hour * 3_600_000);
    await put(10 * 3_600_000, () => store.rows.limitTime(3 * 3_600_000));
    expect(store.expiredOffset).toBe(0);
    await put(11 * 3_600_000);
    expect(store.expiredOffset).toBe(3);
    await store.close();
  });

  test('no final result that is yet to be sent', async () => {
    const { store, put } = await open({ timeIndex: true });
    for (let hour = 0; hour < 10; hour++) await put(hour * 3_600_000);
    expect(store.expiredOffset).toBe(0);
    store.rows.keepFrom = 2 * 3_600_000;
    await put(10 * 3_600_000);
    expect(store.expiredOffset).toBe(2);
    await store.close();
  });

  test('and it remembers few offsets, however long its retention is', async () => {
    const { store, put } = await open({ retentionMs: 120_000 });
    for (let step = 1; step <= 1500; step++) {
      await put(step * 500);
      // The store itself holds up to 360 rows: its retention, and one segment.
      expect(step - store.expiredOffset).toBeLessThanOrEqual(360 * 1.25);
      expect(store.expiredOffset).toBeLessThanOrEqual(Math.max(0, step - 240));
    }
    expect(store.checkpoint.changelog.marks.length).toBeLessThanOrEqual(16);
    await store.close();
  });
});

describe('internal topics that exist already', () => {
  const OLD = { 'cleanup.policy': 'compact,delete', 'retention.ms': String(DAY_MS) };
  const OLD_TOPICS = {
    in: FOR_EVER,
    'windows-changelog': { config: { ...OLD, 'retention.bytes': '1000', 'segment.ms': '5' } },
    'sessions-changelog': { config: OLD },
    'versions-changelog': { config: { 'cleanup.policy': 'compact' } },
    'ttl-changelog': { config: { 'cleanup.policy': 'delete' } },
  };

  async function areMended(rig) {
    await rig.createTopics(OLD_TOPICS);
    expect((await run(rig)).warnings).toEqual([]);
    expect(await configOf(rig, 'windows-changelog')).toMatchObject({
      'cleanup.policy': 'compact,delete',
      'retention.ms': '-1',
      'retention.bytes': '-1',
      'segment.ms': '5',
    });
    expect(await configOf(rig, 'versions-changelog')).toMatchObject({
      'cleanup.policy': 'delete',
      'retention.ms': '-1',
    });
    expect(await configOf(rig, 'ttl-changelog')).toMatchObject({ 'cleanup.policy': 'compact' });
  }
  testInMemory('lose the settings that would cost rows', areMended);
  testOnEmbeddedLog('lose them on the embedded log too', areMended);

  testInMemory('lose them if they are repartition topics', async (rig) => {
    await rig.createTopics({ in: {}, 'moved-repartition': { config: OLD } });
    const builder = new StreamsBuilder();
    builder.stream(rig.topic('in'), text).repartition({ name: 'moved' }).groupByKey().count();
    await rig.run(builder.build());
    expect(await configOf(rig, 'moved-repartition')).toMatchObject({
      'cleanup.policy': 'delete',
      'retention.ms': '-1',
    });
  });

  testInMemory('keep a retention that the user chose, and are not trimmed', async (rig) => {
    await rig.createTopics(OLD_TOPICS);
    const sessions = { options: { retentionMs: 9, logging: { 'retention.ms': DAY_MS } } };
    const topics = { [rig.changelog('windows')]: { config: { 'retention.ms': DAY_MS } } };
    for (let round = 0; round < 5; round++) {
      await rig.append('in', roundOf(round));
      await run(rig, { ...NO_EXTRA, topics }, { sessions });
    }
    for (const name of ['windows-changelog', 'sessions-changelog']) {
      expect(await configOf(rig, name)).toMatchObject(OLD);
      expect((await rig.range(name)).start).toBe(0);
    }
    expect((await rig.range('duplicates-changelog')).start).toBeGreaterThan(0);
  });

  testInMemory('stop an app that may not change them, until it accepts them', async (rig) => {
    await rig.createTopics({ in: FOR_EVER, 'sessions-changelog': { config: OLD } });
    const alterTopic = () => Promise.reject(new StreambedError('KAFKA_ERROR', 'Not authorized'));
    const error = await rig.failureOf(everyKind(rig.topic('in')), { hooks: { alterTopic } });
    expect(error.message).toMatch(/sessions-changelog.*Set retention.ms=-1 on it.*AlterConfigs/);
    await rig.append('in', INPUT);
    const topics = { [rig.changelog('sessions')]: { config: OLD } };
    expect((await run(rig, { hooks: { alterTopic }, topics })).contents).toEqual(CONTENTS);
  });
});

test('the embedded log purges no changelog before its app could change its retention', async () => {
  const directory = path.join(temporaryDirectory(), 'log');
  const place = { topic: 'app-windows-changelog', partition: 0 };
  const logger = { info: jest.fn(), warn: jest.fn() };
  /** Closing the log takes every step of cleaning that is due. */
  async function onDay(day, use) {
    const cleaner = { now: () => day * DAY_MS, closingMs: Infinity };
    const log = await openEmbeddedLog({ directory, applicationId: 'app', logger, cleaner });
    await use(log);
    const [range] = await log.offsetRanges([place]);
    await log.close();
    return range;
  }
  const append = (log) => log.append(place.topic, pack([{ key: 'k', value: '', timestamp: 1 }]));
  await onDay(1, async (log) => {
    await log.createTopics([{ name: place.topic, config: { 'retention.ms': String(DAY_MS) } }]);
    await append(log);
  });
  await onDay(30, () => undefined);
  await onDay(31, (log) => log.alterTopic(place.topic, FOR_EVER.config));
  await onDay(60, append);
  expect(await onDay(90, () => undefined)).toEqual({ start: 0, end: 2 });
});

test('a record from the far future does not keep the embedded log from purging', async () => {
  const directory = path.join(temporaryDirectory(), 'log');
  const place = { topic: 'in', partition: 0 };
  const logger = { info: jest.fn(), warn: jest.fn() };
  const ranges = [];
  for (const day of [1, 30, 31]) {
    const cleaner = { now: () => day * DAY_MS, closingMs: Infinity };
    const log = await openEmbeddedLog({ directory, applicationId: 'app', logger, cleaner });
    await log.createTopics([{ name: place.topic, config: {} }]);
    if (day === 1) await log.append(place.topic, pack([{ value: '', timestamp: 2 ** 50 }]));
    ranges.push(...(await log.offsetRanges([place])));
    await log.close();
  }
  expect([ranges[0], ranges[2]]).toEqual([
    { start: 0, end: 1 },
    { start: 1, end: 1 },
  ]);
});
