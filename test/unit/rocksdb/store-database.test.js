'use strict';
const { LRUCache, WriteBatch } = require('streambed/rocksdb');
const { aConfigSetter } = require('../../../dist/rocksdb/config-setter');
const {
  METADATA_FAMILY,
  openStoreDatabase,
  openStoreDatabaseSync,
} = require('../../../dist/rocksdb/store-database');
const { temporaryDirectory } = require('../../support');
const { MIB, coded, optionsFile, textOf } = require('./helpers');

const request = (more) => ({
  directory: temporaryDirectory(),
  storeName: 's',
  config: {},
  ...more,
});

describe.each([openStoreDatabase, openStoreDatabaseSync])('%p', (openStore) => {
  test('has the WAL off, and keeps data and metadata across a close', async () => {
    const given = request();
    const first = await openStore(given);
    first.db.write(new WriteBatch().put('k', 'v').put('offset', '7', METADATA_FAMILY));
    expect([first.wal, first.db.statistics().tickers['rocksdb.wal.bytes']]).toEqual([false, 0]);
    await first.close();
    const { db, close } = await openStore(given);
    expect(textOf([...db.range(), ...db.columnFamily('streambed').range()])).toEqual([
      'k=v',
      'offset=7',
    ]);
    await close();
  });

  test('gives each store in memory a database of its own', async () => {
    const stores = [];
    while (stores.length < 2) stores.push(await openStore(request({ directory: undefined })));
    stores[0].db.write(new WriteBatch().put('k', 'v'), { sync: true });
    await stores[0].db.compactRange();
    expect(stores.map(({ db }) => textOf(db.range()))).toEqual([['k=v'], []]);
    await Promise.all(stores.map(({ close }) => close()));
  });

  test('applies the setter, and closes it once, after the database', async () => {
    const setter = new (class {
      cache = new LRUCache(MIB);
      calls = [];
      setConfig(storeName, options, config) {
        this.calls.push([storeName, options.maxWriteBufferNumber, config]);
        options.table.blockCache = this.cache;
        options.table.blockSize = 16 * 1024;
        options.wal = 'sync';
      }
      close(storeName, options) {
        this.calls.push([storeName, options.wal, this.cache.usageBytes]);
      }
    })();
    aConfigSetter(setter, 'setter');
    const given = request({ setter, config: { applicationId: 'app' } });
    const store = await openStore(given);
    expect([store.wal, store.db.property('rocksdb.block-cache-capacity')]).toEqual(['sync', MIB]);
    expect(optionsFile(given.directory)).toContain('block_size=16384');
    await Promise.all([store.close(), store.close()]);
    expect(setter.calls).toEqual([
      ['s', 3, { applicationId: 'app' }],
      ['s', 'sync', 0],
    ]);
  });

  test.each([
    [(options) => (options.table.blokSize = 1), 'INVALID_OPTION', '"blockSize"', 1],
    [(options) => (options.readOnly = true), 'INVALID_OPTION', 'store "s"', 1],
    [(options) => (options.optionString = 'atomic_flush=0'), 'INVALID_OPTION', 'offset', 1],
    [() => JSON.parse('{'), 'INVALID_OPTION', 'setConfig for store "s" threw', 0],
    [() => Promise.reject(new Error('late')), 'ASYNC_CALLBACK', 'synchronous', 0],
  ])('refuses a setter that does %s', async (body, code, message, closes) => {
    const setter = { setConfig: (_name, options) => body(options), close: jest.fn() };
    await expect(async () => openStore(request({ setter }))).rejects.toEqual(coded(code, message));
    expect(setter.close).toHaveBeenCalledTimes(closes);
  });
});

test.each([null, () => undefined, {}, { setConfig: () => undefined, close: 1 }])(
  '%p is no config setter',
  (value) => {
    expect(() => aConfigSetter(value, 'setter')).toThrow(coded('INVALID_OPTION', 'setConfig'));
  },
);
