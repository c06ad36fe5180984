// A reader whose client stops fetching a partition.
const { setTimeout: sleep } = require('node:timers/promises');
const { Admin } = require('../../dist/log/kafka/admin');
const { ClientContext } = require('../../dist/log/kafka/client-context');
const { native } = require('../../dist/log/kafka/native');
const { KafkaReader } = require('../../dist/log/kafka/reader');
const { batchOf, joined, until } = require('../unit/log/helpers');
const { brokers } = require('../support');
const { unpack } = require('../support/records');
const { logOpener, logOptions, newTopic, nextOf } = require('./kafka-log');

const open = logOpener(brokers);
const CHECK_INTERVAL_MS = 100;
let context, log, reader, warnings;

beforeEach(async () => {
  log = await open();
  warnings = [];
  const logger = { info: () => undefined, warn: (text) => warnings.push(text) };
  context = new ClientContext(logOptions(brokers(), { logger }));
  reader = await KafkaReader.open(await Admin.connect(context), CHECK_INTERVAL_MS);
});

afterEach(async () => {
  jest.restoreAllMocks();
  await context.close();
});

/** Reads only when woken, as the runtime does. */
function follow(topic) {
  const values = [];
  const partition = reader.open({ topic, partition: 0, offset: 0 }, () => {
    for (let fetched; (fetched = partition.read());)
      values.push(...unpack(fetched.batch).map(({ value }) => String(value)));
  });
  return { values, partition };
}

test('a new client takes over, and no partition skips or repeats a record', async () => {
  const [stuckTopic, soundTopic, emptyTopic] = await Promise.all(
    [1, 1, 1].map(() => newTopic(log)),
  );
  await log.append(soundTopic, batchOf(['a']));
  const sound = follow(soundTopic);
  await until(() => sound.values.length === 1);
  const closed = follow(emptyTopic).partition;
  closed.close();

  // The first client is really set to a topic that never has anything.
  const { openPartition } = native();
  jest
    .spyOn(native(), 'openPartition')
    .mockImplementationOnce((fetcher) => openPartition(fetcher, emptyTopic, 0, 0));
  const stuck = follow(stuckTopic);
  await log.append(stuckTopic, batchOf(['x', 'y']));
  await until(() => stuck.values.length >= 2);
  await log.append(soundTopic, batchOf(['b']));
  await until(() => sound.values.length >= 2);

  expect([stuck.values, sound.values]).toEqual([
    ['x', 'y'],
    ['a', 'b'],
  ]);
  expect(warnings).toContainEqual(expect.stringContaining(`"${stuckTopic}" is silent`));
  expect(() => closed.read()).toThrow(expect.objectContaining({ code: 'CLOSED' }));
  await until(() => context.clients.size === 2);
});

test('an empty partition reaches its end, though another cannot be asked about', async () => {
  const topic = await newTopic(log);
  reader.open({ topic, partition: 7, offset: 0 }, () => undefined);
  const { openPartition } = native();
  jest
    .spyOn(native(), 'openPartition')
    .mockImplementationOnce((fetcher) => openPartition(fetcher, topic, 8, 0));
  const partition = reader.open({ topic, partition: 0, offset: 0 }, () => undefined);
  expect(await nextOf(partition)).toMatchObject({ nextOffset: 0, atEnd: true });
});

test('partitions that end in a marker, or that nobody reads, are not stuck', async () => {
  const [topic, unread] = [await newTopic(log), await newTopic(log)];
  const member = await joined(log, { electionTopic: topic, transactionalId: topic });
  member.send(topic, batchOf(['a']));
  member.send(unread, batchOf(['b']));
  await member.commit([]);
  const { values } = follow(topic);
  let isWoken = false;
  reader.open({ topic: unread, partition: 0, offset: 0 }, () => (isWoken = true));
  await until(() => values.length === 1 && isWoken);
  // A slow machine may have been taken for a stuck one until here, and the marker comes later.
  await sleep(10 * CHECK_INTERVAL_MS);
  warnings.length = 0;
  await sleep(30 * CHECK_INTERVAL_MS);
  expect(warnings).toEqual([]);
});
