// Serdes.json takes shortcuts once it has seen a shape. None may show in a result.
'use strict';
const assert = require('node:assert/strict');
const { Serdes } = require('streambed');
const { codecFor } = require('../../../dist/serdes/codec');
const { parseExactly } = require('../../../dist/serdes/json/exact-reader');
const { writePlain } = require('../../../dist/serdes/json/plain-writer');
const { shapeOf } = require('../../../dist/serdes/json/shape');
const { readShaped } = require('../../../dist/serdes/json/shaped-reader');
const { ByteWriter, viewOf } = require('../../../dist/support/bytes');
const { run, seededRandom } = require('../../support');

const SEEDS = Array.from({ length: Number(process.env.JSON_SEEDS ?? 4) }, (_, seed) => seed + 1);
const NAMES = ['a', 'id', 'name', '', '0', '7', '__proto__', 'toJSON', 'é', 'a"b', 'constructor'];
const TEXTS = ['', 'x', 'a longer text', 'é😀', '"', '\\', '\n', '\ud800', '\x7f', ' !', '}]'];
const NUMBERS = [0, -0, 7, -7, 2 ** 31, 2 ** 53 - 1, 0.1, -12.75, 1e21, 1e-7, 123456789012345.6];
const DAMAGE = ['', ' ', '"', '\\', ',', '.', '-', '0', 'e', 'E5', '}', ']', '{', '[', '\t', 'é'];

/** A maker of values that mostly share one shape. */
function makerOf(random, depth = 0) {
  const leaves = [
    () => random.pick(TEXTS),
    () => random.pick(NUMBERS),
    () => Math.round(random() * 10 ** random.int(16)) / 10 ** random.int(17),
    () => random.pick([true, false, null]),
  ];
  const choice = depth === 0 ? 1 : random();
  if (depth > 3 || choice < 0.7) return () => random.pick(leaves)();
  if (choice < 0.85) {
    const item = makerOf(random, depth + 1);
    return () => Array.from({ length: random.int(3) }, item);
  }
  const members = Array.from({ length: 1 + random.int(4) }, () => [
    random.pick(NAMES),
    makerOf(random, depth + 1),
  ]);
  return () => Object.fromEntries(members.map(([name, make]) => [name, make()]));
}

function damaged(random, text) {
  const at = random.int(text.length + 1);
  return text.slice(0, at) + random.pick(DAMAGE) + text.slice(at + random.int(2));
}

/** Tells apart all that a user could: the order of members, -0 and prototypes. */
function described(value) {
  if (typeof value !== 'object' || value === null) return [typeof value, value];
  const members = Reflect.ownKeys(value).map((name) => [name, described(value[name])]);
  return [Object.getPrototypeOf(value) === Object.prototype, Array.isArray(value), ...members];
}

function outcome(read) {
  try {
    return described(read());
  } catch {
    return 'refused';
  }
}

/** What follows the record would complete it, if a reader ran past its end. */
function within(text, read) {
  const bytes = Buffer.from(`{"${text}}"}]1`);
  return read(bytes, viewOf(bytes), 2, bytes.length - 5);
}

/** Numbers that JSON.parse would change, or that are close to those. */
const LITERALS = [
  '9007199254740992',
  '-1234567890123456789',
  '1234567890123456.78',
  '0.1000000000000000055',
  '1e999',
  '1.50',
];

test.each(SEEDS)('shortcuts change no reading, of damaged text too, with seed %i', (seed) => {
  const random = seededRandom(seed);
  let shortcuts = 0;
  for (let round = 0; round < 30; round++) {
    const make = makerOf(random);
    const shape = shapeOf(JSON.parse(JSON.stringify(make())));
    const isKey = round % 3 === 0;
    const codec = codecFor(Serdes.json(), 't', isKey);
    for (let count = 0; count < 300; count++) {
      const whole = JSON.stringify(make())
        .replace(/(?<=:)0(?=,)/, '-0')
        .replace(/(?<=:)-?7(?=[,}])/, random.pick(LITERALS));
      const text = Buffer.from(random() < 0.15 ? damaged(random, whole) : whole).toString();
      const expected = outcome(() => parseExactly(text, isKey));
      // Only long numbers, and a key's repeated names, are read otherwise than by JSON.parse.
      if (!/[\d.]{15}|e\+?\d{3}/i.test(text) && (!isKey || expected !== 'refused'))
        assert.deepEqual([text, expected], [text, outcome(() => JSON.parse(text))]);
      assert.deepEqual(
        [text, outcome(() => within(text, codec.read.bind(codec)))],
        [text, expected],
      );
      const quick = within(text, (...place) => readShaped(shape, ...place, isKey));
      if (quick === undefined) continue;
      shortcuts++;
      assert.deepEqual([text, described(quick)], [text, expected]);
    }
  }
  expect(shortcuts).toBeGreaterThan(4000);
});

function written(codec, value) {
  const writer = new ByteWriter(2);
  writer.writeUtf8('<');
  codec.write(writer, value, { headers: [] });
  return writer.written().toString();
}

test.each(SEEDS)('writing equals JSON.stringify, with seed %i', (seed) => {
  const random = seededRandom(seed);
  let shortcuts = 0;
  for (let round = 0; round < 30; round++) {
    const make = makerOf(random);
    const codec = codecFor(Serdes.json(), 't', false, false);
    for (let count = 0; count < 100; count++) {
      const value = make();
      assert.equal(written(codec, value), `<${JSON.stringify(value)}`);
      if (writePlain(new ByteWriter(), value, 1024)) shortcuts++;
    }
  }
  expect(shortcuts).toBeGreaterThan(1000);
});

test.each([
  ['gaps', () => ({ a: undefined, b: [undefined, -0], c: new Array(2) })],
  ['methods and symbols as names', () => ({ a() {}, [Symbol('c')]: 1 })],
  ['toJSON', () => ({ at: new Date(0), own: { toJSON: (name) => name } })],
  ['boxed values', () => [Object(1), Object('a'), Object(true)]],
  ['classes', () => ({ typed: Uint8Array.of(1), bytes: Buffer.of(1), bare: Object.create(null) })],
  [
    'inherited members',
    () => ({ child: Object.assign(Object.create({ inherited: 1 }), { own: 2 }) }),
  ],
  ['a proxy', () => new Proxy({ a: [1] }, {})],
  ['depth', () => JSON.parse(`${'['.repeat(40)}1${']'.repeat(40)}`)],
  ['length', () => ({ text: 'x'.repeat(5000), more: Array.from({ length: 999 }, () => 1) })],
])('writing %s to a topic equals JSON.stringify', (_name, make) => {
  const codec = codecFor(Serdes.json(), 't', false, false);
  expect(written(codec, make())).toBe(`<${JSON.stringify(make())}`);
});

test('a cycle is refused, and leaves no bytes behind', () => {
  const cycle = { name: 'a' };
  cycle.self = cycle;
  const writer = new ByteWriter();
  expect(() => codecFor(Serdes.json(), 't', false).write(writer, cycle, {})).toThrow('circular');
  expect(writer.length).toBe(0);
});

test('it works where Node forbids code from strings', async () => {
  const program = `
    const json = new (require('./dist/serdes/json/codec').JsonCodec)({ isKey: false });
    const bytes = Buffer.from('{"a":1}');
    const view = new DataView(bytes.buffer, bytes.byteOffset);
    let sum = 0;
    for (let count = 0; count < 100; count++) sum += json.read(bytes, view, 0, bytes.length).a;
    console.log(sum);`;
  const flag = '--disallow-code-generation-from-strings';
  expect(await run(process.execPath, [flag, '-e', program])).toMatchObject({ stdout: '100\n' });
});
