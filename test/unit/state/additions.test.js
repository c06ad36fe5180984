// A cached count is added up in C++, a batch at a time. It must equal a read and a write of each row.
const assert = require('node:assert/strict');
const { Serdes, StreamsBuilder, KafkaStreams } = require('streambed');
const { acquireMemoryBudget } = require('../../../dist/rocksdb/memory');
const { LocalStore } = require('../../../dist/state/local-store');
const { ReadMode, storeAddon } = require('../../../dist/state/native/addon');
const { seededRandom, temporaryDirectory } = require('../../support');
const { at, commit, flush, meter, select, settingsOf } = require('./support');

let budget;
beforeAll(() => (budget = acquireMemoryBudget(16 << 20)));
afterAll(() => budget.release());

test.each([
  ['a timestamped store', {}],
  ['a store without timestamps', { timestamped: false }],
])('additions give the rows, changes and changelog of gets and puts, in %s', async (_, options) => {
  const random = seededRandom(1);
  const sides = [];
  for (const adds of [true, false]) {
    const directory = temporaryDirectory();
    const settings = settingsOf({ ...options, key: Serdes.string, value: Serdes.long, directory });
    sides.push({ adds, settings, heard: [] });
  }
  const open = async (side) => {
    side.store = await LocalStore.open(side.settings);
    side.store.rows.listen((...change) => {
      side.heard.push([...change.slice(0, 3), change[3].timestamp].join());
    }, true);
  };
  for (const side of sides) await open(side);

  // Long keys, so that rows are evicted and read again.
  const keyOf = (number) => `${number}`.padEnd(number % 4 === 0 ? 4000 : 1, '.');
  let [commits, peak] = [0, 0];
  for (let step = 0; step < 15_000; step++) {
    const key = keyOf(random.int(random.pick([10, 8000])));
    const [choice, amount, time] = [random(), random.pick([1, 1, -3, 2 ** 33]), random.int(1000)];
    const read = sides.map(({ adds, store: { rows } }) => {
      if (choice < 0.002) return [rows.get(key, at(0), ReadMode.latest), rows.lastTimestamp];
      if (choice < 0.02) return rows.put(key, null, at(time));
      if (adds) return rows.add(key, amount, at(time));
      const sum = (rows.get(key, at(time)) ?? 0) + amount;
      return rows.put(key, sum, at(Math.max(time, rows.lastTimestamp)));
    });
    assert.deepEqual(read[0], read[1]);
    peak = Math.max(peak, storeAddon().bufferBytes());
    if (step < 14_999 && !meter.needsCommit()) continue;
    const logs = [];
    for (const side of sides) logs.push(Buffer.concat(await commit(side.store)));
    assert.ok(logs[0].length > 0 && logs[0].equals(logs[1]));
    assert.deepEqual(sides[0].heard.splice(0), sides[1].heard.splice(0));
    if (++commits === 3) for (const side of sides) await side.store.close().then(() => open(side));
  }
  for (const side of sides) await side.store.close();
  expect(peak / budget.bufferBytes).toBeGreaterThan(0.9);
  expect(commits).toBeGreaterThan(10);
});

test("a count stops at another operator's row whatever the handlers say, and commits nothing", async () => {
  const stateDir = temporaryDirectory();
  const text = { key: Serdes.string, value: Serdes.string };
  const run = async (aggregate, values, stateChanges) => {
    const builder = new StreamsBuilder();
    const table = aggregate(builder.stream('in', text).groupByKey());
    const app = new KafkaStreams(builder.build(), {
      applicationId: 'reused',
      stateChanges,
      stateDir,
      topics: { in: { partitions: 1 } },
      errorHandlers: { processing: 'skip' },
      logger: { info() {}, warn() {}, error() {}, debug() {} },
    });
    app.on('error', () => undefined);
    try {
      await app.start();
      for (const value of values) await app.input('in', text).send('a', value);
      await app.drain();
      return app.store(table).get('a');
    } finally {
      await app.close().catch(() => undefined);
    }
  };
  const joining = (grouped) => grouped.reduce((all, next) => all + next, { store: 'totals' });

  expect(await run(joining, ['x', 'y'])).toBe('xy');
  const counting = (grouped) => grouped.count({ store: 'totals' });
  await expect(run(counting, ['z'], { kept: ['totals'] })).rejects.toMatchObject({
    code: 'INVALID_TOPOLOGY',
    message: expect.stringMatching(/Store "totals": A row is not a count.*new name$/),
  });
  expect(await run(joining, [], { kept: ['totals#2'] })).toBe('xyz');
});

test.each([
  ['a double', Serdes.double.serialize(100.5)],
  ['a text of eight letters', Buffer.from('abcdefgh')],
  ['an int', Serdes.int.serialize(1)],
])('once a query has met %s among the additions, all calls fail alike', async (_, bytes) => {
  const store = await LocalStore.open(settingsOf({ key: Serdes.string }));
  const { rows } = store;
  const one = Serdes.long.serialize(1);
  rows.put('foreign', bytes, at(1));
  await commit(store);
  for (const key of ['foreign', 'healthy']) rows.add(key, one, at(2));

  const refusal = expect.objectContaining({ code: 'INVALID_TOPOLOGY' });
  const query = () => rows.get('healthy', at(0), ReadMode.latest);
  const scan = () => select(store, { mode: ReadMode.latest }, (row) => row.key());
  for (const call of [query, query, scan, () => flush(store), () => store.freeze()])
    expect(call).toThrow(refusal);
  rows.discard();
  expect(rows.get('foreign', at(0))).toEqual(bytes);
  await store.close();
});
