// Seeded operations go to a database and to a Map, across options and reopenings.
'use strict';
const { LRUCache, WriteBatch, WriteBufferManager } = require('streambed/rocksdb');
const { seededRandom } = require('../../support');
const { MIB, databases } = require('./helpers');

const open = databases();
const FAMILIES = ['default', 'other'];
const STEPS = 500;

function randomOptions(random) {
  return {
    columnFamilies: FAMILIES,
    mergeOperator: 'append',
    wal: random.pick([true, false]),
    memtable: random.pick(['skipList', 'hashSkipList', 'vector']),
    prefixLength: 1 + random.int(3),
    compression: random.pick(['none', 'lz4', 'snappy', 'zstd']),
    compactionStyle: random.compactionStyle,
    writeBufferSize: random.pick([64 * 1024, MIB]),
    writeBufferManager: random.pick([undefined, new WriteBufferManager(MIB)]),
    level0FileNumCompactionTrigger: 1 + random.int(4),
    table: {
      blockCache: random.pick([undefined, new LRUCache(64 * 1024)]),
      blockSize: random.pick([256, 4096]),
      bloomBitsPerKey: random.pick([0, 10]),
      partitionFilters: random.pick([true, false]),
      cacheIndexAndFilterBlocks: random.pick([true, false]),
    },
  };
}

// The model holds hexadecimal text, which sorts as the bytes do.
const bytes = (hex) => Buffer.from(hex, 'hex');
const hex = (buffer) => buffer?.toString('hex');

function randomKey(random) {
  return Array.from({ length: random.int(5) }, () => random.pick(['00', '61', 'fe', 'ff'])).join(
    '',
  );
}

/** Makes one change to the model, and gives the method and arguments that make it for real. */
function change(random, model) {
  const key = randomKey(random);
  const value = hex(random.bytes(random.int(random.pick([3, 300]))));
  const choice = random();
  if (choice < 0.6) {
    model.set(key, value);
    return ['put', bytes(key), bytes(value)];
  }
  if (choice < 0.8) {
    model.set(key, model.has(key) ? `${model.get(key)}2c${value}` : value);
    return ['merge', bytes(key), bytes(value)];
  }
  if (choice < 0.99) {
    model.delete(key);
    return ['delete', bytes(key)];
  }
  const [from, to] = [key, randomKey(random)].sort();
  for (const held of model.keys()) if (held >= from && held < to) model.delete(held);
  return ['deleteRange', bytes(from), bytes(to)];
}

const BOUNDS = {
  gt: (key, bound) => key > bound,
  gte: (key, bound) => key >= bound,
  lt: (key, bound) => key < bound,
  lte: (key, bound) => key <= bound,
  prefix: (key, bound) => key.startsWith(bound),
};

function compare(random, reader, model) {
  const keys = Array.from({ length: 5 }, () => randomKey(random));
  const values = keys.map((key) => model.get(key));
  expect(keys.map((key) => hex(reader.get(bytes(key))))).toEqual(values);
  expect(reader.getMany(keys.map(bytes)).map(hex)).toEqual(values);

  const options = { reverse: random() < 0.5, limit: random.pick([undefined, random.int(40)]) };
  let expected = [...model.keys()].sort();
  for (const [name, holds] of Object.entries(BOUNDS).filter(() => random() < 0.2)) {
    const bound = randomKey(random);
    options[name] = bytes(bound);
    expected = expected.filter((key) => holds(key, bound));
  }
  if (options.reverse) expected.reverse();
  expect(Array.from(reader.range(options), (entry) => entry.map(hex).join()).join(' ')).toBe(
    expected
      .slice(0, options.limit)
      .map((key) => `${key},${model.get(key)}`)
      .join(' '),
  );
}

test.each([1, 2, 3, 4, 5, 6])('seed %d agrees with a sorted map', async (seed) => {
  const random = seededRandom(seed);
  random.compactionStyle = seed % 2 === 0 ? 'level' : 'universal';
  const models = { default: new Map(), other: new Map() };
  let db = await open(randomOptions(random));
  let past;
  for (let step = 0; step < STEPS; step++) {
    const name = random.pick(FAMILIES);
    const family = db.columnFamily(name);
    const choice = random();
    if (choice < 0.3) {
      const [method, ...args] = change(random, models[name]);
      family[method](...args);
    } else if (choice < 0.55) {
      const batch = new WriteBatch();
      for (let left = random.int(40); left > 0; left--) {
        const named = random.pick([undefined, ...FAMILIES]);
        const [method, ...args] = change(random, models[named ?? name]);
        batch[method](...args, named);
      }
      await family[random.pick(['write', 'writeAsync'])](batch);
    } else if (choice < 0.9) {
      compare(random, family, models[name]);
      if (past) compare(random, past.snapshot, past.model);
    } else if (choice < 0.93) {
      past?.snapshot.close();
      past = { snapshot: family.snapshot(), model: new Map(models[name]) };
    } else if (choice < 0.96) {
      await db.flush();
    } else if (choice < 0.98) {
      await family.compactRange({ gte: bytes(randomKey(random)) });
    } else {
      await db.close();
      past = undefined;
      db = await open(randomOptions(random), db.directory);
    }
  }
});
