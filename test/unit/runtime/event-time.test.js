// Watermarks, records from the future and late records, in a running app.
const fs = require('node:fs');
const { setTimeout: sleep } = require('node:timers/promises');
const { StreamsBuilder } = require('streambed');
const { eventually, seededRandom, temporaryDirectory } = require('../../support');
const { HOUR_MS, MINUTE_MS, PAST_MS, countsOf, unread, windowedCount } = require('./event-time');
const { testInMemory, testOnEmbeddedLog } = require('../../support/rig');
const { text } = require('./topologies');

const QUICK = { partitionIdleMs: 20 };

const at = (timestamp, key, place) => ({ key, value: key, timestamp, ...place });

/** Resolves once the group has committed the partition, and many snapshots have been taken since. */
async function longAfterCommit(rig, topic, partition) {
  const { end } = await rig.range(topic, partition);
  await eventually(async () => (await rig.committed(topic, partition)) >= end);
  await sleep(15 * QUICK.partitionIdleMs);
}

describe.each([false, true])('a record from the future (regrouped: %s)', (regroup) => {
  const futures = {
    'in microseconds': (now) => now * 1000,
    '50 minutes ahead': (now) => now + 50 * MINUTE_MS,
  };
  for (const [name, futureOf] of Object.entries(futures)) {
    testOnEmbeddedLog(`${name} closes no window, even after a restore`, async (rig) => {
      await rig.createTopics({ in: {}, out: {} });
      // The window is short, so that it ends before either future whatever the time of day is.
      const topology = windowedCount(rig, { sizeMs: 10 * MINUTE_MS, regroup });
      const start = Date.now() - 1000 - ((Date.now() - 1000) % (10 * MINUTE_MS));
      const future = futureOf(start + 20_000);
      await rig.append('in', [at(start, 'A'), at(future, 'B'), at(start + 1, 'A')]);
      const first = await rig.run(topology, QUICK);
      const windowOfB = `B@${future - (future % (10 * MINUTE_MS))}`;
      expect(await countsOf(rig)).toEqual({ [`A@${start}`]: 2, [windowOfB]: 1 });
      expect(first.warnings).toEqual([expect.stringMatching(/from the future.*offset 1\)/)]);

      fs.rmSync(rig.path(), { recursive: true });
      await rig.append('in', [at(start + 2, 'A')]);
      const second = await rig.start(topology, QUICK);
      await second.drain();
      expect(await countsOf(rig)).toEqual({ [`A@${start}`]: 3, [windowOfB]: 1 });
      expect([...second.store('counts').all()].map(([, count]) => count).sort()).toEqual([1, 3]);
    });
  }

  testInMemory('moves time with trustFutureTimestamps', async (rig) => {
    await rig.createTopics({ in: {}, out: {} });
    const start = PAST_MS + 100 * 365 * 24 * HOUR_MS;
    await rig.append('in', [at(start, 'A'), at(start + HOUR_MS, 'B')]);
    const topology = windowedCount(rig, { sizeMs: HOUR_MS, regroup, emit: 'final' });
    const app = await rig.run(topology, { ...QUICK, trustFutureTimestamps: true });
    expect(await countsOf(rig)).toEqual({ [`A@${start}`]: 1 });
    expect(app.warnings).toEqual([]);
  });

  testInMemory('moves time once the wall clock has reached it', async (rig) => {
    await rig.createTopics({ in: {}, out: {} });
    await rig.start(windowedCount(rig, { sizeMs: 100, regroup, emit: 'final' }), QUICK);
    const soon = Date.now() + 500;
    await rig.append('in', [at(PAST_MS, 'A'), at(soon, 'B')]);
    await eventually(async () => expect(await countsOf(rig)).toEqual({ [`A@${PAST_MS}`]: 1 }));
    expect(Date.now()).toBeGreaterThanOrEqual(soon);
  });
});

describe('below a repartition', () => {
  const finalMinutes = (rig) =>
    windowedCount(rig, { sizeMs: MINUTE_MS, regroup: true, emit: 'final' });

  testInMemory('an empty or quiet partition keeps no window open', async (rig) => {
    await rig.createTopics({ in: { partitions: 3 }, out: {} });
    await rig.start(finalMinutes(rig));
    await rig.append('in', [at(PAST_MS, 'A', { partition: 1 }), at(PAST_MS + MINUTE_MS, 'B')]);
    await eventually(async () => expect(await countsOf(rig)).toEqual({ [`A@${PAST_MS}`]: 1 }));
  });

  testInMemory('a partition that is merely unread keeps its windows open', async (rig) => {
    await rig.createTopics({ in: { partitions: 2 }, out: {} });
    await rig.append('in', [at(PAST_MS, 'A'), at(PAST_MS + HOUR_MS, 'A')]);
    await rig.append('in', [at(PAST_MS + 1, 'A', { partition: 1 })]);
    const gate = unread(({ topic, partition }) => topic === rig.topic('in') && partition === 1);
    const app = await rig.start(finalMinutes(rig), { ...QUICK, hooks: gate.hooks });
    await longAfterCommit(rig, 'in', 0);
    expect(await countsOf(rig)).toEqual({});
    gate.release();
    await app.drain();
    expect(await countsOf(rig)).toEqual({ [`A@${PAST_MS}`]: 2 });
  });

  testInMemory('a partition that wakes up with an old record is late', async (rig) => {
    await rig.createTopics({ in: { partitions: 2 }, out: {} });
    await rig.append('in', [at(PAST_MS, 'A'), at(PAST_MS + HOUR_MS, 'A')]);
    await rig.run(finalMinutes(rig), QUICK);
    await rig.append('in', [at(PAST_MS + 1, 'A', { partition: 1 })]);
    const app = await rig.run(finalMinutes(rig), { ...QUICK, stateDir: temporaryDirectory() });
    expect(await rig.read('out')).toHaveLength(1);
    expect(app.warnings).toEqual([expect.stringMatching(/^A record is late/)]);
  });
});

for (const caching of [true, false]) {
  testInMemory(
    `a TTL below a repartition gives a backlog's totals (caching: ${caching})`,
    async (rig) => {
      await rig.createTopics({ in: { partitions: 3 }, out: {} });
      const random = seededRandom(7);
      const ttlMs = 20;
      const rows = new Map();
      const expired = [];
      let timestamp = PAST_MS;
      const records = Array.from({ length: 1500 }, () => {
        timestamp += random.int(8);
        for (const [key, row] of rows) {
          if (row.timestamp + ttlMs > timestamp) continue;
          expired.push(`${key} ${row.count}`);
          rows.delete(key);
        }
        const key = random.pick(['A', 'B', 'C']);
        rows.set(key, { timestamp, count: (rows.get(key)?.count ?? 0) + 1 });
        return at(timestamp, key, { partition: random.int(3) });
      });
      await rig.append('in', records);
      const builder = new StreamsBuilder();
      builder
        .stream(rig.topic('in'), text)
        .groupBy((_key, value) => value, text)
        .count({ store: { name: 'counts', ttlMs, caching } })
        .toStream()
        .mapValues((count) => count && String(count))
        .to(rig.topic('out'), text);
      const topology = builder.build();
      const gate = unread(({ topic, partition }) => topic === rig.topic('in') && partition === 2);
      const first = await rig.start(topology, { ...QUICK, hooks: gate.hooks });
      await longAfterCommit(rig, 'in', 0);
      await first.close();

      const options = { ...QUICK, stateDir: temporaryDirectory(), stores: ['counts'] };
      const second = await rig.run(topology, options);
      const totals = [...rows].map(([key, { count }]) => [key, count]);
      expect(second.rows.counts).toEqual(Object.fromEntries(totals));
      if (caching) return;
      const last = {};
      const found = [];
      for (const { key, value } of await rig.read('out')) {
        if (value === null) found.push(`${key} ${last[key]}`);
        last[key] = value;
      }
      expect(found.sort()).toEqual(expired.sort());
    },
  );
}

describe('a late record', () => {
  async function withLateRecords(rig, count = 1) {
    await rig.createTopics({ in: { partitions: 2 }, out: {}, dead: {} });
    const late = Array.from({ length: count }, () => at(PAST_MS + 1, 'late', { partition: 1 }));
    await rig.append('in', [at(PAST_MS + HOUR_MS, 'A', { partition: 1 }), ...late]);
    return windowedCount(rig, { sizeMs: MINUTE_MS });
  }

  testInMemory('is logged with its place, though not each of many', async (rig) => {
    const app = await rig.start(await withLateRecords(rig, 1000));
    await app.drain();
    expect(app.warnings[0]).toContain(`topic "${rig.topic('in')}", partition 1, offset 1`);
    expect(app.warnings[0]).toContain('Raise graceMs');
    expect(app.warnings.length).toBeLessThan(100);
    expect(await countsOf(rig)).toEqual({ [`A@${PAST_MS + HOUR_MS}`]: 1 });
  });

  testInMemory('can be dead-lettered', async (rig) => {
    const errorHandlers = { late: 'dead-letter', deadLetterTopic: rig.topic('dead') };
    await rig.run(await withLateRecords(rig, 3), { errorHandlers });
    const letters = await rig.read('dead');
    expect(letters.map(({ value }) => String(value))).toEqual(['late', 'late', 'late']);
  });

  testInMemory('can stop the app, whatever the handler of other errors says', async (rig) => {
    const errorHandlers = { late: 'fail', processing: 'skip' };
    const error = await rig.failureOf(await withLateRecords(rig), { errorHandlers });
    const place = { topic: rig.topic('in'), partition: 1, offset: 1 };
    expect(error).toMatchObject({ code: 'LATE_RECORD', ...place });
  });

  testInMemory('is given to a handler that is a function', async (rig) => {
    const offsets = [];
    const late = ({ offset }) => (offsets.push(offset), 'skip');
    await rig.run(await withLateRecords(rig, 2), { errorHandlers: { late } });
    expect(offsets).toEqual([1, 2]);
  });
});
