// What the differential test cannot show: errors, options, and behaviour that Java lacks.
'use strict';
const { Serdes, StreamsBuilder } = require('streambed');
const { murmur3 } = require('../../../../dist/dsl/operators/joins/foreign-key/murmur3');
const { seededRandom } = require('../../../support');
const { failure, text } = require('../support');
const { build, drive, pair } = require('./support');

const { value } = text;
const bytes = { key: Serdes.bytes, value: Serdes.bytes };
const window = { beforeMs: 10, afterMs: 20, graceMs: 5 };
const foreignKey = (row) => row;

const sidesOf = (builder) => ({
  stream: builder.stream('stream', text),
  other: builder.stream('other', text),
  table: builder.table('table', text),
  versioned: builder.table('versioned', { ...text, store: { historyRetentionMs: 100 } }),
  global: builder.globalTable('global', text),
  builder,
});
const streams =
  (options) =>
  ({ stream, other }) =>
    stream.leftJoin(other, pair, { window, ...options });

// prettier-ignore
test.each([
  [streams({ window: undefined }), 'INVALID_OPTION', 'window is needed to join two streams'],
  [streams({ window: { beforeMs: -3, afterMs: 2 } }), 'INVALID_OPTION', 'beforeMs (-3) and afterMs (2)'],
  [streams({ store: { retentionMs: 36 } }), 'INVALID_TOPOLOGY', 'retentionMs of 36, but a join\'s must be exactly its window\'s size plus its grace: 30 + 5 = 35'],
  [streams({ rightStore: { name: 'r', retentionMs: 34 } }), 'INVALID_TOPOLOGY', '"r" of leftJoin() has a retentionMs of 34'],
  [streams({ leftStore: 'same', rightStore: 'same' }), 'INVALID_TOPOLOGY', 'Two stores are named "same"'],
  [(s) => [1, 2].map(() => streams({ store: 'n' })(s)), 'INVALID_TOPOLOGY', 'Two stores are named "n-this-join-store"'],
  [streams({ store: { caching: true } }), 'INVALID_OPTION', 'caching must be false'],
  [streams({ store: { ttlMs: 1 } }), 'INVALID_OPTION', 'no option "ttlMs"'],
  [(s) => s.stream.groupByKey().count({ emit: 'final' }), 'INVALID_OPTION', 'no option "emit". It takes "'],
  [streams({ store: { logging: 1 } }), 'INVALID_OPTION', 'store.logging must be'],
  [(s) => s.stream.join(s.other, pair, { window, idleTimeoutMs: 1 }), 'INVALID_OPTION', 'no option "idleTimeoutMs"'],
  [(s) => s.stream.mapValues(String).join(s.other, pair, { window }), 'INVALID_TOPOLOGY', 'options of mapValues()'],
  [(s) => s.stream.join(s.table, pair, { window }), 'INVALID_OPTION', 'is for two streams'],
  [(s) => s.stream.join(s.table, pair, { foreignKey }), 'INVALID_OPTION', 'needs a global table'],
  [(s) => s.stream.join(s.table, pair, { store: 'held' }), 'INVALID_OPTION', 'store needs graceMs'],
  [(s) => s.stream.join(s.table, pair, { graceMs: 7 }), 'INVALID_TOPOLOGY', 'needs a versioned table'],
  [(s) => s.stream.join(s.versioned, pair, { graceMs: 101 }), 'INVALID_TOPOLOGY', 'graceMs of 101, but its table keeps 100 ms'],
  [(s) => s.stream.outerJoin(s.table, pair), 'INVALID_ARGUMENT', 'must be a KStream'],
  [(s) => s.stream.join(s.global, 'pair'), 'INVALID_ARGUMENT', 'joiner of join() must be a function'],
  [(s) => s.stream.join(sidesOf(new StreamsBuilder()).global, pair), 'INVALID_TOPOLOGY', 'two StreamsBuilders'],
  [(s) => s.table.join(s.global, pair), 'INVALID_ARGUMENT', 'must be a KTable'],
  [(s) => s.table.outerJoin(s.versioned, pair, { foreignKey }), 'INVALID_OPTION', 'join() and leftJoin() only'],
  [(s) => s.table.join(s.versioned, pair, { store: 'both' }), 'INVALID_TOPOLOGY', 'Add { value: <serde> } to the options of join()'],
  [(s) => s.versioned.mapValues(String, { value }).suppress({ until: 'time-limit', timeLimitMs: 1 }), 'INVALID_TOPOLOGY', 'versioned table'],
  [(s) => s.builder.globalTable('g', { ...text, store: { historyRetentionMs: 1 } }), 'INVALID_OPTION', 'versioned'],
])('wrong call %#', (call, code, message) => {
  expect(() => call(sidesOf(new StreamsBuilder()))).toThrow(failure(code, message));
});

test('store options reach every store of a join', () => {
  const store = { persistent: false, logging: { 'segment.ms': 1000 }, caching: false };
  const { graph } = build((builder) => {
    const { stream, other, table, versioned } = sidesOf(builder);
    const rightStore = { name: 'x-right', logging: false };
    stream.outerJoin(other, pair, {
      window,
      store: { ...store, name: 'x', retentionMs: 35 },
      rightStore,
    });
    stream.join(versioned, pair, { graceMs: 1, store: { ...store, name: 'x-held' } });
    table.join(versioned, pair, { value, store: { ...store, name: 'x-both' } });
    table.join(versioned, pair, {
      foreignKey,
      subscriptionStore: { ...store, name: 'x-subscribers' },
    });
  });
  const stores = graph.subtopologies
    .flatMap(({ stores }) => stores)
    .filter(({ name }) => name.startsWith('x'));
  const logged = [false, false, { kind: 'own', config: { 'segment.ms': '1000' } }];
  const config = { 'segment.ms': '1000', 'cleanup.policy': 'delete' };
  expect(
    Object.fromEntries(
      stores.map((spec) => [spec.name, [spec.persistent, spec.caching, spec.changelog]]),
    ),
  ).toEqual({
    'x-outer-this-join-store': [false, false, { kind: 'own', config }],
    'x-right': [false, false, { kind: 'none' }],
    'x-outer-shared-join-store': logged,
    'x-held': logged,
    'x-both': logged,
    'x-subscribers': logged,
  });
});

test('a joiner that returns a promise is refused', () => {
  const driver = drive((builder) => {
    const { stream, table } = sidesOf(builder);
    stream.leftJoin(table, async () => '');
  });
  expect(() => driver.pipe('stream', 'k', 'v')).toThrow(
    failure('ASYNC_CALLBACK', 'joiner of leftJoin()'),
  );
});

test('quiet input ends the wait for a match, and a later record still gets its own', () => {
  const driver = drive((builder) =>
    streams({ idleTimeoutMs: 10, value })(sidesOf(builder)).to('out'),
  );
  driver.pipe('stream', 'a', 'l', 100);
  driver.advanceWallClock(20);
  expect(driver.read()).toEqual([]);
  driver.advanceWallClock(10);
  expect(driver.read()).toEqual(['a=l+null@100']);
  driver.pipe('stream', 'b', 'l', 100);
  driver.pipe('stream', 'c', 'l', 100);
  driver.pipe('other', 'b', 'r', 100);
  driver.advanceWallClock(1000);
  expect(driver.read()).toEqual(['b=l+r@100', 'c=l+null@100']);
});

test('quiet input ends the grace of a join with a table, and a null key never waits', () => {
  const driver = drive((builder) => {
    const { stream, versioned } = sidesOf(builder);
    stream.leftJoin(versioned, pair, { graceMs: 50, idleTimeoutMs: 10, value }).to('out');
  });
  driver.pipe('stream', 'a', 'l', 100);
  driver.pipe('stream', null, 'l', 100);
  driver.pipe('versioned', 'a', 'r', 90);
  driver.advanceWallClock(40);
  expect(driver.read()).toEqual(['null=l+null@100']);
  driver.advanceWallClock(10);
  expect(driver.read()).toEqual(['a=l+r@100']);
});

test('a skipped error costs only its own unmatched record', () => {
  const picky = (left, right) => (left === 'bad' ? JSON.parse(left) : pair(left, right));
  const driver = drive(
    (builder) => {
      const { stream, other } = sidesOf(builder);
      stream.leftJoin(other, picky, { window, value }).to('out');
    },
    { errorHandlers: { processing: 'skip' } },
  );
  for (const left of ['first', 'bad', 'last']) driver.pipe('stream', 'k', left, 1);
  driver.pipe('stream', 'k', 'later', 1000);
  expect(driver.read()).toEqual(['k=first+null@1', 'k=last+null@1']);
});

test("a foreign-key join tells serdes the topics that Java's does", () => {
  const seen = new Set();
  const spy = (role) => ({
    serialize: (item, { topic }) => (seen.add(`${role} ${topic}`), Buffer.from(item)),
    deserialize: String,
  });
  const driver = drive((builder) => {
    const left = builder.table('left', { key: spy('pk'), value: spy('left') });
    left.join(builder.table('right', { key: spy('fk'), value }), pair, { foreignKey, name: 'j' });
  });
  driver.pipe('left', 'k', 'r');
  driver.pipe('right', 'r', 'v');
  const topic = 'test-j-subscription-registration-topic';
  expect([...seen].filter((entry) => entry.includes(topic)).sort()).toEqual([
    `fk ${topic}`,
    `fk ${topic}-fk`,
    `left ${topic}-vh`,
    `pk ${topic}-pk`,
  ]);
});

describe('a subscription from another program', () => {
  function subscribe(hex) {
    const driver = drive((builder) => {
      const { table, versioned } = sidesOf(builder);
      table.leftJoin(versioned, pair, { foreignKey, name: 'j' });
    });
    driver
      .input('test-j-subscription-registration-topic', bytes)
      .pipe(Buffer.from('r'), Buffer.from(hex, 'hex'), 1);
    return driver.output('test-j-subscription-response-topic', bytes).read();
  }

  test('of version 0, which has no partition, is answered', () => {
    expect(subscribe('80026b')).toMatchObject([{ key: Buffer.from('k'), value: Buffer.of(0x80) }]);
  });

  test.each(['', '81', '0102ff', '82026b00000000', '81046b00000000'])(
    'of the bytes "%s" is refused',
    (hex) => {
      expect(() => subscribe(hex)).toThrow(failure('DESERIALIZATION_FAILED', 'not a subscription'));
    },
  );
});

test('the hash equals MurmurHash3 in whole 64-bit numbers, at every length', () => {
  const u64 = (number) => BigInt.asUintN(64, number);
  const rotate = (word, bits) => u64((word << bits) | (word >> (64n - bits)));
  const fold = (word) => word ^ (word >> 33n);
  const finish = (word) =>
    fold(u64(fold(u64(fold(word) * 0xff51afd7ed558ccdn)) * 0xc4ceb9fe1a85ec53n));
  const [c1, c2] = [0x87c37b91114253d5n, 0x4cf5ad432745937fn];
  function plainHash(data) {
    const padded = Buffer.concat([data, Buffer.alloc(16)]);
    let [h1, h2] = [104729n, 104729n];
    for (let at = 0; at < data.length; at += 16) {
      h1 ^= u64(rotate(u64(padded.readBigUInt64LE(at) * c1), 31n) * c2);
      if (at + 16 <= data.length) h1 = u64((rotate(h1, 27n) + h2) * 5n + 0x52dce729n);
      h2 ^= u64(rotate(u64(padded.readBigUInt64LE(at + 8) * c2), 33n) * c1);
      if (at + 16 <= data.length) h2 = u64((rotate(h2, 31n) + h1) * 5n + 0x38495ab5n);
    }
    [h1, h2] = [h1 ^ BigInt(data.length), h2 ^ BigInt(data.length)];
    [h1, h2] = [finish(u64(h1 + h2)), finish(u64(h1 + 2n * h2))];
    return (u64(h1 + h2) << 64n) | u64(h1 + 2n * h2);
  }
  const hash = (data) =>
    murmur3(data, data.length).reduce((whole, part) => (whole << 32n) | BigInt(part >>> 0), 0n);
  expect(hash(Buffer.from('x'))).toBe(0x7cceb46e5bde39b69b73f1593bae1c9fn);
  const random = seededRandom(1);
  for (let length = 0; length < 100; length++) {
    for (const data of [random.bytes(length), Buffer.alloc(length, 0xff)])
      expect(hash(data)).toBe(plainHash(data));
  }
});
