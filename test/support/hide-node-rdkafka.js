// Preloaded in the tests' child processes under KAFKA_CLIENT=confluent. To Streambed alone,
// node-rdkafka is then not installed, so that it has to find the other client as it would for users.
'use strict';
const Module = require('node:module');

const load = Module._load;
Module._load = (request, parent, ...rest) => {
  const hidden = request === 'node-rdkafka' && /[\\/]dist[\\/]log[\\/]/.test(parent?.filename);
  return load(hidden ? './absent' : request, parent, ...rest);
};
