const { testInMemory } = require('../../support/rig');
const { testDeploys } = require('./deploys');

testDeploys(testInMemory);
