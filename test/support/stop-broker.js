'use strict';

module.exports = async () => {
  if (globalThis.sharedBroker === undefined) return;
  await globalThis.sharedBroker.destroy();
  delete globalThis.sharedBroker;
  delete process.env.KAFKA_BROKERS;
};
