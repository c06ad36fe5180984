'use strict';
const fs = require('node:fs');
const path = require('node:path');
const { LRUCache } = require('streambed');
const { RocksDB } = require('streambed/rocksdb');
const { closeApps, createApp, feed, startApp } = require('./apps');

afterEach(closeApps);

/** The lines of the newest OPTIONS file that are about a store's rows. */
function optionsOf(directory) {
  const names = fs.readdirSync(directory).filter((name) => /^OPTIONS-\d+$/.test(name));
  return fs
    .readFileSync(path.join(directory, names.sort().at(-1)), 'utf8')
    .split(/^(?=\[)/m)
    .filter((section) => /^\[.* "default"\]/.test(section))
    .flatMap((section) => section.split('\n').map((line) => line.trim()));
}

test('rocksdbConfigSetter reaches every store of an app, and is told when each has closed', async () => {
  const cache = new LRUCache(16 * 2 ** 20);
  const given = [];
  const closed = [];
  const { app, stateDir } = await startApp({
    partitions: 2,
    rocksdbConfigSetter: {
      setConfig(storeName, options, config) {
        options.table.blockCache = cache;
        options.table.blockSize = 16 * 1024;
        options.maxWriteBufferNumber = 2;
        given.push({ storeName, options, applicationId: config.applicationId });
      },
      close(storeName, options) {
        closed.push({ storeName, options });
        cache.close();
      },
    },
  });
  await feed(app, 0, 100);
  const directories = ['0_0', '0_1'].map((task) => path.join(stateDir, 'app', task, 'rows'));
  for (const directory of directories) {
    expect(optionsOf(directory)).toEqual(
      expect.arrayContaining(['block_size=16384', 'max_write_buffer_number=2']),
    );
  }
  const capacities = app.metrics().stores.map((store) => store.blockCacheCapacity);
  expect(capacities).toEqual([cache.capacityBytes, cache.capacityBytes]);
  expect(given).toMatchObject(Array(2).fill({ storeName: 'rows', applicationId: 'app' }));
  expect(closed).toEqual([]);

  await app.close();
  expect(closed.map(({ storeName }) => storeName)).toEqual(['rows', 'rows']);
  expect(given.every(({ options }) => closed.some((call) => call.options === options))).toBe(true);
  for (const directory of directories) await (await RocksDB.open(directory)).close();
});

test('a misspelt setting fails the start, with the nearest name, and close is still called', async () => {
  const close = jest.fn();
  const setConfig = (_name, options) => void (options.writeBuferSize = 2 ** 20);
  const { app } = createApp({ rocksdbConfigSetter: { setConfig, close } });
  await expect(app.start()).rejects.toMatchObject({
    code: 'INVALID_OPTION',
    message: expect.stringMatching(/store "rows".*Did you mean "writeBufferSize"/),
  });
  expect(close).toHaveBeenCalledTimes(1);
  expect(app.metrics()).toMatchObject({ app: { running: 0 }, stores: [] });
});

test('a setter that returns a changed copy is refused, since nothing would read it', async () => {
  const setConfig = (_name, options) => ({ ...options, compression: 'zstd' });
  const { app } = createApp({ rocksdbConfigSetter: { setConfig } });
  await expect(app.start()).rejects.toMatchObject({
    code: 'INVALID_OPTION',
    message: expect.stringMatching(/store "rows" returned new options/),
  });
});
