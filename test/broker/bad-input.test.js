const { once } = require('node:events');
const net = require('node:net');
const { Serdes } = require('streambed');
const bad = require('../unit/runtime/bad-records');
const { testOnKafka } = require('../support/rig');

async function expectFailedStart(rig, options, code, message) {
  const child = await rig.spawn({ topology: 'counting', options });
  expect(await child.exited).toBe(0);
  expect(child.told('rejected')).toMatchObject([
    { code, message: expect.stringContaining(message) },
  ]);
  expect(child.told('error')).toEqual([]);
}

testOnKafka('a missing source topic is named, and not created', async (rig) => {
  await rig.createTopics({ out: {} });
  await expectFailedStart(rig, {}, 'MISSING_TOPIC', `topics: { '${rig.topic('in')}'`);
  const log = await rig.log();
  expect((await log.describeTopics([rig.topic('in'), rig.changelog('counts')])).size).toBe(0);
});

testOnKafka('an internal topic with the wrong partition count is named', async (rig) => {
  await rig.createTopics({ in: { partitions: 2 }, out: {}, 'counts-changelog': {} });
  await expectFailedStart(rig, {}, 'PARTITION_MISMATCH', rig.changelog('counts'));
});

testOnKafka('brokers that hang up or never answer are named', async (rig) => {
  for (const onConnection of [(socket) => socket.destroy(), (socket) => socket.resume()]) {
    const server = net.createServer((socket) => onConnection(socket.on('error', () => undefined)));
    await once(server.listen(0, '127.0.0.1'), 'listening');
    rig.atEnd(() => server.close());
    const address = `127.0.0.1:${server.address().port}`;
    const options = { brokers: [address], connectTimeoutMs: 500 };
    await expectFailedStart(rig, options, 'BROKERS_UNREACHABLE', address);
  }
});

testOnKafka('a setting that librdkafka does not know is named', async (rig) => {
  await expectFailedStart(rig, { kafka: { 'lingering.ms': 1 } }, 'INVALID_OPTION', 'lingering.ms');
});

testOnKafka('a record that cannot be decoded stops the app', async (rig) => {
  await bad.feed(rig);
  const value = {
    serialize: (text) => Buffer.from(text),
    deserialize: (bytes) => JSON.parse(bad.isBad(`${bytes}`) ? '{' : `"${bytes}"`),
  };
  const topology = bad.build(rig, (stream) => stream.to(rig.topic('out')), { value });
  await bad.expectStop(rig, topology, 'DESERIALIZATION_FAILED', { commitIntervalMs: 0 });
});

testOnKafka('a callback that throws leaves no transaction open', async (rig) => {
  await bad.feed(rig);
  const parse = (value) => JSON.parse(bad.isBad(value) ? '{' : value);
  const topology = bad.build(rig, (stream) =>
    stream.mapValues(parse, { value: Serdes.int }).to(rig.topic('out')),
  );
  await bad.expectStop(rig, topology, 'PROCESSING_FAILED', { guarantee: 'exactly-once' });
  await rig.append('out', [{ key: 'last', value: '' }]);
  expect(await rig.read('out')).toHaveLength((await rig.committed('in', 1)) + 1);
});

testOnKafka('a null key that a compacted topic rejects stops the app', async (rig) => {
  await bad.feed(rig, { config: { 'cleanup.policy': 'compact' } });
  const topology = bad.build(rig, (stream) =>
    stream
      .selectKey((key) => (bad.isBad(key) ? null : key))
      .to(rig.topic('out'), { key: Serdes.string }),
  );
  await bad.expectStop(rig, topology, 'DELIVERY_FAILED');
});
