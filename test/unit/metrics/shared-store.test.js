'use strict';
const { once } = require('node:events');
const { Worker } = require('node:worker_threads');
const { Serdes, attachStore } = require('streambed');
const { eventually } = require('../../support');
const { MemoryCluster } = require('../../support/memory-log');
const { closeApps, createApp, feed, keyAt, rows, send, startApp, text } = require('./apps');

afterEach(closeApps);

const failure = (code, pattern) =>
  expect.objectContaining({ code, message: expect.stringMatching(pattern) });

test('a worker reads a store while the app writes it, and does not hold up close()', async () => {
  const { app, table } = await startApp({ flushIntervalMs: 10 });
  await feed(app, 0, 100);
  const workerData = app.shareStore(table);
  const worker = new Worker(require.resolve('./store-reader'), { workerData });
  const messages = [];
  worker.on('message', (message) => messages.push(message));
  const exited = once(worker, 'exit');
  for (let count = 200; count <= 1000; count += 100) {
    await feed(app, count - 100, count);
    await eventually(() => expect(messages.at(-1)).toBe(count));
  }
  await app.close();
  await exited;
  expect(messages.at(-1)).toEqual(failure('CLOSED', /Partition 0 of the shared store "rows"/));
});

test.each([{ timestamped: true }, { timestamped: false }, { persistent: false }])(
  'it reads as app.store() does, in a store with %j',
  async (options) => {
    const { app, table } = await startApp({ partitions: 3, store: { name: 'rows', ...options } });
    await feed(app, 0, 300);
    await feed(app, 300, 304, 200_000);
    await app.input('in', text).send('', '');
    await app.drain();
    const own = app.store(table);
    const attached = attachStore(structuredClone(app.shareStore(table)), text);
    for (const key of [keyAt(0), keyAt(299), keyAt(303), '', 'absent'])
      expect(attached.getTimestamped(key)).toEqual(own.getTimestamped(key));
    const ranges = [
      {},
      { reverse: true },
      { gt: keyAt(7), lte: keyAt(99) },
      { prefix: 'key-0001' },
    ];
    for (const range of [...ranges, { gte: 'z', lt: 'a' }])
      expect([...attached.range(range)]).toEqual([...own.range(range)]);
    expect([...attached.all()]).toHaveLength(305);
  },
);

test('it shows only what is committed', async () => {
  const { app, table } = await startApp({
    guarantee: 'at-least-once',
    commitIntervalMs: 3_600_000,
  });
  const attached = attachStore(app.shareStore(table), text);
  await send(app, 0, 5);
  await eventually(() => app.store(table).get(keyAt(4)) !== undefined);
  expect([...attached.all()]).toEqual([]);
  await app.drain();
  expect([...attached.all()]).toEqual(rows(5));
});

test('a partition that has moved is an error, never a miss', async () => {
  const cluster = new MemoryCluster();
  const { app, table } = await startApp({ cluster, partitions: 2 });
  await feed(app, 0, 20);
  const shared = app.shareStore(table);
  const attached = attachStore(shared, text);
  const other = await startApp({ cluster, partitions: 2 });
  const moved = await eventually(() => [...other.app.store('rows').all()][0][0]);
  const closed = failure('CLOSED', /its task has moved.*shareStore\(\) again/);
  await eventually(() => expect(() => attached.get(moved)).toThrow(closed));
  expect(() => [...attached.all()]).toThrow(closed);
  expect(() => attachStore(shared, text)).toThrow(closed);

  const again = app.shareStore(table);
  expect([shared.partitions.length, again.partitions.length]).toEqual([2, 1]);
  expect([...attachStore(again, text).all()]).toEqual([...app.store(table).all()]);
});

test('misuse gets a clear error', async () => {
  const cluster = new MemoryCluster();
  const { app } = createApp({ cluster });
  expect(() => app.shareStore('rows')).toThrow(failure('STORE_NOT_READY', /app\.start\(\)/));
  await app.start();
  await feed(app, 0, 1);
  expect(() => app.shareStore('row')).toThrow(failure('UNKNOWN_STORE', /Did you mean "rows"/));
  const shared = app.shareStore('rows');
  for (const wrong of [undefined, 'rows', app.store('rows'), { ...shared, local: {} }])
    expect(() => attachStore(wrong, text)).toThrow(failure('INVALID_ARGUMENT', /shareStore/));
  expect(() => attachStore(shared, { key: text.key })).toThrow(failure('INVALID_OPTION', /value/));
  expect(() => attachStore(shared, { ...text, value: Serdes.long }).get(keyAt(0))).toThrow(
    failure('DESERIALIZATION_FAILED', /8 bytes/),
  );

  const spare = await startApp({ cluster });
  expect(() => spare.app.shareStore('rows')).toThrow(failure('STORE_NOT_READY', /no partition/));
  await app.close();
  expect(() => app.shareStore('rows')).toThrow(failure('CLOSED', /closed/));
});
