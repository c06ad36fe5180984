const { eventually } = require('../support');
const { testOnKafka } = require('../support/rig');
const {
  elsewhere,
  sharing,
  someRecords,
  sum,
  tasksOf,
  testDeploys,
  totalOf,
} = require('../unit/runtime/deploys');
const { counting } = require('../unit/runtime/topologies');

testDeploys(testOnKafka);
