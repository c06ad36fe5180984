// What Serdes.json() reads and writes comes out equal, or is refused with the path of its field.
'use strict';
const { Serdes } = require('streambed');
const { codecFor } = require('../../../dist/serdes/codec');
const { ByteWriter, viewOf } = require('../../../dist/support/bytes');
const { failure } = require('../dsl/support');

const record = { headers: [] };
const SITES = { store: [false, true], topic: [false, false], key: [true, true] };
const codecOf = (site) => codecFor(Serdes.json(), 't', ...SITES[site]);
/** Too long for the shortcuts. */
const PADDING = 'x'.repeat(2000);

function read(codec, text) {
  const bytes = Buffer.from(text);
  return codec.read(bytes, viewOf(bytes), 0, bytes.length, record);
}

function write(codec, value) {
  const writer = new ByteWriter();
  codec.write(writer, value, record);
  return writer.written().toString();
}

/** One attempt to read the literal for each path: alone, in a new shape, a known one, and a long text. */
function readings(site, literal) {
  const trained = codecOf(site);
  for (let count = 0; count < 100; count++) read(trained, '{"a":[{"n":1}]}');
  return [
    () => read(codecOf(site), `{"a":[{"n":${literal}}]}`).a[0].n,
    () => read(trained, `{"a":[{"n":${literal}}]}`).a[0].n,
    () => read(codecOf(site), ` { "p" : "\\"${PADDING}",\n"a": [ { "n": ${literal} } ] }`).a[0].n,
    () => read(codecOf(site), literal),
  ];
}

/** One attempt to write the part for each path: in a small value and in a large one. */
function writings(site, part) {
  return ['', PADDING].map((p) => () => write(codecOf(site), { p, a: [{ n: part }] }));
}

const textsWith = (literal) => ['', PADDING].map((p) => `{"p":"${p}","a":[{"n":${literal}}]}`);

describe.each(Object.keys(SITES))('numbers of a %s', (site) => {
  test.each([
    ['9007199254740991', 2 ** 53 - 1],
    ['9007199254740992', 2n ** 53n],
    ['-9007199254740993', -(2n ** 53n) - 1n],
    ['1234567890123456789', 1234567890123456789n],
    [`1${'0'.repeat(400)}`, 10n ** 400n],
    ['9.007199254740992e+15', 2 ** 53],
    ['-1.152921504606847e+18', -(2 ** 60)],
    ['1e+21', 1e21],
    ['1.7976931348623157e+308', Number.MAX_VALUE],
    ['5e-324', Number.MIN_VALUE],
    ['0.30000000000000004', 0.1 + 0.2],
    ['1234567890123456.8', 1234567890123456.75],
    ['"1234567890123456789"', '1234567890123456789'],
  ])('case %# is read and written exactly', (literal, value) => {
    for (const reading of readings(site, literal)) expect(reading()).toBe(value);
    expect(writings(site, value).map((writing) => writing())).toEqual(textsWith(literal));
    expect(write(codecOf(site), value)).toBe(literal);
  });

  test.each(['1e999', '-1E+400', '99999999999999.99', '1234567890123456789.5'])(
    '%s is refused',
    (literal) => {
      for (const reading of readings(site, literal).slice(0, 3))
        expect(reading).toThrow(failure('DESERIALIZATION_FAILED', 'hold in the field a[0].n'));
    },
  );
});

test.each([
  '0.1000000000000000055',
  '0.10000000000000001',
  '3.14159265358979323846',
  '1234567890123456.750000',
  '1e-999',
])('%s is the nearest double as a value, and refused as a key', (literal) => {
  for (const reading of readings('topic', literal)) expect(reading()).toBe(Number(literal));
  for (const reading of readings('key', literal)) expect(reading).toThrow('a double cannot hold');
});

test.each(['1.50', '15E-1', '1.0E18', '0.000', '10000000000000000.0'])(
  'a key may spell %s as it likes',
  (literal) => {
    for (const reading of readings('key', literal)) expect(reading()).toBe(Number(literal));
  },
);

test('a key with a repeated name is refused', () => {
  expect(() => read(codecOf('key'), '{"id":1,"id":2}')).toThrow('two values in the field id');
});

test('__proto__ is a name like any other', () => {
  const text = '{"__proto__":{"id":1234567890123456789}}';
  const codec = codecOf('store');
  for (let count = 0; count < 100; count++) expect(write(codec, read(codec, text))).toBe(text);
});

test('a store keeps the sign of a zero, and the two zeros are one key', () => {
  expect(writings('store', -0).map((writing) => writing())).toEqual(textsWith('-0'));
  for (const reading of readings('store', '-0')) expect(reading()).toBe(-0);
  expect(writings('key', -0).map((writing) => writing())).toEqual(textsWith('0'));
});

class Secret {
  #cents = 5;
  get cents() {
    return this.#cents;
  }
}

class Account {
  cents = 5;
  deposit() {}
}

test.each([
  ['the number Infinity', Infinity],
  ['the number -Infinity', -Infinity],
  ['the number NaN', NaN],
  ['an instance of Set', new Set([1])],
  ['an instance of Map', Object.assign(new Map([[1, 2]]), { extra: 1 })],
  ['an instance of RegExp', /a/],
  ['an instance of Error', Object.assign(new Error('a'), { code: 1 })],
  ['an instance of ArrayBuffer', new ArrayBuffer(1)],
  ['an instance of Promise', Promise.resolve(1)],
  ['an instance of Secret', new Secret()],
  ['a symbol', Symbol('a')],
])('%s is refused everywhere', (what, part) => {
  for (const writing of Object.keys(SITES).flatMap((site) => writings(site, part))) {
    expect(writing).toThrow(failure('SERIALIZATION_FAILED', `${what} in the field a[0].n. `));
    expect(writing).toThrow('Serdes.structured()');
  }
});

test.each([
  ['an instance of Date', new Date(0), '"1970-01-01T00:00:00.000Z"'],
  ['an instance of Buffer', Buffer.of(1), '{"type":"Buffer","data":[1]}'],
  ['an instance of Float64Array', Float64Array.of(1), '{"0":1}'],
  ['an instance of Account', new Account(), '{"cents":5}'],
  ['an instance of List', class List extends Array {}.of(1), '[1]'],
  ['an instance of Number', Object(1), '1'],
  ['the bigint 5', 5n, '5'],
  ['undefined in the field a[0].n[1]', [1, undefined], '[1,null]'],
  ['undefined in the field a[0].n[0]', new Array(1), '[null]'],
  ['a function in the field a[0].n.toJSON', { toJSON: () => 2n ** 60n }, '1152921504606846976'],
])("%s goes to a user's topic, but is refused where it is read back", (what, part, literal) => {
  expect(writings('topic', part).map((writing) => writing())).toEqual(textsWith(literal));
  for (const writing of [...writings('store', part), ...writings('key', part)])
    expect(writing).toThrow(failure('SERIALIZATION_FAILED', `but got ${what}`));
});

test('what toJSON gives is checked too', () => {
  const codec = codecOf('topic');
  expect(() => write(codec, { 'a b': { toJSON: () => [NaN] } })).toThrow('field ["a b"][0]');
  expect(() => write(codec, { at: new Date(NaN) })).toThrow('an invalid Date in the field at');
  expect(() => write(codec, { toJSON: () => null })).toThrow('what JSON can hold');
});

test('a store takes objects that are nothing but their properties', () => {
  class Row {
    id = 1;
  }
  const shared = { a: 1 };
  const bare = Object.assign(Object.create(null), { b: shared, c: shared, d: undefined });
  expect(write(codecOf('store'), [new Row(), bare])).toBe('[{"id":1},{"b":{"a":1},"c":{"a":1}}]');
});
