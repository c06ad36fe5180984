const { testCrashes } = require('./crashes');
const { testOnEmbeddedLog } = require('../../support/rig');

// The embedded log commits in the same way under both guarantees.
testCrashes(testOnEmbeddedLog, ['at-least-once']);
