// Opens Kafka logs for a test, with quiet defaults.
const { setTimeout: sleep } = require('node:timers/promises');
const { openKafkaLog } = require('../../dist/log/kafka');
const { uniqueName } = require('../support');

function logOptions(brokers, options) {
  return {
    applicationId: uniqueName('app'),
    brokers,
    connectTimeoutMs: 30_000,
    requestTimeoutMs: 60_000,
    logger: { info: () => undefined, warn: () => undefined },
    ...options,
  };
}

/** Gives a function that opens a log. Every log that it opened is closed after each test. */
function logOpener(brokersOf) {
  const opened = [];
  afterEach(() => Promise.all(opened.splice(0).map((log) => log.close())));
  return async (options) => {
    const log = await openKafkaLog(logOptions(brokersOf(), options));
    opened.push(log);
    return log;
  };
}

async function newTopic(log, partitions = 1, config = {}) {
  const name = uniqueName('topic');
  await log.createTopics([{ name, partitions, config }]);
  return name;
}

/** The next thing that a partition has, or its error. */
async function nextOf(partition) {
  for (;;) {
    const fetched = partition.read();
    if (fetched) return fetched;
    await sleep(2);
  }
}

module.exports = { logOpener, logOptions, newTopic, nextOf };
