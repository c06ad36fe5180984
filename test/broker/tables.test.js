// Tables on a broker whose retention and compaction run many times a second.
'use strict';
const { GUARANTEES, HANG_MS, Rig } = require('../support/rig');
const { eventually, startBroker } = require('../support');
const {
  AS_BEFORE,
  COMPACTED,
  EVERY_PARTITION,
  createInput,
  elsewhere,
  numbered,
  resultOf,
  summing,
  write,
} = require('../unit/runtime/tables/support');

let broker;

beforeAll(async () => {
  broker = await startBroker({
    settings: {
      'log.initial.task.delay.ms': 0,
      'log.retention.check.interval.ms': 100,
      'log.cleaner.backoff.ms': 100,
      'log.cleaner.min.cleanable.ratio': 0,
    },
  });
}, HANG_MS);

afterAll(() => broker?.destroy());

/** Concurrent tests start before `beforeAll` has ended. */
function testOnCleaningBroker(name, body) {
  const run = async () => {
    await eventually(() => broker !== undefined, { timeoutMs: HANG_MS });
    const rig = new Rig({ brokers: [broker.address], connectTimeoutMs: 60_000 });
    try {
      await body(rig);
    } finally {
      await rig.end();
    }
  };
  test.concurrent(name, run, HANG_MS);
}

/** Ends segments, which the cleaner may then take, until a and b have just these records. */
function compactTo(rig, expected) {
  const roll = EVERY_PARTITION.map((partition) => ({
    key: `roll-${partition}`,
    value: null,
    partition,
  }));
  return eventually(
    async () => {
      await rig.append('in', roll);
      const parts = await Promise.all(EVERY_PARTITION.map((at) => rig.read('in', at)));
      const lines = parts.flat().map(({ key, value }) => `${key}=${value}`);
      expect(lines.filter((line) => !line.startsWith('roll')).sort()).toEqual(expected);
    },
    { intervalMs: 200 },
  );
}

async function expireByRetention(rig) {
  await (await rig.log()).alterTopic(rig.topic('in'), { 'retention.ms': '1' });
  for (const partition of EVERY_PARTITION) {
    await eventually(async () => {
      const { start, end } = await rig.range('in', partition);
      return start === end;
    });
  }
}

for (const guarantee of GUARANTEES) {
  for (const [fate, config, left] of [
    ['kept', {}, ['a=70', 'b=null']],
    ['removed', { 'delete.retention.ms': '1' }, ['a=70']],
  ]) {
    testOnCleaningBroker(
      `${guarantee}: a sum is 70 after compaction has ${fate} a tombstone`,
      async (rig) => {
        await createInput(rig, { ...COMPACTED, 'segment.ms': '1', ...config });
        await write(rig, { a: '100', b: '50' });
        expect((await resultOf(rig, summing(rig), { guarantee })).sum).toBe(150);
        await write(rig, { a: '70', b: null });
        await compactTo(rig, left);
        expect(await resultOf(rig, summing(rig), elsewhere({ guarantee }))).toEqual({
          rows: { a: '70' },
          sum: 70,
          warnings: [],
        });
      },
    );
  }

  for (const [age, options] of [
    ['a new', {}],
    ['an existing', AS_BEFORE],
  ]) {
    testOnCleaningBroker(
      `${guarantee}: ${age} table keeps 101 rows that have expired`,
      async (rig) => {
        const whole = { rows: numbered(101), sum: 5050, warnings: [] };
        await createInput(rig, {});
        await write(rig, whole.rows);
        await rig.run(summing(rig, options), { guarantee });
        await expireByRetention(rig);
        if (options === AS_BEFORE)
          expect(await resultOf(rig, summing(rig), { guarantee })).toEqual(whole);
        expect(await resultOf(rig, summing(rig), elsewhere({ guarantee }))).toEqual(whole);
      },
    );
  }

  testOnCleaningBroker(`${guarantee}: two instances move a table under a backlog`, async (rig) => {
    await createInput(rig);
    await write(
      rig,
      numbered(5000, (at) => String(at).padEnd(1000)),
    );
    await rig.run(summing(rig, AS_BEFORE), { guarantee });
    const ones = numbered(5000, () => '1');
    await write(rig, ones);
    const apps = await Promise.all(
      [{ guarantee }, elsewhere({ guarantee })].map((options) => rig.start(summing(rig), options)),
    );
    await apps[0].drain();
    await Promise.all(apps.map((app) => app.close()));
    const { rows, sum } = await resultOf(rig, summing(rig), elsewhere({ guarantee }));
    expect(rows).toEqual(ones);
    // A commit that the rebalance refuses makes at-least-once repeat changes.
    if (guarantee === 'exactly-once') expect(sum).toBe(5000);
  });
}
