// Exactly-once is the default. These are the things that must not stop it, or make it miscount.
const { once } = require('node:events');
const net = require('node:net');
const { StreamsBuilder } = require('streambed');
const { joined } = require('../unit/log/helpers');
const { brokers, eventually, runJava } = require('../support');
const { Rig, rowsOf, testOnKafka } = require('../support/rig');
const { block, bulky, regrouping, text } = require('../unit/runtime/topologies');
const { Relay } = require('./relay');

/** The rig's own commit interval is not the default. */
const DEFAULTS = { commitIntervalMs: undefined };
const total = (rows) => Object.values(rows).reduce((sum, count) => sum + count, 0);
const rollbacks = ({ warnings }) => warnings.filter((line) => line.startsWith('Rolling back'));
const spread = (length, recordOf) =>
  Array.from({ length }, (_, index) => ({
    partition: index % 2,
    key: `${index}`,
    ...recordOf(index),
  }));

function copying(rig, onValue) {
  const builder = new StreamsBuilder();
  builder
    .stream(rig.topic('in'), text)
    .flatMapValues(onValue, { value: text.value })
    .to(rig.topic('out'));
  return builder.build();
}

async function outputOf(rig) {
  return (await rig.read('out')).map(({ key }) => Number(key)).sort((a, b) => a - b);
}

const upTo = (length) => Array.from({ length }, (_, index) => index);

function setQuota(rig, bytesPerSecond) {
  const input = `quota ${rig.id} ${bytesPerSecond}`;
  return runJava('test/broker/limits', 'Limits', brokers(), { input });
}

testOnKafka('a SIGKILL leaves a regrouped count exact', async (rig) => {
  const RECORDS = 40_000;
  await rig.createTopics({ in: { partitions: 2 } });
  await rig.append(
    'in',
    spread(RECORDS, (index) => ({ value: `${index % 100}` })),
  );
  // The child dies in a commit whose records the broker has.
  const child = await rig.spawn({ topology: 'regrouping', options: DEFAULTS, holdCommits: true });
  await child.until('held');
  const log = await rig.log();
  const [repartition] = /\S+-repartition/.exec(regrouping(rig.id).describe());
  const at = { topic: rig.topic(repartition.replace(/^\W+/, '')), partition: 0 };
  await eventually(async () => (await log.offsetRanges([at]))[0].end > 0);
  await child.kill();
  const { rows } = await rig.run(regrouping(rig.id), { ...DEFAULTS, stores: ['counts'] });
  expect(total(rows.counts)).toBe(RECORDS);
  expect(new Set(Object.values(rows.counts))).toEqual(new Set([RECORDS / 100]));
});

testOnKafka('options that were written for at-least-once still work', async (rig) => {
  await rig.createTopics({ in: { partitions: 2 } });
  await rig.append(
    'in',
    spread(10, () => ({ value: 'a' })),
  );
  await rig.run(regrouping(rig.id), { guarantee: 'at-least-once' });
  await rig.append(
    'in',
    spread(10, () => ({ value: 'a' })),
  );
  const app = await rig.start(regrouping(rig.id), {
    commitIntervalMs: 600_000,
    kafka: { 'socket.timeout.ms': 60_000 },
    producer: { 'queue.buffering.max.ms': 15_000 },
  });
  // The transaction is committed before its timeout, and long before the interval.
  await eventually(async () => (await rig.committed('in')) === 10);
  await app.drain();
  expect([rowsOf(app, 'counts'), app.warnings]).toEqual([{ a: 20 }, []]);
});

testOnKafka('changelogs that a quota holds back are committed steadily', async (rig) => {
  // 6 MB, of which the quota lets 4 MB through at once. The rest takes longer than a transaction may.
  const RECORDS = 1500;
  await rig.createTopics({ in: { partitions: 2 } });
  await rig.append(
    'in',
    spread(RECORDS, () => ({ value: 'v' })),
  );
  await setQuota(rig, 400_000);
  const app = await rig.start(bulky(rig.id), {
    commitIntervalMs: 1000,
    transactionTimeoutMs: 3000,
    requestTimeoutMs: 20_000,
  });
  await app.drain();
  expect(Object.keys(rowsOf(app, 'bulk'))).toHaveLength(RECORDS);
  expect(app.errors).toEqual([]);
});

testOnKafka('one record whose output outlasts the transaction gets a longer one', async (rig) => {
  await rig.createTopics({ in: {}, out: {} });
  await rig.append('in', [{ key: '0', value: '' }]);
  const relay = await Relay.start(rig);
  // The records go in several requests, one after another, and each is answered late.
  const producer = { 'batch.size': 20_000, 'max.in.flight': 1 };
  const topology = copying(rig, () => {
    relay.latencyMs = 150;
    return Array(12).fill('x'.repeat(15_000));
  });
  const app = await rig.start(topology, {
    brokers: relay.brokers,
    producer,
    transactionTimeoutMs: 1000,
  });
  await eventually(async () => (await rig.committed('in')) === 1, { timeoutMs: 120_000 });
  expect(app.warnings).toContainEqual(expect.stringContaining('transactions get 2000 ms'));
  await eventually(async () => expect(await outputOf(rig)).toEqual(Array(12).fill(0)));
});

// These block the thread, so they cannot run beside the others.
describe.each([
  ['callbacks that outlast the transaction', 9, (index) => (index % 3 === 2 ? 2500 : 0)],
  ['many callbacks of medium length', 20, () => 400],
])('%s', (_name, records, pauseMsOf) => {
  test('cause one rollback at most', async () => {
    const rig = new Rig({ brokers: brokers(), connectTimeoutMs: 60_000 });
    try {
      await rig.createTopics({ in: {}, out: {} });
      await rig.append(
        'in',
        upTo(records).map((index) => ({ key: `${index}`, value: `${pauseMsOf(index)}` })),
      );
      const topology = copying(rig, (value) => (block(Number(value)), [value]));
      const app = await rig.run(topology, { ...DEFAULTS, transactionTimeoutMs: 2000 });
      expect(await outputOf(rig)).toEqual(upTo(records));
      expect(rollbacks(app).length).toBeLessThanOrEqual(1);
    } finally {
      await rig.end();
    }
  });
});

testOnKafka(
  'offsets that reach the broker after their abort join no later transaction',
  async (rig) => {
    await rig.createTopics({ in: { partitions: 2 } });
    const relay = await Relay.start(rig);
    const log = await relay.connect(rig, { transactionTimeoutMs: 3000 });
    const member = await joined(log, { electionTopic: rig.topic('in'), transactionalId: rig.id });
    const at = (partition, offset) => ({ topic: rig.topic('in'), partition, offset, metadata: '' });
    let delayed;
    relay.tamper = ({ name, frame }) => {
      if (name === 'TxnOffsetCommit') delayed ??= Buffer.from(frame);
    };
    relay.fate = (name) => name === 'TxnOffsetCommit' && 'withhold';
    await expect(member.commit([at(1, 9)])).rejects.toMatchObject({ code: 'COMMIT_REFUSED' });
    relay.fate = () => undefined;
    await member.abort();

    // A broker that throttles a client reads its request late, even if the client has gone.
    const [host, port] = brokers()[0].split(':');
    const socket = net.connect({ host, port });
    rig.atEnd(() => socket.destroy());
    relay.fate = (name) => {
      if (name === 'AddOffsetsToTxn') socket.write(delayed);
    };
    relay.latencyMs = 100;
    await member.commit([at(0, 1)]);
    await once(socket, 'data');
    expect([await rig.committed('in', 0), await rig.committed('in', 1)]).toEqual([1, 0]);
  },
);
