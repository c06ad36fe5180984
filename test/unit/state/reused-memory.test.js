// Batches use the memory of earlier ones, unless something still needs those.
const { BatchWriter, RecordCursor, outsideCause } = require('../../../dist/log/batch');
const { LocalStore } = require('../../../dist/state/local-store');
const { temporaryDirectory } = require('../../support');
const { unpack } = require('../../support/records');
const { flush, settingsOf } = require('./support');

const NUMBERS = Array.from({ length: 2000 }, (_, number) => String(1000 + number));

let store;

beforeEach(async () => {
  store = await LocalStore.open(settingsOf({ directory: temporaryDirectory() }));
});

afterEach(() => store.close());

function fill() {
  for (const number of NUMBERS) {
    const cause = outsideCause(1, [{ key: number, value: null }]);
    store.rows.put(Buffer.from(number), Buffer.alloc(1000, number), cause);
  }
}

function forwardChanges(listener) {
  store.rows.listen((_key, _value, _old, record) => listener(record), false);
  fill();
  const record = new RecordCursor();
  while (store.rows.flushSomeChanges(record, () => 'in'));
}

test("the pages of a cache's changes share their memory", () => {
  const [pages, memories, names] = [new Set(), new Set(), []];
  forwardChanges((record) => {
    pages.add(record.bytes);
    memories.add(record.bytes.buffer);
    names.push(record.headers[0].key);
  });
  expect(names).toEqual(NUMBERS);
  expect(pages.size).toBeGreaterThan(20);
  expect(memories.size).toBe(1);
});

test('a record that is kept outlives the pages after it', () => {
  const kept = [];
  forwardChanges((record) => kept.push(record.keep()));
  expect(kept.map(({ headers }) => headers[0].key)).toEqual(NUMBERS);
});

test("a cursor's batch is not overwritten if the addon did not make it", () => {
  const own = new BatchWriter(1 << 18).buffer.fill(7);
  store.rows.listen(() => undefined, false);
  fill();
  expect(store.rows.flushSomeChanges(new RecordCursor().load(own), () => 'in')).toBe(true);
  expect(own.equals(Buffer.alloc(own.length, 7))).toBe(true);
});

test('the batches of a changelog share their memory only if they are borrowed', () => {
  fill();
  flush(store);
  store.freeze();
  const keysOf = (batch) => unpack(batch).map(({ key }) => String(key));
  const memories = new Set();
  const borrowed = Array.from(store.frozenBatches(true), (batch) => {
    memories.add(batch.buffer);
    return keysOf(batch);
  });
  expect(borrowed.length).toBeGreaterThan(5);
  expect(memories.size).toBe(1);
  expect(borrowed.flat()).toEqual(NUMBERS);
  expect([...store.frozenBatches()].flatMap(keysOf)).toEqual(NUMBERS);
});
