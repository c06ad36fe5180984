// What other programs do to a test's topics, through node-rdkafka's own API.
const { promisify } = require('node:util');
const { AdminClient, KafkaConsumer, Producer } = require('node-rdkafka');
const { brokers, eventually, uniqueName } = require('../../support');

const TIMEOUT_MS = 60_000;
const call = (client, method, ...args) => promisify(client[method]).call(client, ...args);

/** Delivers a record to partition 0 in a transaction, which stays open until `commit` or `abort`. */
async function writeInTransaction(rig, topic, key, value) {
  const producer = new Producer({
    'bootstrap.servers': brokers().join(),
    'transactional.id': uniqueName('writer'),
    'transaction.timeout.ms': 2 * TIMEOUT_MS,
  });
  await call(producer, 'connect', { topic, timeout: TIMEOUT_MS });
  rig.atEnd(() => call(producer, 'disconnect'));
  await call(producer, 'initTransactions', TIMEOUT_MS);
  await call(producer, 'beginTransaction');
  producer.produce(topic, 0, value, key);
  await call(producer, 'flush', TIMEOUT_MS);
  return {
    commit: () => call(producer, 'commitTransaction', TIMEOUT_MS),
    abort: () => call(producer, 'abortTransaction', TIMEOUT_MS),
  };
}

async function deleteTopic(rig, topic) {
  const admin = AdminClient.create({ 'bootstrap.servers': brokers().join() });
  await call(admin, 'deleteTopic', topic, TIMEOUT_MS).finally(() => admin.disconnect());
  const log = await rig.log();
  await eventually(async () => (await log.describeTopics([topic])).size === 0);
}

async function growTopic(rig, topic, partitions) {
  const admin = AdminClient.create({ 'bootstrap.servers': brokers().join() });
  await call(admin, 'createPartitions', topic, partitions, TIMEOUT_MS).finally(() =>
    admin.disconnect(),
  );
  const log = await rig.log();
  await eventually(
    async () => (await log.describeTopics([topic])).get(topic).partitions === partitions,
  );
}

/** Commits for an empty group without joining it, as kafka-consumer-groups does. */
async function commitAsOutsider(group, offset) {
  const consumer = new KafkaConsumer({
    'bootstrap.servers': brokers().join(),
    'group.id': group,
    'enable.auto.commit': false,
  });
  await call(consumer, 'connect', { topic: offset.topic, timeout: TIMEOUT_MS });
  try {
    consumer.commitSync(offset);
  } finally {
    await call(consumer, 'disconnect');
  }
}

module.exports = { commitAsOutsider, deleteTopic, growTopic, writeInTransaction };
