// Runs before each test file under KAFKA_CLIENT=confluent. Tests still use node-rdkafka themselves.
'use strict';
const { useClientPackage } = require('../../dist/log/kafka/client-package');

useClientPackage(require('@confluentinc/kafka-javascript'));
