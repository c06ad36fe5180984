// `npm run kafka`: prints the address of a throwaway broker, which runs until this process ends.
'use strict';
const { startBroker } = require('./lib/broker');
const { main, say } = require('./lib/system');

main(async () => {
  say('starting Apache Kafka');
  const broker = await startBroker();
  console.log(broker.address);
  say('press Ctrl-C to stop it and delete its data');
});
