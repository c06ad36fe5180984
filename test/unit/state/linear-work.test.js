// Reads that go a page at a time must not look at the same rows again and again.
const { Serdes } = require('streambed');
const { LocalStore } = require('../../../dist/state/local-store');
const { at, select, settingsOf } = require('./support');

const ROWS = 30_000;
const TEXT = { key: Serdes.string, value: Serdes.string, caching: false };
const padded = (number) => `${number}`.padStart(6, '0');

let store;
const open = async (kind) => (store = await LocalStore.open(settingsOf({ ...TEXT, kind }))).rows;
afterEach(() => store.close());

test("a probe of a join's store looks at each of a key's rows about once", async () => {
  const rows = await open({ type: 'window', sizeMs: 1, retentionMs: ROWS, duplicates: true });
  for (let time = 0; time < ROWS; time++) rows.put(rows.windowKey('k', time), `${time}`, at(time));
  const found = select(store, { key: 'k' }, (scan) => Number(scan.value()));
  expect(found).toEqual([...Array(ROWS).keys()]);
  expect(store.counters().visits).toBeLessThan(2 * ROWS);
});

test('a growing session does not pass over the sessions that it has replaced', async () => {
  const rows = await open({ type: 'session', retentionMs: ROWS });
  rows.put(rows.windowKey('k', 0, 0), '', at(0));
  for (let time = 1; time < 3000; time++) {
    expect(select(store, { key: 'k', from: 0 }, (scan) => scan.end)).toEqual([time - 1]);
    rows.put(rows.windowKey('k', 0, time - 1), null, at(time));
    rows.put(rows.windowKey('k', 0, time), '', at(time));
  }
  expect(store.counters().visits).toBeLessThan(3000);
});

describe('a queue that is emptied in steps passes over each deleted row about once', () => {
  const STEP = 250;
  /** Deletes the first rows of the selection, and returns their number. */
  function step(rows, selection) {
    let count = 0;
    for (const scan = rows.select(selection, at(0)); count < STEP && scan.next(); count++)
      rows.put(scan.key(), null, at(0));
    return count;
  }

  test('by time, as suppress does, also once an earlier time is done', async () => {
    const rows = await open({ type: 'key-value', timeIndex: 'timestamp' });
    rows.put('first', '', at(1));
    for (let index = 0; index < ROWS; index++) rows.put(padded(index), '', at(2));
    let count = step(rows, { byTime: true, from: 1 });
    while (count <= ROWS) count += step(rows, { byTime: true, from: 2 });
    expect(select(store, {}, (scan) => scan.key())).toEqual([]);
    expect(store.counters().visits).toBeLessThan(5 * ROWS);
  });

  test('from two places in turn, as an outer join does', async () => {
    const rows = await open({ type: 'key-value' });
    const fronts = ['b', 'c'];
    rows.put('a', '', at(0));
    expect(select(store, {}, (scan) => scan.key())).toEqual(['a']);
    for (const front of fronts)
      for (let index = 0; index < ROWS / 2; index++) rows.put(front + padded(index), '', at(0));
    for (let count = 0; count < ROWS;)
      for (const front of fronts) count += step(rows, { lower: Buffer.from(front) });
    rows.put('b1', '', at(0));
    const left = select(store, { lower: Buffer.from('b') }, (scan) => scan.key());
    expect(left).toEqual(['b1']);
    expect(store.counters().visits).toBeLessThan(5 * ROWS);
  });
});
