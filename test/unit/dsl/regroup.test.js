'use strict';
const { Serdes } = require('streambed');
const { changeSerde } = require('../../../dist/dsl/operators/regroup');
const { failure } = require('./support');

const serde = changeSerde(Serdes.string);

test.each([
  [null, 'x', '7800'],
  ['y', null, '7901'],
  ['', null, '01'],
  ['y', 'x', '02797802'],
  ['', '', '0002'],
  ['y'.repeat(63), 'x', `7e${'79'.repeat(63)}7802`],
  ['y'.repeat(64), 'x', `8001${'79'.repeat(64)}7802`],
  ['y'.repeat(8192), 'x', `808001${'79'.repeat(8192)}7802`],
])("change %# has Java's layout", (added, removed, hex) => {
  expect(serde.serialize({ added, removed }).toString('hex')).toBe(hex);
  expect(serde.deserialize(Buffer.from(hex, 'hex'))).toEqual({ added, removed });
});

test.each(['', '7807', '02', '8002', '047802', '017802', '80808080800002'])(
  'the bytes %p are not a change',
  (hex) => {
    expect(() => serde.deserialize(Buffer.from(hex, 'hex'))).toThrow(
      failure('DESERIALIZATION_FAILED', 'not a change to a grouped table'),
    );
  },
);

test('a serde that turns a row into null is refused', () => {
  const nulling = changeSerde({ serialize: () => null, deserialize: () => null });
  expect(() => nulling.serialize({ added: 1, removed: null })).toThrow(
    failure('SERIALIZATION_FAILED', 'returned null'),
  );
});
