'use strict';
const { startBroker } = require('../../scripts/lib/broker');
const { say } = require('../../scripts/lib/system');

module.exports = async () => {
  if (process.env.KAFKA_BROKERS) return;
  say('starting Apache Kafka');
  globalThis.sharedBroker = await startBroker();
  process.env.KAFKA_BROKERS = globalThis.sharedBroker.address;
};
