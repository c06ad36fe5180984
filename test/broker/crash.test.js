const { testCrashes } = require('../unit/runtime/crashes');
const { GUARANTEES, testOnKafka } = require('../support/rig');

testCrashes(testOnKafka, GUARANTEES);
