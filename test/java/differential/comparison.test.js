// The comparison with Java may edit changelogs only as differences.js says, and must see all else.
'use strict';
const { isDeepStrictEqual } = require('node:util');
const { comparable } = require('./comparison');
const { Tally, exempting } = require('./differences');

const int64 = (number) => number.toString(16).padStart(16, '0');
const row = (key, value, timestamp, headers = []) => [key, value, timestamp, headers];
const windowKey = (start) => `61${int64(start)}00000000`;
const repeat = (value, time) => row('61', value, time, [['streambed.version', int64(time)]]);

const VERSIONED = { name: 'prices', kind: { type: 'versioned', historyRetentionMs: 10 } };
const WINDOWS = { name: 'windows', caching: true, kind: { type: 'window' } };
const BUFFER = { name: 'held', kind: { type: 'key-value', timeIndex: 'value-end' } };
const PLAIN = { name: 'rows', caching: true, kind: { type: 'key-value' } };

/** The exemptions by which one topic's records agree, or false. Without a store it is an output. */
function agreement(store, ours, theirs) {
  const applied = new Set();
  const results = comparable(
    { topics: { topic: ours }, stores: store ? { topic: store } : {} },
    { topics: { topic: theirs } },
    exempting(applied),
  );
  return isDeepStrictEqual(...results) && [...applied];
}

test('a repeat is left out only if it is the latest version', () => {
  const puts = [row('61', '01', 20), row('61', '02', 15)];
  const withRepeat = (record) => agreement(VERSIONED, [...puts, record], puts);
  expect(withRepeat(repeat('01', 20))).toEqual(['repeatedVersions']);
  expect(withRepeat(repeat('02', 15))).toBe(false);
  expect(withRepeat(repeat('02', 20))).toBe(false);
  expect(withRepeat(repeat('01', 21))).toBe(false);
});

test('only a put that is older than the history may be missing, and only from ours', () => {
  const ours = [row('61', '01', 20)];
  const withPutAt = (timestamp) => [...ours, row('62', '02', timestamp)];
  expect(agreement(VERSIONED, ours, withPutAt(9))).toEqual(['rejectedVersions']);
  expect(agreement(VERSIONED, ours, withPutAt(10))).toBe(false);
  expect(agreement(VERSIONED, withPutAt(9), ours)).toBe(false);
});

test("an extra delete of a window must move the store's time", () => {
  const theirs = [row(windowKey(10), '01', 12)];
  const withDeleteAt = (start) => [...theirs, row(windowKey(start), null, start)];
  expect(agreement(WINDOWS, withDeleteAt(20), theirs)).toEqual(['clockDeletes']);
  expect(agreement(WINDOWS, withDeleteAt(10), theirs)).toBe(false);
  expect(agreement({ ...WINDOWS, caching: false }, withDeleteAt(20), theirs)).toBe(false);
});

test('a missing delete must be of a row that the changelog never had', () => {
  const ours = [row('61', '01', 1)];
  const withDeleteOf = (key) => [...ours, row(key, null, 1)];
  expect(agreement(BUFFER, ours, withDeleteOf('62'))).toEqual(['idleDeletes']);
  expect(agreement(BUFFER, ours, withDeleteOf('61'))).toBe(false);
  expect(agreement(PLAIN, ours, withDeleteOf('62'))).toBe(false);
});

test("a buffer may differ in timestamps and in the order of keys, but not in a key's order", () => {
  const [first, second, other] = [row('61', '01', 1), row('61', '02', 1), row('62', '03', 1)];
  expect(agreement(BUFFER, [first], [row('61', '01', 2)])).toEqual(['bufferTimestamps']);
  expect(agreement(BUFFER, [first, other], [other, first])).toEqual(['bufferOrder']);
  expect(agreement(BUFFER, [first, second], [second, first])).toBe(false);
});

test.each([
  ['an output', undefined],
  ['a plain changelog', PLAIN],
])('%s must be equal in every field and in order', (_name, store) => {
  const records = [row('61', '01', 1), row('62', '02', 1)];
  expect(agreement(store, records, records)).toEqual([]);
  expect(agreement(store, records, records.toReversed())).toBe(false);
  for (const [field, other] of row('63', '03', 2, [['h', null]]).entries())
    expect(agreement(store, records, records.with(0, records[0].with(field, other)))).toBe(false);
});

test('an exemption must be listed, and is reported when unused or overused', () => {
  expect(() => exempting(new Set())('unlisted')).toThrow('differences.js does not list unlisted');
  const tally = new Tally();
  tally.add({ steps: [], exemptions: ['twoPaths'] }, new Set(['clockDeletes']));
  expect(tally.overused.map((line) => line.split(':')[0])).toEqual(['twoPaths', 'clockDeletes']);
  expect(tally.unused).toContain('bufferOrder');
  expect(tally.unused).not.toContain('twoPaths');
});
