const { testInMemory, testOnEmbeddedLog } = require('../../support/rig');
const { backlog, deadWorker, secondInstance } = require('./cases');

testInMemory('workers share a backlog, a global table and their watermarks', backlog);
testOnEmbeddedLog('workers run on the embedded log', backlog);
testInMemory('each instance spreads its tasks evenly as another comes and goes', secondInstance);

testInMemory('a worker that exits fails the app, and loses nothing', async (rig) => {
  expect(await deadWorker(rig, 'exit')).toMatchObject([
    { code: 'WORKER_DIED', message: expect.stringContaining('exited with code 7') },
  ]);
});

testOnEmbeddedLog('so does one with an uncaught exception', async (rig) => {
  expect(await deadWorker(rig, 'uncaught')).toMatchObject([
    { code: 'WORKER_DIED', cause: { name: 'RangeError', message: 'Out of the blue' } },
  ]);
});
