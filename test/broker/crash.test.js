const { testCrashes } = require('../runtime/crashes');
const { GUARANTEES, testOnKafka } = require('../runtime/rig');

testCrashes(testOnKafka, GUARANTEES);
