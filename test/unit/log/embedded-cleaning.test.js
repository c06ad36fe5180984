const { openEmbeddedLog } = require('../../../dist/log/embedded');
const { holdStore } = require('../../../dist/log/embedded/shared-stores');
const { seededRandom, temporaryDirectory } = require('../../support');
const { pack, readToEnd } = require('../../support/records');
const { until } = require('./helpers');

const at = { topic: 't', partition: 0 };
const COMPACT = { 'cleanup.policy': 'compact', 'delete.retention.ms': '1000' };

/** One partition on a manual clock. It is cleaned on request only, unless `settings` say otherwise. */
class Rig {
  now = 1_000_000;
  directory = temporaryDirectory();

  async open(config, settings) {
    const now = () => this.now;
    const cleaner = { now, minDirtyBytes: 1, idleMs: Infinity, closingMs: 0, ...settings };
    const { directory } = this;
    this.log = await openEmbeddedLog({ directory, applicationId: 'app', logger, cleaner });
    this.hold = await holdStore(directory, cleaner, logger);
    await this.log.createTopics([{ name: 't', config }]);
  }

  async close() {
    await this.log.close();
    await this.hold.release();
  }

  append(records) {
    return this.log.append('t', pack(records.map((record) => ({ timestamp: 1, ...record }))));
  }

  async clean(steps = Infinity) {
    for (let step = 0; step < steps; step++)
      if (!(await this.hold.store.cleaner.cleanOnce())) break;
  }

  async read() {
    const [range] = await this.log.offsetRanges([at]);
    const { records, nextOffset } = await readToEnd(this.log, { ...at, offset: range.start });
    expect(nextOffset).toBe(range.end);
    return { ...range, records };
  }

  async pairs() {
    return (await this.read()).records.map(({ key, value }) => `${key}=${value}`);
  }
}

const logger = { info: jest.fn(), warn: jest.fn() };
let rig;

beforeEach(() => {
  rig = new Rig();
});

afterEach(async () => {
  await rig.close();
  expect(logger.warn).not.toHaveBeenCalled();
});

test('a tombstone outlives its first compaction by delete.retention.ms, across restarts', async () => {
  await rig.open(COMPACT);
  await rig.append([{ key: 'a', value: '1' }, { key: 'b', value: '1' }, { key: 'a' }]);
  rig.now += 5000;
  await rig.clean();
  await rig.close();
  await rig.open(COMPACT);
  rig.now += 999;
  await rig.append([{ key: 'b', value: '2' }, { key: 'c', value: '1' }, { key: 'c' }]);
  await rig.clean();
  expect(await rig.pairs()).toEqual(['a=null', 'b=2', 'c=null']);
  rig.now += 1;
  await rig.clean();
  expect(await rig.pairs()).toEqual(['b=2', 'c=null']);
  rig.now += 999;
  await rig.clean();
  expect(await rig.read()).toMatchObject({ start: 0, end: 6, records: [{ offset: 3 }] });
});

test('a record younger than min.compaction.lag.ms stays, and supersedes nothing', async () => {
  await rig.open({ ...COMPACT, 'min.compaction.lag.ms': '100' });
  const update = (value) => ({ key: 'a', value });
  await rig.append(['1', '2'].map(update));
  rig.now += 1;
  await rig.append(['3', '4'].map(update));
  rig.now += 99;
  await rig.clean();
  expect(await rig.pairs()).toEqual(['a=2', 'a=3', 'a=4']);
  rig.now += 1;
  await rig.clean();
  expect(await rig.pairs()).toEqual(['a=4']);
});

test('retention runs from the later of timestamp and append time', async () => {
  await rig.open({ 'retention.ms': '1000' });
  await rig.append([{ key: 'a', value: 'old', timestamp: 1 }]);
  await rig.append([{ key: 'a', value: 'future', timestamp: rig.now + 500 }]);
  const after = async (ms) => {
    rig.now += ms;
    await rig.clean();
    return rig.pairs();
  };
  expect(await after(1000)).toEqual(['a=old', 'a=future']);
  expect(await after(1)).toEqual(['a=future']);
  expect(await after(500)).toEqual([]);
  expect(await rig.read()).toMatchObject({ start: 2, end: 2 });
});

test.each([{ 'retention.ms': '-1' }, { ...COMPACT, 'retention.ms': '1' }])(
  'nothing expires under %j',
  async (config) => {
    await rig.open(config);
    await rig.append([{ key: 'a', value: '1' }]);
    rig.now += 1e12;
    await rig.clean();
    expect(await rig.pairs()).toEqual(['a=1']);
  },
);

test('keys of any length and content are told apart', async () => {
  await rig.open({ ...COMPACT, 'max.message.bytes': '2000000' }, { minDirtyBytes: 4_000_000 });
  const keys = [0, 254, 255, 1_100_000].flatMap((length) =>
    [0xfe, 0xff].map((last) => Buffer.concat([Buffer.alloc(length, 0x80), Buffer.of(last)])),
  );
  for (const value of ['1', '2']) await rig.append(keys.map((key) => ({ key, value })));
  await rig.clean();
  const { records } = await rig.read();
  expect(records.map(({ offset }) => offset)).toEqual(keys.map((_, index) => keys.length + index));
});

test('compaction merges tiny chunks', async () => {
  await rig.open(COMPACT);
  for (let key = 0; key < 50; key++) await rig.append([{ key: `${key}`, value: 'v' }]);
  await rig.clean();
  expect(rig.hold.store.partition(at).chunks(0, 50, Infinity)).toHaveLength(1);
  expect(await rig.pairs()).toHaveLength(50);
});

test('a partition that cannot be read is reported once, and fails no write', async () => {
  await rig.open(COMPACT, { backlogBytes: 0 });
  await rig.append([{ key: 'a', value: '1' }]);
  jest.spyOn(rig.hold.store.partition(at), 'chunks').mockImplementationOnce(() => {
    throw new Error('Bad block');
  });
  for (const value of '23') await rig.append([{ key: 'a', value }]);
  expect(await rig.pairs()).toEqual(['a=1', 'a=2', 'a=3']);
  expect(logger.warn.mock.calls).toEqual([[expect.stringContaining('Bad block')]]);
  logger.warn.mockClear();
});

describe('without being asked', () => {
  const updates = Array.from({ length: 200 }, (_, key) => ({
    key: `${key % 10}`,
    value: 'v'.repeat(1000),
  }));

  test('it cleans in the background', async () => {
    await rig.open(COMPACT, { idleMs: 5 });
    await rig.append(updates);
    await until(async () => (await rig.pairs()).length <= 20);
  });

  test('it cleans while closing', async () => {
    await rig.open(COMPACT, { closingMs: 60_000 });
    await rig.append(updates);
    await rig.close();
    await rig.open(COMPACT);
    expect((await rig.pairs()).length).toBeLessThanOrEqual(20);
  });

  test.each([
    ['compaction', COMPACT],
    ['retention', { 'retention.ms': '1' }],
  ])('%s keeps up with runs that write once and leave no time', async (_name, config) => {
    const settings = { backlogBytes: 100_000 };
    await rig.open(config, settings);
    for (let run = 0; run < 15; run++) {
      await rig.append(updates);
      await rig.close();
      rig.now += 1;
      await rig.open(config, settings);
      expect((await rig.pairs()).length).toBeLessThanOrEqual(4 * updates.length);
    }
  });
});

describe.each([
  { ...COMPACT },
  { ...COMPACT, 'min.compaction.lag.ms': '700' },
  { ...COMPACT, 'cleanup.policy': 'compact,delete', 'retention.ms': '4000' },
  { 'cleanup.policy': 'delete', 'retention.ms': '4000' },
])('under %j', (config) => {
  const compacts = config['cleanup.policy'].includes('compact');
  const deletes = config['cleanup.policy'].includes('delete');
  const lagMs = Number(config['min.compaction.lag.ms'] ?? 0);

  /** Every record read is as it was written, and Kafka could have removed every other. */
  function expectLawful({ start, end, records }, written, deletedBefore) {
    expect(end).toBe(written.length);
    const offsets = records.map(({ offset }) => offset);
    expect(offsets).toEqual([...new Set(offsets)].sort((left, right) => left - right));
    const changed = records.filter(({ key, value, timestamp, offset }) => {
      const original = written[offset];
      return (
        `${[key, value, timestamp]}` !== `${[original.key, original.value, original.timestamp]}`
      );
    });
    expect(changed).toEqual([]);

    const present = new Set(offsets);
    const age = ({ timestamp, appendedAt }) => rig.now - Math.max(timestamp, appendedAt);
    const ripe = (record) => compacts && (lagMs === 0 || age(record) >= lagMs);
    const lost = written.filter((record, offset) => {
      if (present.has(offset) || offset < deletedBefore) return false;
      if (deletes && offset < start && age(record) > 4000) return false;
      const sameKey = ({ key }) => key === record.key;
      if (!ripe(record)) return true;
      if (written.slice(offset + 1).some((later) => sameKey(later) && ripe(later))) return false;
      const uncovers = offsets.some((other) => other < offset && sameKey(written[other]));
      return record.value !== null || rig.now - record.appendedAt < 1000 || uncovers;
    });
    expect(lost).toEqual([]);
  }

  test.each([1, 2, 3])('random history %i loses nothing that must stay', async (seed) => {
    const random = seededRandom(seed);
    const written = [];
    let deletedBefore = 0;
    const append = (count) => {
      const records = Array.from({ length: count }, (_, index) => ({
        key: 'k'.repeat(random.int(40)),
        value: random.int(4) ? `${written.length + index}`.padEnd(random.pick([1, 9000])) : null,
        timestamp: rig.now + random.pick([-100_000, 0, 0, 300]),
        appendedAt: rig.now,
      }));
      written.push(...records);
      return rig.append(records);
    };
    await rig.open(config);
    for (let turn = 0; turn < 120; turn++) {
      const choice = random.int(20);
      if (choice < 7) await append(1 + random.int(random.pick([2, 30])));
      else if (choice < 14) await rig.clean(1 + random.int(5));
      else if (choice < 18) rig.now += random.int(700);
      else if (choice === 18) await rig.close().then(() => rig.open(config));
      else if (deletes) {
        const offset = random.int(written.length + 1);
        await rig.log.deleteRecordsBefore([{ ...at, offset }]);
        deletedBefore = Math.max(deletedBefore, offset);
      }
      expectLawful(await rig.read(), written, deletedBefore);
    }

    // New records that outweigh the rest force one more pass over everything.
    const filler = { key: 'filler', value: 'x'.repeat(9000), timestamp: 1, appendedAt: rig.now };
    written.push(...Array(100).fill(filler));
    await rig.append(written.slice(-100));
    for (let round = 0; round < 2; round++) {
      rig.now += 5000;
      await rig.clean();
    }
    const latest = new Map(written.map(({ key }, offset) => [key, offset]));
    const live = [...latest.values()].filter((offset) => written[offset].value !== null);
    const left = (await rig.read()).records.map(({ offset }) => offset);
    const beforeFiller = (offset) => offset < written.length - 100;
    expect(deletes ? left : left.filter(beforeFiller)).toEqual(
      deletes ? [] : live.filter(beforeFiller).sort((one, other) => one - other),
    );
  });
});
