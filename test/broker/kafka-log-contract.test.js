const { groupContract, logContract } = require('../unit/log/contract');
const { brokers } = require('../support');
const { logOpener } = require('./kafka-log');

const open = logOpener(brokers);

logContract((applicationId) => open({ applicationId }));

describe('a group', () => groupContract((applicationId) => open({ applicationId })));
