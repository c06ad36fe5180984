const { testCrashes } = require('./crashes');
const { testOnEmbeddedLog } = require('./rig');

// The embedded log commits in the same way under both guarantees.
testCrashes(testOnEmbeddedLog, ['at-least-once']);
