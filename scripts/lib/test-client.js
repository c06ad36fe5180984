// The switch that picks the Kafka client of the tests.
'use strict';
const { ScriptError } = require('./system');

/** With `KAFKA_CLIENT=confluent`, Streambed runs on @confluentinc/kafka-javascript in every test. */
function testsUseConfluent() {
  const choice = process.env.KAFKA_CLIENT || 'node-rdkafka';
  if (choice === 'confluent' || choice === 'node-rdkafka') return choice === 'confluent';
  throw new ScriptError(
    `KAFKA_CLIENT must be node-rdkafka or confluent, but is ${JSON.stringify(choice)}.`,
  );
}

module.exports = { testsUseConfluent };
