'use strict';
const { setTimeout: sleep } = require('node:timers/promises');
const { KafkaStreams, StreamsBuilder } = require('streambed');
const { collect, failure, rowOn, settled, someRows, text } = require('../unit/queries/support');
const { brokers, temporaryDirectory, uniqueName } = require('../support');

const apps = [];
afterEach(() => Promise.all(apps.splice(0).map((app) => app.close())));

async function start(applicationId, options) {
  const builder = new StreamsBuilder();
  builder.stream(applicationId, text).toTable({ store: 'rows' });
  const app = new KafkaStreams(builder.build(), {
    applicationId,
    brokers: brokers(),
    stateDir: temporaryDirectory(),
    topics: { [applicationId]: { partitions: 4 } },
    consumer: { 'heartbeat.interval.ms': 200 },
    queries: { port: 0 },
    logger: { info: () => undefined, warn: () => undefined },
    ...options,
  });
  apps.push(app);
  await app.start();
  return app;
}

async function send(app, topic, rows) {
  const input = app.input(topic, text);
  await Promise.all(rows.map(([key, value]) => input.send(key, value)));
  await app.drain();
}

test.each(['at-least-once', 'exactly-once'])(
  'under %s every answer is whole while an instance joins and another leaves',
  async (guarantee) => {
    const name = uniqueName('queries');
    const rows = someRows(1500);
    const first = await start(name, { guarantee });
    await send(first, name, rows);
    const patient = { timeoutMs: 60_000 };
    const askDuring = async (app, change) => {
      let changing = true;
      const changed = change.finally(() => (changing = false));
      for (; changing; await sleep(20))
        expect(await collect(app.query('rows', patient).all())).toEqual(rows);
      return changed;
    };

    const second = await askDuring(first, start(name, { guarantee }));
    await askDuring(first, settled([first, second]));
    for (const [asker, owner] of [
      [first, second],
      [second, first],
    ]) {
      const [key, value] = rowOn(owner, rows);
      expect(await asker.query('rows', patient).get(key)).toBe(value);
      expect(asker.metadataForKey('rows', key).active).toEqual({
        address: owner.metadataForKey('rows', key).active.address,
        isLocal: false,
      });
    }

    await askDuring(second, first.close());
    await askDuring(second, settled([second]));
  },
);

test('a standby answers a stale read when the owner cannot be asked', async () => {
  const name = uniqueName('queries');
  const rows = someRows(200);
  const options = { guarantee: 'exactly-once', standbyReplicas: 1 };
  const asker = await start(name, options);
  await send(asker, name, rows);
  const owner = await start(name, { ...options, queries: undefined });
  await settled([asker, owner]);
  const stale = asker.query('rows', { stale: true, timeoutMs: 60_000 });
  expect(await collect(stale.all())).toEqual(rows);
  await expect(asker.query('rows', { timeoutMs: 200 }).get(rowOn(owner, rows)[0])).rejects.toEqual(
    failure('STORE_NOT_READY'),
  );
});
