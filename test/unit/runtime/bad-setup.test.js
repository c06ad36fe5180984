const fs = require('node:fs');
const path = require('node:path');
const { KafkaStreams, StreamsBuilder } = require('streambed');
const { testOnEmbeddedLog, testInMemory } = require('../../support/rig');
const { counting, text } = require('./topologies');

const refusal = (code, message) =>
  expect.objectContaining({ code, message: expect.stringContaining(message) });

describe('options', () => {
  test.each([
    [{ applicationID: 'app' }, 'applicationId'],
    [{ comitIntervalMs: 5 }, 'commitIntervalMs'],
    [{ 'application.id': 'app' }, 'Use applicationId'],
    [{ 'bootstrap.servers': 'localhost:1' }, 'Use brokers'],
    [{ 'processing.guarantee': 'exactly_once_v2' }, 'Use guarantee'],
    [{ 'security.protocol': 'ssl' }, "kafka: { 'security.protocol'"],
    [{ 'producer.linger.ms': 5 }, "producer: { 'linger.ms'"],
    [{ applicationId: undefined }, 'options.applicationId'],
    [{ applicationId: '../app' }, 'options.applicationId'],
    [{ applicationId: '..' }, 'options.applicationId'],
    [{ brokers: undefined }, 'embedded log'],
    [{ brokers: [] }, 'options.brokers'],
    [{ brokers: [''] }, 'options.brokers'],
    [{ brokers: 'localhost:1' }, 'options.brokers'],
    [{ stateDir: '' }, 'options.stateDir'],
    [{ guarantee: 'exactly_once_v2' }, 'exactly-once'],
    [{ commitIntervalMs: '100' }, 'options.commitIntervalMs'],
    [{ commitIntervalMs: -1 }, 'options.commitIntervalMs'],
    [{ memoryBudgetBytes: 1024 }, 'options.memoryBudgetBytes'],
    [{ topics: { in: { partitions: 0 } } }, 'partitions'],
    [{ topics: { in: 4 } }, 'options.topics'],
    [{ logger: {} }, 'options.logger'],
    [{ producer: { acks: 1 } }, 'acks'],
    [{ consumer: { 'auto.offset.reset': 'soon' } }, 'auto.offset.reset'],
  ])('%j is refused, naming %s', (options, named) => {
    expect(() => new KafkaStreams(counting('app'), { applicationId: 'app', ...options })).toThrow(
      refusal('INVALID_OPTION', named),
    );
  });

  test.each([[undefined], [null], ['app']])('%j in place of options is refused', (options) => {
    expect(() => new KafkaStreams(counting('app'), options)).toThrow(
      refusal('INVALID_OPTION', 'options'),
    );
  });

  test('a builder in place of a topology is refused', () => {
    expect(() => new KafkaStreams(new StreamsBuilder(), { applicationId: 'app' })).toThrow(
      refusal('INVALID_ARGUMENT', 'builder.build()'),
    );
  });
});

describe('topics', () => {
  testOnEmbeddedLog('a changelog with the wrong partition count', async (rig) => {
    await rig.createTopics({ in: { partitions: 2 }, 'counts-changelog': { partitions: 3 } });
    await expect(rig.start(counting(rig.id))).rejects.toEqual(
      refusal('PARTITION_MISMATCH', `"${rig.changelog('counts')}" has 3 partitions`),
    );
  });

  testOnEmbeddedLog('a repartition topic with the wrong partition count', async (rig) => {
    await rig.createTopics({ 'moved-repartition': { partitions: 3 } });
    const builder = new StreamsBuilder();
    builder.stream('in', text).repartition({ name: 'moved', partitions: 2 });
    await expect(rig.start(builder.build())).rejects.toEqual(
      refusal('PARTITION_MISMATCH', rig.topic('moved-repartition')),
    );
  });

  testInMemory('a source topic that is deleted while the app runs', async (rig) => {
    const app = await rig.start(counting(rig.id));
    const failed = new Promise((resolve) => app.once('error', resolve));
    rig.cluster.deleteTopic(rig.topic('in'));
    expect(await failed).toEqual(refusal('MISSING_TOPIC', rig.topic('in')));
  });
});

describe('the state directory', () => {
  testOnEmbeddedLog('is refused to a second app, and free once the first closes', async (rig) => {
    const first = await rig.start(counting(rig.id));
    await expect(rig.start(counting(rig.id))).rejects.toEqual(refusal('STATE_LOCKED', rig.path()));
    await first.input(rig.topic('in'), text).send('a', '');
    await first.close();
    const { rows } = await rig.run(counting(rig.id), { stores: ['counts'] });
    expect(rows.counts).toEqual({ a: 1 });
  });

  testOnEmbeddedLog('is refused while another process has it', async (rig) => {
    const child = await rig.spawn({ topology: 'counting' });
    await child.until('running');
    await expect(rig.start(counting(rig.id))).rejects.toEqual(refusal('STATE_LOCKED', rig.path()));
    await expect(rig.start(counting(rig.id), { applicationId: 'other' })).rejects.toEqual(
      refusal('STATE_LOCKED', rig.stateDir),
    );
    await child.kill();
    expect((await rig.start(counting(rig.id))).state).toBe('running');
  });

  testOnEmbeddedLog('cannot be a file', async (rig) => {
    const stateDir = path.join(rig.stateDir, 'file');
    fs.writeFileSync(stateDir, 'kept');
    await expect(rig.start(counting(rig.id), { stateDir })).rejects.toEqual(
      refusal('IO_ERROR', 'Set stateDir'),
    );
    expect(fs.readFileSync(stateDir, 'utf8')).toBe('kept');
  });
});

testOnEmbeddedLog('without a Kafka client, only the brokers option fails', async (rig) => {
  const without = ['node-rdkafka', '@confluentinc/kafka-javascript'];
  const script = { topology: 'counting', without, closeWhenDrained: true };
  const embedded = await rig.spawn(script);
  expect(await embedded.exited).toBe(0);
  expect(embedded.told('closed')).toHaveLength(1);

  const kafka = await rig.spawn({ ...script, options: { brokers: ['127.0.0.1:1'] } });
  expect(await kafka.exited).toBe(0);
  expect(kafka.told('rejected')).toEqual([
    refusal('KAFKA_CLIENT_MISSING', 'npm install node-rdkafka'),
  ]);
});
