'use strict';
const { Serdes } = require('streambed');
const { failure } = require('../dsl/support');

const serde = Serdes.structured();
const asKey = { topic: 't', isKey: true, headers: [] };
const fromHex = (hex) => Buffer.from(hex, 'hex');

// These bytes are in users' stores. Each was worked out from MessagePack's specification.
test.each([
  [{ a: [1, 'é', true, null] }, '81a1619401a2c3a9c3c0'],
  [-200, 'd1ff38'],
  [2 ** 53 - 1, 'cf001fffffffffffff'],
  [1 - 2 ** 53, 'd3ffe0000000000001'],
  [2 ** 60, 'cb43b0000000000000'],
  [1.5, 'cb3ff8000000000000'],
  [-Infinity, 'cbfff0000000000000'],
  [NaN, 'cb7ff8000000000000'],
  [[undefined], '91c70000'],
  [-0, 'c70001'],
  [-5n, 'd5022d35'],
  [new Map([[1, new Set(['a'])]]), 'c70903' + '919201c7030491a161'],
  [Buffer.of(7), 'd40507'],
  [Uint8Array.of(7), 'd40607'],
  ['\ud800', 'd50700d8'],
  [JSON.parse('{"__proto__":1}'), 'c70d08' + '9192a95f5f70726f746f5f5f01'],
  [new Date(1000), 'd6ff00000001'],
  [new Date(1001), 'd7ff003d090000000001'],
  [new Date(-1), 'c70cff3b8b87c0ffffffffffffffff'],
])('format 1 has these bytes for case %#', (value, hex) => {
  expect(serde.serialize(value).toString('hex')).toBe(`c101${hex}`);
  expect(serde.deserialize(fromHex(`c101${hex}`))).toStrictEqual(value);
});

test('awkward values come back equal', () => {
  const long = 'x'.repeat(300);
  const shared = { a: 1 };
  const value = {
    texts: [`\ufeff${long}`, `${long}\udc00`, `😀${long}`],
    [`\ufeff${long}`]: [shared, shared],
    dates: [new Date(8.64e15), new Date(-8.64e15), new Date(1_700_000_000_123)],
    nested: new Map([[{ id: 10n ** 40n }, new Map([[NaN, new Set([new Date(5)])]])]]),
    deep: JSON.parse(`${'['.repeat(200)}${']'.repeat(200)}`),
    absent: undefined,
  };
  expect(serde.deserialize(serde.serialize(value))).toStrictEqual(value);
});

test('equal keys have equal bytes', () => {
  const otherNaN = fromHex('fff8000000000123').readDoubleBE();
  expect(serde.serialize([-0, otherNaN], asKey)).toEqual(serde.serialize([0, NaN], asKey));
});

test('a key has the same bytes whatever the order of its properties and items', () => {
  const keyOf = (order) => ({
    ...Object.fromEntries(order.map((name) => [name, { name }])),
    map: new Map(order.map((name) => [{ name }, new Set(order)])),
  });
  const bytes = serde.serialize(keyOf(['b', 'a', '10', '9']), asKey);
  expect(serde.serialize(keyOf(['9', 'a', '10', 'b']), asKey)).toEqual(bytes);
  expect(serde.deserialize(bytes, asKey)).toEqual(keyOf(['a', 'b', '9', '10']));
  expect(serde.serialize([1, 2], asKey)).not.toEqual(serde.serialize([2, 1], asKey));
});

const cycle = new Set();
cycle.add({ self: cycle });

test.each([
  ['a function in the field a', () => 1],
  ['an instance of RegExp in the field a', /a/],
  ['an instance of Float64Array in the field a', Float64Array.of(1)],
  ['an instance of Tally in the field a', new (class Tally extends Map {})()],
  ['an invalid Date in the field a[0][1]', new Map([['at', new Date(NaN)]])],
  ['a circular reference in the field a[0].self', cycle],
])('%s is refused', (message, a) => {
  expect(() => serde.serialize({ a })).toThrow(failure('SERIALIZATION_FAILED', message));
});

test('it reads the values of Serdes.json(), and not its keys', () => {
  expect(serde.deserialize(Buffer.from('5'))).toBe(5);
  expect(() => serde.deserialize(Buffer.from('5'), asKey)).toThrow('did not write it');
});

test.each(['c101', 'c1019201', 'c1010101', 'c101d46300', 'c1'])('%s is refused', (hex) => {
  expect(() => serde.deserialize(fromHex(hex))).toThrow(failure('DESERIALIZATION_FAILED', 'Use'));
});

test('a newer format is refused', () => {
  expect(() => serde.deserialize(fromHex('c10201'))).toThrow(failure('NEWER_FORMAT', 'format 2'));
});
