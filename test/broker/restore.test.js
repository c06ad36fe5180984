// Ways in which other stream processors' restores have gone wrong.
const fs = require('node:fs');
const { setTimeout: sleep } = require('node:timers/promises');
const { Serdes, StreamsBuilder } = require('streambed');
const { StreambedError } = require('../../dist/support/errors');
const { deleteTopic, writeInTransaction } = require('../unit/runtime/outside-clients');
const { rowsOf, testOnKafka } = require('../support/rig');
const { heldRestores } = require('../support/tampering');
const { counting, text } = require('../unit/runtime/topologies');
const { eventually, temporaryDirectory } = require('../support');

const COMPACTED = { config: { 'cleanup.policy': 'compact' } };
const stores = ['counts'];

function long(number) {
  const bytes = Buffer.alloc(8);
  bytes.writeBigInt64BE(BigInt(number));
  return bytes;
}

const keys = (from, to) => Array.from({ length: to - from }, (_, index) => `k${from + index}`);
const recordsOf = (names, value = '') => names.map((key) => ({ key, value }));
const countsOf = (names, count) => Object.fromEntries(names.map((key) => [key, count]));
const rebuilt = (reason) => [expect.stringMatching(`is rebuilt from its changelog.*${reason}`)];

/** The changelog lets records be deleted, and the app puts no transaction's marker into it. */
async function prepare(rig, inputs = []) {
  rig.defaults.guarantee = 'at-least-once';
  const config = { 'cleanup.policy': 'compact,delete' };
  await rig.createTopics({ in: {}, out: {}, 'counts-changelog': { config } });
  if (inputs.length > 0) await rig.append('in', recordsOf(inputs));
  return counting(rig.id);
}

async function abortCommitAbort(rig, topic) {
  await (await writeInTransaction(rig, topic, 'p', long(1))).abort();
  await (await writeInTransaction(rig, topic, 'q', long(2))).commit();
  await (await writeInTransaction(rig, topic, 'r', long(3))).abort();
}

testOnKafka('Restore never ends on a transactional topic: a changelog', async (rig) => {
  const topology = await prepare(rig);
  await abortCommitAbort(rig, rig.changelog('counts'));
  expect(rowsOf(await rig.start(topology), 'counts')).toEqual({ q: 2 });
});

testOnKafka('Restore never ends on a transactional topic: a global table', async (rig) => {
  await rig.createTopics({ in: COMPACTED });
  await abortCommitAbort(rig, rig.topic('in'));
  const builder = new StreamsBuilder();
  builder.globalTable(rig.topic('in'), { ...text, value: Serdes.long, store: 'counts' });
  expect(rowsOf(await rig.start(builder.build()), 'counts')).toEqual({ q: 2 });
});

testOnKafka('Restore fails when there is nothing to read', async (rig) => {
  const topology = await prepare(rig, keys(0, 50));
  const nothing = { phase: 'end', startOffset: 50, offset: 50, endOffset: 50 };
  await rig.run(topology);
  const current = await rig.run(topology, { stores });
  expect(current.rows.counts).toEqual(countsOf(keys(0, 50), 1));
  expect(current.restores.at(-1)).toMatchObject(nothing);

  await rig.deleteRecordsBefore('counts-changelog', 50);
  const emptied = await rig.run(topology, { stores, stateDir: temporaryDirectory() });
  expect(emptied.rows.counts).toEqual({});
  expect(emptied.restores.at(-1)).toMatchObject(nothing);
});

testOnKafka('The restore position falls off the log: retention overtook it', async (rig) => {
  const topology = await prepare(rig, keys(0, 100));
  await rig.run(topology);
  await rig.append('counts-changelog', recordsOf(keys(100, 1000), long(1)));
  await rig.deleteRecordsBefore('counts-changelog', 600);
  const app = await rig.run(topology, { stores, consumer: { 'auto.offset.reset': 'latest' } });
  expect(app.rows.counts).toEqual(countsOf(keys(600, 1000), 1));
  expect(app.warnings).toEqual(rebuilt('now starts at 600'));
});

testOnKafka('The restore position falls off the log: a quiet app is killed', async (rig) => {
  const topology = await prepare(rig, keys(0, 3));
  const options = { flushIntervalMs: 50, consumer: { 'group.instance.id': 'only' } };
  const child = await rig.spawn({ topology: 'counting', options });
  await child.until(() => child.told('flushed').some(({ offset }) => offset === 3));
  await child.kill();
  await rig.deleteRecordsBefore('counts-changelog', 3);
  const app = await rig.run(topology, { stores, ...options });
  expect([app.rows.counts, app.warnings]).toEqual([countsOf(keys(0, 3), 1), []]);
});

for (const size of [5, 500]) {
  testOnKafka(`The local offset is ahead of the changelog: made anew with ${size}`, async (rig) => {
    const topology = await prepare(rig, keys(0, 200));
    await rig.run(topology);
    await deleteTopic(rig, rig.changelog('counts'));
    await rig.createTopics({ 'counts-changelog': COMPACTED });
    const others = keys(1000, 1000 + size);
    await rig.append('counts-changelog', recordsOf(others, long(9)));
    const app = await rig.run(topology, { stores });
    expect(app.rows.counts).toEqual(countsOf(others, 9));
    expect(app.warnings).toEqual(rebuilt('deleted and created again'));
  });
}

testOnKafka('The local offset is ahead of the changelog, or the end is unknown', async (rig) => {
  const topology = await prepare(rig, keys(0, 200));
  await rig.run(topology);
  let failures = 3;
  const offsetRanges = (proceed, asked) =>
    asked.some(({ topic }) => topic === rig.changelog('counts')) && failures-- > 0
      ? Promise.reject(new StreambedError('TIMEOUT', 'No answer'))
      : proceed();
  const app = await rig.run(topology, { stores, hooks: { offsetRanges } });
  expect(app.warnings).toEqual([expect.stringContaining('keeps trying until Kafka answers')]);
  expect(app.rows.counts).toEqual(countsOf(keys(0, 200), 1));
  expect(app.restores[0].startOffset).toBe(200);
});

testOnKafka('Restore stops short, behind an open transaction', async (rig) => {
  await prepare(rig, []);
  await rig.run(counting(rig.id));
  await rig.append('in', [{ key: 'n', value: '' }]);
  const open = await writeInTransaction(rig, rig.changelog('counts'), 'n', long(1));
  await (await writeInTransaction(rig, rig.changelog('counts'), 'n', long(7))).commit();
  const onRecord = jest.fn();
  const app = rig.app(counting(rig.id, { onRecord }));
  const starting = app.start();
  await eventually(() => app.restores.length > 0);
  await sleep(1000);
  expect([app.state, onRecord.mock.calls]).toEqual(['restoring', []]);
  await open.abort();
  await starting;
  await app.drain();
  expect(rowsOf(app, 'counts')).toEqual({ n: 8 });
});

testOnKafka('A rebalance arrives during restore', async (rig) => {
  const names = keys(0, 60_000);
  const records = names.map((key, index) => ({ key, value: '', partition: index % 6 }));
  const guarantee = 'exactly-once';
  await rig.createTopics({ in: { partitions: 6 }, out: {} });
  await rig.append('in', records);
  await rig.run(counting(rig.id), { guarantee, transactionTimeoutMs: 60_000 });
  await rig.append('in', records);

  let processed = 0;
  const topology = counting(rig.id, { onRecord: () => processed++ });
  const gate = heldRestores();
  const [apps, starts] = [[], []];
  while (apps.length < 3) {
    const app = rig.app(topology, { guarantee, hooks: gate.hooks, stateDir: temporaryDirectory() });
    apps.push(app);
    starts.push(app.start().catch((error) => error.code));
    await eventually(() => app.metrics().stores.length > 0);
  }
  await apps.shift().close();
  await eventually(() => apps.every((app) => app.restores.length > 0));
  expect(processed).toBe(0);
  gate.release();
  expect(await Promise.all(starts)).toEqual(['CLOSED', undefined, undefined]);
  await apps[0].drain();

  const counts = await eventually(() => {
    const rows = apps.flatMap((app) => [...app.store('counts').all()]);
    return rows.length === names.length && rows;
  });
  expect(counts.filter(([, count]) => count !== 2)).toEqual([]);
  expect(apps.flatMap(({ errors }) => errors)).toEqual([]);
});

testOnKafka('A source-backed table comes back empty', async (rig) => {
  await rig.createTopics({ in: COMPACTED, events: {} });
  await rig.append('in', recordsOf(keys(0, 100), 'v'));
  const onJoin = jest.fn();
  const onChange = jest.fn();
  const builder = new StreamsBuilder();
  const rows = builder.table(rig.topic('in'), { ...text, store: 'rows' });
  rows.toStream().foreach(onChange);
  builder.stream(rig.topic('events'), text).leftJoin(rows, (_event, row) => onJoin(row));
  const topology = builder.build();
  await rig.run(topology);
  fs.rmSync(rig.path(), { recursive: true });
  // Older than the rows, so that reading those again as input would come too late for the join.
  await rig.append(
    'events',
    keys(0, 100).map((key) => ({ key, value: '', timestamp: 1 })),
  );

  const committed = jest.fn((proceed) => proceed());
  committed.mockImplementationOnce(async (_proceed, asked) => asked.map(() => undefined));
  const app = await rig.start(topology, { hooks: { committed } });
  expect(rowsOf(app, 'rows')).toEqual(countsOf(keys(0, 100), 'v'));
  await app.drain();
  expect(onChange).toHaveBeenCalledTimes(100);
  expect(onJoin.mock.calls).toEqual(Array(100).fill(['v']));
});
