'use strict';
const { startBroker } = require('../support');
const { TARBALL, expectSuccess, newProject, readmeExample } = require('./project');

let broker;
afterAll(() => broker?.destroy());

test("with node-rdkafka installed, the README's example runs on a broker", async () => {
  broker = await startBroker();
  const project = newProject({ name: 'my äpp 語' });
  expectSuccess(await project.npm('install', '--ignore-scripts', TARBALL));
  project.borrow('node-rdkafka');
  expect(await project.node('app.mjs', readmeExample([broker.address]))).toMatchObject({
    status: 0,
    stdout: '2\n',
  });
});
