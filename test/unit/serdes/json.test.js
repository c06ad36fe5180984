// Serdes.json takes shortcuts once it has seen a shape. None may show in a result.
'use strict';
const assert = require('node:assert/strict');
const { Serdes } = require('streambed');
const { codecFor } = require('../../../dist/serdes/codec');
const { parseExactly } = require('../../../dist/serdes/json/exact-reader');
const { stringifyExactly } = require('../../../dist/serdes/json/exact-writer');
const { readWith } = require('../../../dist/serdes/json/reader');
const { Shortcuts } = require('../../../dist/serdes/json/shortcuts');
const { ByteWriter, viewOf } = require('../../../dist/support/bytes');
const { run, seededRandom } = require('../../support');

const SEEDS = Array.from({ length: Number(process.env.JSON_SEEDS ?? 4) }, (_, seed) => seed + 1);
const NAMES = ['a', 'id', 'name', '', '0', '7', '__proto__', 'toJSON', 'é', 'a"b', 'constructor'];
const CODE_NAMES = ['\u2028', '\\', '`${a}`', '*/', '"]=1;//', '\ud800', '\n', 'n'.repeat(70)];
const TEXTS = ['', 'x', 'a longer text', 'é😀', '"', '\\', '\n', '\ud800', '\x7f', ' !', '}]', '/'];
const NUMBERS = [0, -0, 7, -7, 2 ** 31, 2 ** 53 - 1, 0.1, -12.75, 1e21, 1e-7, 123456789012345.6];
const DAMAGE = ['', ' ', '"', '\\', ',', '.', '-', '0', 'e', 'E5', '}', ']', '{', '[', '\t', 'é'];

/** A maker of values that mostly share one shape, with optional members, maps and other orders. */
function makerOf(random, depth = 0) {
  const leaves = [
    () => random.pick(TEXTS),
    () => 'text '.repeat(random.int(12)) + random.pick(TEXTS) + '.'.repeat(random.int(5)),
    () => random.pick(NUMBERS),
    () => Math.round((random() - 0.2) * 10 ** random.int(16)) / 10 ** random.int(17),
    () => random.int(9e7) * 1e8 + random.pick([-1, 0, 1]),
    () => random.pick([true, false, null]),
  ];
  const choice = depth === 0 ? 0.7 + 0.3 * random() : random();
  if (depth > 3 || choice < 0.7) return () => random.pick(leaves)();
  const item = makerOf(random, depth + 1);
  if (choice < 0.78) return () => Array.from({ length: random.int(3) }, item);
  if (choice < 0.82) {
    const entry = () => [`k${random.int(200)}`, item()];
    return () => Object.fromEntries(Array.from({ length: random.int(5) }, entry));
  }
  const members = Array.from({ length: 1 + random.int(5) }, () => [
    random.pick(random() < 0.8 ? NAMES : CODE_NAMES),
    makerOf(random, depth + 1),
  ]);
  return () =>
    Object.fromEntries(
      (random() < 0.1 ? members.toReversed() : members)
        .filter(() => random() < 0.9)
        .map(([name, make]) => [name, make()]),
    );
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
  '0.0000001',
  '1E2',
  '-0.0',
];

/** Other ways in which producers write the same JSON, and members that come twice. */
const STYLES = [
  (text) => text.replaceAll('":', '": ').replaceAll(',"', ', "'),
  (text) => ` ${JSON.stringify(JSON.parse(text), null, '\t')}\r\n`,
  (text) => text.replaceAll('/', '\\/').replaceAll('é', '\\u00e9').replace('"a"', '"\\u0061"'),
  (text) => text.replace(/\{("[^"]*":)/, '{$11,$1'),
  (text) => text.replace(/(?<=\d)\}/, ',"7":1,"a":2}'),
];

test.each(SEEDS)('shortcuts change no reading, of damaged text too, with seed %i', (seed) => {
  const random = seededRandom(seed);
  let [shortcuts, canonical] = [0, 0];
  for (let round = 0; round < 30; round++) {
    const make = makerOf(random);
    const site = { topic: `read ${seed} ${round}`, isKey: round % 3 === 0 };
    const { isKey } = site;
    const codec = codecFor(Serdes.json(), site.topic, isKey);
    for (let count = 0; count < 300; count++) {
      const whole = JSON.stringify(make())
        .replace(/(?<=:)0(?=,)/, '-0')
        .replace(/(?<=:)-?7(?=[,}])/, random.pick(LITERALS));
      const styled = random() < 0.2 ? random.pick(STYLES)(whole) : whole;
      const text = Buffer.from(random() < 0.15 ? damaged(random, styled) : styled).toString();
      const expected = outcome(() => parseExactly(text, isKey));
      // Only long numbers, and a key's repeated names, are read otherwise than by JSON.parse.
      if (!/[\d.]{15}|e\+?\d{3}/i.test(text) && (!isKey || expected !== 'refused'))
        assert.deepEqual([text, expected], [text, outcome(() => JSON.parse(text))]);
      assert.deepEqual(
        [text, outcome(() => within(text, codec.read.bind(codec)))],
        [text, expected],
      );
      if (codec.wasCanonical) {
        canonical++;
        assert.equal(stringifyExactly([parseExactly(text, isKey)], {}), `[${text}]`);
      }
      if (isKey) continue;
      const quick = within(text, (...place) => readWith(Shortcuts.of(site).read, ...place));
      if (quick === undefined) continue;
      shortcuts++;
      assert.deepEqual([text, described(quick)], [text, expected]);
    }
  }
  expect(shortcuts).toBeGreaterThan(2500);
  expect(canonical).toBeGreaterThan(1000);
});

function written(codec, value) {
  const writer = new ByteWriter(2);
  writer.writeUtf8('<');
  codec.write(writer, value, { headers: [] });
  return writer.written().toString();
}

test.each(SEEDS)('writing and copying equal JSON.stringify, with seed %i', (seed) => {
  const random = seededRandom(seed);
  let [shortcuts, copies] = [0, 0];
  for (let round = 0; round < 30; round++) {
    const make = makerOf(random);
    const topic = `write ${seed} ${round}`;
    const codec = codecFor(Serdes.json(), topic, false, false);
    for (let count = 0; count < 200; count++) {
      const value = make();
      assert.equal(written(codec, value), `<${JSON.stringify(value)}`);
      if (Shortcuts.of({ topic }).write(new ByteWriter(), value)) shortcuts++;
      const copy = codec.copy(value, { bytes: 0 });
      if (copy === undefined) continue;
      copies++;
      const stored = stringifyExactly(value, { isInternal: true });
      assert.deepEqual(described(copy), described(parseExactly(stored, false)));
      assert.deepEqual(
        objectsOf(copy).filter((part) => objectsOf(value).includes(part)),
        [],
      );
    }
  }
  expect(Math.min(shortcuts, copies)).toBeGreaterThan(2000);
});

function objectsOf(value) {
  if (typeof value !== 'object' || value === null) return [];
  return [value, ...Object.values(value).flatMap(objectsOf)];
}

/** A codec whose generated code has seen the value's plain form. */
function trainedFor(topic, value) {
  const codec = codecFor(Serdes.json(), topic, false, false);
  for (let count = 0; count < 100; count++) written(codec, JSON.parse(JSON.stringify(value)));
  return codec;
}

test('a topic of ever new shapes takes the shortcuts from no other, and regains its own', () => {
  const takesShortcut = (topic, value) => Shortcuts.of({ topic }).write(new ByteWriter(), value);
  const wild = codecFor(Serdes.json(), 'wild', false);
  for (let count = 0; count < 20_000; count++)
    written(wild, { [`a${count % 90}`]: { [`b${count % 89}`]: { [`c${count % 83}`]: 1 } } });
  trainedFor('tame', { total: 1 });
  expect(takesShortcut('tame', { total: 2 })).toBe(true);
  for (let count = 0; count < 1e6 && !takesShortcut('wild', { total: 2 }); count++)
    Shortcuts.of({ topic: 'wild' }).learn({ total: count });
  expect(takesShortcut('wild', { total: 2 })).toBe(true);
});

test('an object whose names come in any order is taken for a map, and keeps each order', () => {
  const random = seededRandom(1);
  // The names 'Aa' and 'BB' have one hash.
  const names = ['home', 'toys', 'Aa', 'BB', '', 'é', 'books', 'n'.repeat(40)];
  const site = { topic: 'any order', isKey: false };
  const codec = codecFor(Serdes.json(), site.topic, false);
  const usual = Object.fromEntries(names.map((name) => [name, 0]));
  trainedFor(site.topic, { units: usual, twoWays: { a: 1, b: 2, c: 3 } });
  for (let count = 0; count < 500; count++) {
    const units = Object.fromEntries(names.map((_, at) => [random.pick(names), at]));
    const twoWays = count % 2 === 0 ? { a: 1, b: 2, c: 3 } : { c: 3, b: 2, a: 1 };
    const text = JSON.stringify({ units, twoWays });
    const value = within(text, codec.read.bind(codec));
    assert.deepEqual(value, JSON.parse(text));
    assert.equal(written(codec, value), `<${text}`);
    if (count < 200) continue;
    assert.equal(codec.wasCanonical, true);
    assert.equal(JSON.stringify(codec.copy(value, { bytes: 0 })), text);
  }
  const { learner } = Shortcuts.of(site);
  expect(learner.root.members.map(([, { isMap }]) => isMap)).toEqual([true, false]);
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
])('writing %s to a topic equals JSON.stringify', (name, make) => {
  expect(written(trainedFor(name, make()), make())).toBe(`<${JSON.stringify(make())}`);
});

test('a cycle is refused, and leaves no bytes behind', () => {
  const cycle = { name: 'a' };
  cycle.self = cycle;
  const writer = new ByteWriter();
  expect(() => codecFor(Serdes.json(), 't', false).write(writer, cycle, {})).toThrow('circular');
  expect(writer.length).toBe(0);
});

test.each([
  ['forbids code from strings', ['--disallow-code-generation-from-strings'], ''],
  ['has a frozen Object.prototype', [], 'Object.freeze(Object.prototype);'],
])('it works where Node %s', async (_name, flags, hardening) => {
  const program = `
    const json = new (require('./dist/serdes/json/codec').JsonCodec)({ isKey: false });
    const bytes = Buffer.from('{"valueOf":1}');
    ${hardening}
    const view = new DataView(bytes.buffer, bytes.byteOffset);
    let sum = 0;
    for (let count = 0; count < 100; count++) sum += json.read(bytes, view, 0, bytes.length).valueOf;
    console.log(sum);`;
  expect(await run(process.execPath, [...flags, '-e', program])).toMatchObject({ stdout: '100\n' });
});
