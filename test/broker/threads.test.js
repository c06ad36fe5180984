const { testOnKafka } = require('../support/rig');
const { backlog, deadWorker, secondInstance } = require('../unit/threads/cases');

testOnKafka('workers share a backlog, a global table and their watermarks', backlog);
testOnKafka('each instance spreads its tasks evenly as another comes and goes', secondInstance);

testOnKafka('a worker that exits fails the app, and loses nothing', async (rig) => {
  expect(await deadWorker(rig, 'exit')).toMatchObject([{ code: 'WORKER_DIED' }]);
});
