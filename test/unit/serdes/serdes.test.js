'use strict';
const { Serdes } = require('streambed');
const { codecFor } = require('../../../dist/serdes/codec');
const { partitionForKey } = require('../../../dist/log/partitioner');
const { ByteWriter, viewOf } = require('../../../dist/support/bytes');

const record = { headers: [{ key: 'h', value: null }] };
const fromHex = (hex) => Buffer.from(hex, 'hex');
const failure = (code, text) =>
  expect.objectContaining({ code, message: expect.stringContaining(text) });

/** Writes behind other bytes, into a writer that has to grow. */
function write(serde, value) {
  const writer = new ByteWriter(2);
  writer.writeBytes(fromHex('eeee'));
  return codecFor(serde, 'orders', false).write(writer, value, record)
    ? writer.written().toString('hex', 2)
    : null;
}

/** Reads from between other bytes, and then overwrites the batch as the next one would. */
function read(serde, hex) {
  const batch = fromHex(`eeee${hex}eeee`);
  const value = codecFor(serde, 'orders', true).read(
    batch,
    viewOf(batch),
    2,
    batch.length - 2,
    record,
  );
  batch.fill(0);
  return value;
}

describe('built-in serdes', () => {
  const serdeNamed = (name) => (name === 'json' ? Serdes.json() : Serdes[name]);
  const uuid = '123e4567-e89b-12d3-a456-426614174000';

  test.each([
    ['string', '', ''],
    ['string', 'ab', '6162'],
    ['string', '\ufeffé😀', 'efbbbfc3a9f09f9880'],
    ['string', 'a'.repeat(5000), '61'.repeat(5000)],
    ['long', 5, '0000000000000005'],
    ['long', -2, 'fffffffffffffffe'],
    ['long', 2 ** 53 - 1, '001fffffffffffff'],
    ['long', 1 - 2 ** 53, 'ffe0000000000001'],
    ['bigint', -(2n ** 63n), '8000000000000000'],
    ['int', -5, 'fffffffb'],
    ['short', 5, '0005'],
    ['double', 1.5, '3ff8000000000000'],
    ['double', NaN, '7ff8000000000000'],
    ['float', 1.5, '3fc00000'],
    ['boolean', true, '01'],
    ['boolean', false, '00'],
    ['uuid', uuid, Buffer.from(uuid).toString('hex')],
    ['bytes', fromHex('00ff'), '00ff'],
    ['bytes', fromHex(''), ''],
    ['json', { a: ['é'] }, Buffer.from('{"a":["é"]}').toString('hex')],
  ])('%s round-trips case %#, in place and by hand', (name, value, hex) => {
    const serde = serdeNamed(name);
    expect(write(serde, value)).toBe(hex);
    expect(read(serde, hex)).toEqual(value);
    expect(serde.serialize(value).toString('hex')).toBe(hex);
    expect(serde.deserialize(new Uint8Array(fromHex(`ee${hex}`)).subarray(1))).toEqual(value);
  });

  test('U+FFFD is text like any other', () => {
    expect(read(Serdes.string, write(Serdes.string, 'a\ufffd'))).toBe('a\ufffd');
  });

  test('a float is rounded as a value, and never as a key', () => {
    const asKey = (number) => Serdes.float.serialize(number, { topic: 't', isKey: true });
    expect(read(Serdes.float, write(Serdes.float, 0.1))).toBe(Math.fround(0.1));
    expect(asKey(2 ** 24).toString('hex')).toBe('4b800000');
    expect(() => asKey(2 ** 24 + 1)).toThrow(failure('SERIALIZATION_FAILED', 'an exact float'));
  });

  test.each([
    ['string', 5, 'Serdes.string takes a string, but got the number 5'],
    ['string', 'a\ud800b', 'a lone surrogate'],
    ['string', '😀'.repeat(40).slice(1), 'toWellFormed()'],
    ['float', 1e39, "in a float's range"],
    ['long', '5', 'but got a string'],
    ['long', 1.5, 'Serdes.double'],
    ['long', 2 ** 53, 'Serdes.bigint'],
    ['long', 5n, 'Serdes.bigint'],
    ['bigint', 2n ** 63n, '64 signed bits'],
    ['bigint', 5, 'takes a bigint'],
    ['int', 2 ** 31, '32 signed bits'],
    ['short', 32768, 'to 32767'],
    ['double', '1', 'takes a number'],
    ['float', 1n, 'takes a number'],
    ['boolean', 1, 'true or false'],
    ['uuid', 'nope', 'a UUID'],
    ['bytes', 'ab', 'a Buffer'],
    ['json', () => 1, 'but got a function'],
    ['json', NaN, 'but got the number NaN'],
    ['json', { a: 1n }, 'the bigint 1'],
  ])('%s refuses to write case %#', (name, value, text) => {
    expect(() => write(serdeNamed(name), value)).toThrow(failure('SERIALIZATION_FAILED', text));
    expect(() => write(serdeNamed(name), value)).toThrow('a value of "orders"');
  });

  test.each([
    ['long', '00000005', 'reads 8 bytes, but got 4'],
    ['long', '0020000000000000', '9007199254740992 is too large for a number. Use Serdes.bigint'],
    ['long', 'ffe0000000000000', 'Serdes.bigint'],
    ['int', '', 'reads 4 bytes, but got 0'],
    ['double', '3fc00000', 'reads 8 bytes'],
    ['boolean', '02', '0 or 1'],
    ['uuid', '6162', 'UUID'],
    ['string', '61ff', 'not UTF-8'],
    ['string', '61eda08062', 'Serdes.bytes'],
    ['json', '22ff22', 'not JSON'],
    ['json', '7b', 'not JSON'],
  ])('%s refuses to read %p', (name, hex, text) => {
    expect(() => read(serdeNamed(name), hex)).toThrow(failure('DESERIALIZATION_FAILED', text));
    expect(() => read(serdeNamed(name), hex)).toThrow('a key of "orders"');
  });

  test('called by hand, they pass nulls and refuse what is not bytes', () => {
    expect(Serdes.long.serialize(null)).toBeNull();
    expect(Serdes.long.deserialize(null)).toBeNull();
    expect(() => Serdes.string.deserialize('ab')).toThrow(
      failure('DESERIALIZATION_FAILED', 'takes a Buffer'),
    );
  });

  test('nullable changes nothing at run time', () => {
    expect(Serdes.nullable(Serdes.long)).toBe(Serdes.long);
    expect(() => Serdes.nullable(Serdes.json)).toThrow('Call it, as in Serdes.json()');
  });
});

describe("users' serdes", () => {
  const both = (convert) => ({ serialize: convert, deserialize: convert });

  test('get bytes that they may keep, and the context', () => {
    const seen = [];
    const serde = both((bytes, { topic, isKey, headers }) => {
      seen.push({ topic, isKey, headers });
      return bytes;
    });
    expect(read(serde, '0102')).toEqual(fromHex('0102'));
    expect(write(serde, new Uint8Array([3]))).toBe('03');
    expect(seen).toEqual([true, false].map((isKey) => ({ topic: 'orders', isKey, ...record })));
  });

  test('may give null, but a forgotten return does not write a tombstone', () => {
    expect(
      write(
        both(() => null),
        1,
      ),
    ).toBeNull();
    expect(
      read(
        both(() => undefined),
        '01',
      ),
    ).toBeNull();
    expect(() =>
      write(
        both(() => undefined),
        1,
      ),
    ).toThrow(failure('SERIALIZATION_FAILED', 'returned undefined'));
    expect(() =>
      write(
        both(() => 'ab'),
        1,
      ),
    ).toThrow(failure('SERIALIZATION_FAILED', 'returned a string'));
  });

  test('have their errors kept as the cause', () => {
    const cause = new Error('no schema');
    const serde = both(() => {
      throw cause;
    });
    expect(() => read(serde, '01')).toThrow(
      expect.objectContaining({ code: 'DESERIALIZATION_FAILED', cause }),
    );
    expect(() => write(serde, 1)).toThrow(
      expect.objectContaining({ code: 'SERIALIZATION_FAILED', cause }),
    );
  });

  test('must not return a promise', () => {
    const serde = both(async (bytes) => bytes);
    expect(() => read(serde, '01')).toThrow(failure('ASYNC_CALLBACK', 'synchronous'));
    expect(() => write(serde, fromHex('01'))).toThrow(failure('ASYNC_CALLBACK', 'synchronous'));
  });
});

test.each([
  ['', 9],
  ['a', 4],
  ['ab', 2],
  ['abc', 3],
  ['foobar', 6],
])('the key %p goes to partition %d of 12', (key, partition) => {
  expect(partitionForKey(Buffer.from(`..${key}.`), 2, 2 + key.length, 12)).toBe(partition);
});
