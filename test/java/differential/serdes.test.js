// Compares the built-in serdes and the partitioner with those in Kafka's jars.
'use strict';
const { Serdes } = require('streambed');
const { partitionForKey } = require('../../../dist/log/partitioner');
const { runJava, seededRandom } = require('../../support');

const random = seededRandom(1);
const several = (count, make) => Array.from({ length: count }, make);
const unitsOf = (text) => Buffer.from(text, 'utf16le').swap16().toString('hex');

const UNITS = [
  0, 0x41, 0x7f, 0x80, 0xff, 0x141, 0x7ff, 0x800, 0xd7ff, 0xd800, 0xdbff, 0xdc00, 0xdfff, 0xfeff,
  0xfffd,
];
const BYTES = [
  0, 0x41, 0x80, 0x8f, 0x90, 0x9f, 0xa0, 0xbd, 0xbf, 0xc0, 0xc2, 0xe0, 0xed, 0xef, 0xf0, 0xf4, 0xf5,
  0xff,
];
const REALS = [
  0,
  -0,
  1.5,
  0.1,
  NaN,
  Infinity,
  -Infinity,
  Number.MIN_VALUE,
  Number.MAX_VALUE,
  1e-40,
];
const NAN_WITH_PAYLOAD = Buffer.from('fff8000000000123', 'hex').readDoubleBE();
const EDGES = [
  0,
  1,
  -1,
  2 ** 31,
  -(2 ** 31),
  2 ** 32,
  -(2 ** 32),
  2 ** 32 - 1,
  2 ** 53 - 1,
  1 - 2 ** 53,
];

const VALUES = {
  string: several(2000, () =>
    String.fromCharCode(
      ...several(random.pick([0, 1, 2, 5, 40]), () => random.pick(UNITS)),
    ).toWellFormed(),
  ),
  long: [...EDGES, ...several(200, () => Number(random.bytes(8).readBigInt64BE() >> 11n))],
  bigint: [2n ** 63n - 1n, -(2n ** 63n), ...several(50, () => random.bytes(8).readBigInt64BE())],
  int: [2 ** 31 - 1, -(2 ** 31), ...several(50, () => random.bytes(4).readInt32BE())],
  short: [32767, -32768, 0, -1],
  double: [...REALS, NAN_WITH_PAYLOAD, ...several(50, () => random.bytes(8).readDoubleBE())],
  float: [
    ...REALS.filter((real) => real !== Number.MAX_VALUE),
    NAN_WITH_PAYLOAD,
    ...several(50, () => random.bytes(4).readFloatBE()),
  ],
  boolean: [true, false],
  uuid: ['00000000-0000-0000-0000-000000000000', '123E4567-e89b-12d3-A456-426614174000'],
};

const REFUSED = 'refused';

function decoded(bytes) {
  try {
    return unitsOf(Serdes.string.deserialize(bytes));
  } catch {
    return REFUSED;
  }
}

/** Java replaces malformed bytes, so that its text has other bytes. Exactly those are refused here. */
function refusingReplaced(hex, units) {
  const text = Buffer.from(units, 'hex').swap16().toString('utf16le');
  return Buffer.from(text).toString('hex') === hex ? units : REFUSED;
}

/** For each question to Java, pairs of an argument and our answer. */
const CASES = {
  decode: several(20_000, () => {
    const bytes = Buffer.from(several(random.pick([1, 2, 3, 4, 6, 20]), () => random.pick(BYTES)));
    return [bytes.toString('hex'), decoded(bytes)];
  }),
  partition: several(1000, (_, index) => {
    const padded = random.bytes((index % 40) + 5);
    return [
      padded.toString('hex', 3, padded.length - 2),
      String(partitionForKey(padded, 3, padded.length - 2, 1009)),
    ];
  }),
};
for (const [name, values] of Object.entries(VALUES)) {
  CASES[name] = values.map((value) => [
    name === 'string' ? unitsOf(value) : Object.is(value, -0) ? '-0' : String(value),
    Serdes[name].serialize(value).toString('hex'),
  ]);
}

const answers = {};

beforeAll(async () => {
  const questions = Object.entries(CASES).flatMap(([name, cases]) =>
    cases.map(([argument]) => `${name} ${argument}\n`),
  );
  const lines = (
    await runJava('test/java/differential', 'SerdeOracle', [], { input: questions.join('') })
  ).split(/\r?\n/);
  for (const [name, cases] of Object.entries(CASES)) answers[name] = lines.splice(0, cases.length);
}, 300_000);

test.each(Object.keys(CASES))("%s gives Java's result", (name) => {
  const compared = CASES[name].map(([argument, ours], index) => ({
    argument,
    ours,
    java:
      name === 'decode' ? refusingReplaced(argument, answers[name][index]) : answers[name][index],
  }));
  expect(compared.filter(({ ours, java }) => ours !== java).slice(0, 10)).toEqual([]);
});

test.each(['long', 'bigint', 'int', 'short', 'double', 'boolean'])(
  "%s reads Java's bytes",
  (name) => {
    expect(
      answers[name].map((bytes) => Serdes[name].deserialize(Buffer.from(bytes, 'hex'))),
    ).toEqual(VALUES[name]);
  },
);
