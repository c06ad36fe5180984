'use strict';
const { KafkaStreams, Serdes, StreamsBuilder } = require('streambed');
const { brokers, runJava, seededRandom, temporaryDirectory, uniqueName } = require('../support');

async function askJava(mainClass, args, input) {
  const sources = 'test/broker/java-interop';
  return JSON.parse(await runJava(sources, mainClass, [brokers().join(), ...args], { input }));
}

async function runToEnd(builder, options, feed) {
  const app = new KafkaStreams(builder.build(), {
    brokers: brokers(),
    stateDir: temporaryDirectory(),
    ...options,
  });
  try {
    await app.start();
    await Promise.all(feed(app));
    await app.drain();
  } finally {
    await app.close();
  }
}

describe('beside Java Kafka Streams, with the same topology and input', () => {
  const COUNT_STORE = 'KSTREAM-AGGREGATE-STATE-STORE-0000000002';
  const SHOPS = ['north', 'süd', '東'];
  const random = seededRandom(1);
  const sales = Array.from({ length: 600 }, () => ({
    item: `${random.pick(SHOPS)}/${random.int(20)}`,
    price: random() < 0.1 ? null : random() * 100,
    timestamp: Date.now() - random.int(60_000),
  }));
  let topics;
  const eachTopic = (side, pick) =>
    Object.fromEntries(Object.entries(topics[side]).map(([name, topic]) => [name, pick(topic)]));

  beforeAll(async () => {
    const [id, input] = [uniqueName('ours'), uniqueName('sales')];
    const serdes = { key: Serdes.string, value: Serdes.double };
    const builder = new StreamsBuilder();
    const stream = builder.stream(input, serdes);
    stream
      .groupBy((item) => item.split('/')[0], { key: Serdes.string })
      .count()
      .toStream()
      .to(`${id}-counts`);
    stream
      .groupByKey()
      .reduce((total, price) => total + price, { store: 'totals' })
      .toStream()
      .to(`${id}-totals`);
    stream
      .selectKey((item) => `${item}!`, { key: Serdes.string })
      .repartition({ name: 'wide', partitions: 5 })
      .toTable({ store: 'prices' });
    const created = {
      [input]: { partitions: 3 },
      [`${id}-counts`]: { partitions: 2 },
      [`${id}-totals`]: { partitions: 2 },
    };
    await runToEnd(builder, { applicationId: id, topics: created }, (app) => {
      const topic = app.input(input, serdes);
      return sales.map(({ item, price, timestamp }) => topic.send(item, price, { timestamp }));
    });
    topics = await askJava('Sales', [input, id, uniqueName('java'), temporaryDirectory()]);
  });

  test('we create the same internal topics, with the same partitions and settings', () => {
    const shape = ({ partitions, settings }) => ({ partitions, settings });
    const expected = eachTopic('java', shape);
    // Java leaves this one to the broker, whose default could delete records before they are read.
    for (const name of [`${COUNT_STORE}-repartition`, 'wide-repartition'])
      expected[name].settings = { ...expected[name].settings, 'retention.bytes': '-1' };
    expect(eachTopic('streambed', shape)).toEqual(expected);
    expect(Object.keys(topics.streambed)).toEqual([
      `${COUNT_STORE}-changelog`,
      `${COUNT_STORE}-repartition`,
      'counts',
      'prices-changelog',
      'totals',
      'totals-changelog',
      'wide-repartition',
    ]);
  });

  test("Java's serdes read the right values from our changelog and output", () => {
    for (const shop of SHOPS) {
      const sold = sales.filter(({ item, price }) => item.startsWith(shop) && price !== null);
      for (const topic of ['counts', `${COUNT_STORE}-changelog`]) {
        expect(topics.streambed[topic].records[shop].value).toBe(sold.length);
      }
    }
  });

  test("each key ends with Java's value, timestamp and partition in every changelog and output", () => {
    // A row that is put and deleted between two commits leaves no tombstone, on either side.
    const records = (topic) =>
      Object.fromEntries(
        Object.entries(topic.records ?? {}).filter(([, { value }]) => value !== 'tombstone'),
      );
    expect(eachTopic('streambed', records)).toEqual(eachTopic('java', records));
  });
});

test("keys land on the same partitions as a Java producer's, so a join finds them all", async () => {
  const random = seededRandom(2);
  const keys = new Set(['', '00', 'ff', '0000', '80808080', Buffer.from('naïve').toString('hex')]);
  while (keys.size < 1000) keys.add(random.bytes(1 + random.int(40)).toString('hex'));

  const id = uniqueName('partitions');
  const [source, java, sent, rekeyed, unkeyed] = [
    'source',
    'java',
    'sent',
    'rekeyed',
    'unkeyed',
  ].map((name) => `${id}-${name}`);
  const bytes = { key: Serdes.bytes, value: Serdes.bytes };
  const repartitioned = {};
  const builder = new StreamsBuilder();
  builder
    .stream(source, bytes)
    .selectKey((_key, value) => value, { key: Serdes.bytes })
    .repartition()
    .peek((key, _value, { partition }) => {
      repartitioned[key.toString('hex')] = partition;
    })
    .to(rekeyed);
  const topics = Object.fromEntries(
    [source, java, sent, rekeyed].map((name) => [name, { partitions: 12 }]),
  );
  await runToEnd(builder, { applicationId: id, topics }, (app) =>
    [...keys]
      .map((hex) => Buffer.from(hex, 'hex'))
      .flatMap((key) => [
        app.input(source, bytes).send(null, key),
        app.input(sent, bytes).send(key, key),
      ]),
  );

  const partitions = await askJava('Partitions', [java, sent, rekeyed], [...keys].join());
  expect(new Set(Object.keys(partitions[java]))).toEqual(keys);
  expect(new Set(Object.values(partitions[java])).size).toBe(12);
  expect(repartitioned).toEqual(partitions[java]);
  expect(partitions[rekeyed]).toEqual(partitions[java]);
  expect(partitions[sent]).toEqual(partitions[java]);

  const matches = new Set();
  const joining = new StreamsBuilder();
  joining
    .stream(unkeyed, bytes)
    .selectKey((_key, value) => value, { key: Serdes.bytes })
    .join(joining.table(java, bytes), (_value, _row, key) => matches.add(key.toString('hex')));
  const options = { applicationId: `${id}-join`, topics: { [unkeyed]: { partitions: 1 } } };
  await runToEnd(joining, options, (app) =>
    [...keys].map((hex) => app.input(unkeyed, bytes).send(null, Buffer.from(hex, 'hex'))),
  );
  expect(matches).toEqual(keys);
});
