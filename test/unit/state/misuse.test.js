// Whatever JavaScript does to a native store, it gets a coded error and never a crash.
const { BatchWriter } = require('../../../dist/log/batch');
const { LocalStore } = require('../../../dist/state/local-store');
const {
  DELETE_IF_PRESENT,
  LIST_APPEND,
  REPEAT,
  TIME_LIMIT,
  storeAddon,
} = require('../../../dist/state/native/addon');
const { writeSelectRequest } = require('../../../dist/state/native/select-request');
const { layoutOf } = require('../../../dist/state/native/store-kind');
const { seededRandom } = require('../../support');
const { MapBytes, at, settingsOf } = require('./support');

// Other files' attached stores hold a little until they are collected.
const BYTES_BEFORE = storeAddon().bufferBytes();

const raw = { write: (writer, bytes) => (writer.writeBytes(bytes), true) };
const EXTREMES = [-(2 ** 63), -1, 0, 5, 200_000, 2 ** 53, 2 ** 63];
const KINDS = [
  { type: 'key-value' },
  { type: 'key-value', ttlMs: 1 },
  { type: 'key-value', timeIndex: 'value-end' },
  { type: 'window', retentionMs: 0, duplicates: true, timeIndex: true },
  { type: 'window', retentionMs: 2 ** 53 - 1, duplicates: false },
  { type: 'session', retentionMs: 100, timeIndex: true },
  { type: 'versioned', historyRetentionMs: 100 },
];
const CODES = [
  'CLOSED',
  'CORRUPTION',
  'CORRUPT_BATCH',
  'INVALID_ARGUMENT',
  'INVALID_STATE',
  'INVALID_TOPOLOGY',
];

/** Well-formed calls with senseless keys and times, and calls with anything at all. */
function callsFrom(random) {
  const bytes = () =>
    Buffer.from(
      Array.from({ length: random.pick([0, 3, 12, 16, 17, 17, 25]) }, () =>
        random.pick([0, 0, 0, 1, 127, 255]),
      ),
    );
  const maybe = (value) => (random() < 0.5 ? value : undefined);
  const time = () => random.pick(EXTREMES);
  const puts = () => {
    const writer = new BatchWriter();
    const start = writer.append(raw, bytes(), raw, maybe(bytes()), at(time()));
    if (random() < 0.3)
      writer.setPartition(start, random.pick([REPEAT, LIST_APPEND, DELETE_IF_PRESENT, TIME_LIMIT]));
    return writer;
  };
  const batches = () => maybe([puts().written()]);
  const detached = new Uint8Array(64);
  structuredClone(detached.buffer, { transfer: [detached.buffer] });
  const junk = [undefined, null, -1, 0, 1, 2, 36, NaN, 2 ** 60, true, 'x', {}, [], [1]];
  junk.push([Buffer.alloc(36)], detached, Buffer.alloc(72), random.bytes(100));
  const afterPuts = (addRest) => {
    const writer = puts();
    const { length } = writer;
    addRest(writer);
    return [writer.buffer, length, writer.length - length, random.pick([0, 1, 2, 3])];
  };
  const request = (writer) => {
    const selection = {
      key: maybe(bytes()),
      lower: maybe(bytes()),
      upper: maybe(bytes()),
      from: maybe(time()),
      to: maybe(time()),
      reverse: random() < 0.3,
      byTime: random() < 0.4,
      mode: random.pick([0, 1, 2]),
    };
    const after = maybe({ key: bytes(), time: time() });
    writeSelectRequest(writer, raw, selection, { after, maxRows: random.pick([0, 50]) }, at(0));
  };
  const shaped = {
    get: () => afterPuts((writer) => writer.writeBytes(bytes())),
    select: () => afterPuts(request).with(3, Buffer.alloc(random.pick([0, 200]))),
    rowsAhead: () => [time(), bytes()],
    takeChanges: () => [1 << 20, random() < 0.5, maybe(new ArrayBuffer(random.int(200)))],
    write: () => [batches(), time(), '{}'],
    writeSync: () => [batches(), time(), '{}'],
    changesFor: () => [batches(), time()],
  };
  const anything = () => Array.from({ length: 5 }, () => random.pick(junk));
  return { junk, bytes, puts, argumentsOf: (method) => (maybe(shaped[method]) ?? anything)() };
}

async function misuse(native, random, count, codes = new Set()) {
  const { argumentsOf } = callsFrom(random);
  const methods = [
    ...Object.getOwnPropertyNames(Object.getPrototypeOf(native)),
    ...Array(4).fill(Object.keys(native)).flat(),
  ].filter((name) => !['constructor', 'close'].includes(name));
  for (let call = 0; call < count; call++) {
    const method = random.pick(methods);
    try {
      await native[method](...argumentsOf(method));
    } catch (error) {
      codes.add(error.code);
    }
  }
  return codes;
}

const cachingOf = (kind) => kind.type !== 'versioned' && !kind.duplicates;

test.each(KINDS)('a store of kind %j', async (kind) => {
  const random = seededRandom(9);
  const store = await LocalStore.open(settingsOf({ kind, caching: cachingOf(kind) }));
  const codes = await misuse(store.native, random, 5000);
  await store.close();
  await misuse(store.native, random, 200, codes);
  expect(CODES).toEqual(expect.arrayContaining([...codes]));
  expect(codes.size).toBeGreaterThan(3);
  expect(storeAddon().bufferBytes()).toBeLessThanOrEqual(BYTES_BEFORE);
});

test.each(KINDS)(
  'a backend that answers with nonsense and calls back, of kind %j',
  async (kind) => {
    const random = seededRandom(3);
    const { junk, bytes, puts } = callsFrom(random);
    const answer = (usual) => {
      if (random() < 0.05) native[random.pick(['close', 'discard', 'settle'])]();
      return random() < 0.1 ? random.pick(junk) : usual;
    };
    const native = new (storeAddon().Store)(undefined, {
      layout: layoutOf(kind),
      timestamped: true,
      caching: cachingOf(kind),
      copiesHeaders: false,
      partition: 0,
      headers: Buffer.of(),
      reads: {
        get: () => answer(random() < 0.7 ? undefined : bytes()),
        scan: () => answer(random() < 0.4 ? Buffer.of() : puts().written()),
      },
    });
    const codes = await misuse(native, random, 1500);
    native.close();
    expect(CODES).toEqual(expect.arrayContaining([...codes]));
    expect(codes).not.toContain('CLOSED');
  },
);

test('a store whose write failed halfway cannot commit until it is discarded', async () => {
  const bytes = new MapBytes();
  const store = await LocalStore.open(
    settingsOf({ kind: KINDS[1], caching: false, byteStore: () => bytes }),
  );
  bytes.get = () => JSON.parse('{');
  store.rows.put(Buffer.of(1), Buffer.of(1), at(1));
  expect(() => store.freeze()).toThrow(expect.objectContaining({ code: 'IO_ERROR' }));
  expect(() => store.freeze()).toThrow(/an earlier write to it failed/);
  store.rows.discard();
  store.freeze();
  await store.close();
});

test('the hash of a value reads and writes only within its buffers', () => {
  const bytes = Buffer.alloc(4);
  for (const call of [
    [bytes, 5, new ArrayBuffer(16)],
    [bytes, 4, new ArrayBuffer(15)],
    [bytes, 4, bytes],
    ['text', 4, new ArrayBuffer(16)],
  ]) {
    expect(() => storeAddon().murmur3(...call)).toThrow(
      expect.objectContaining({ code: 'INVALID_ARGUMENT' }),
    );
  }
});
