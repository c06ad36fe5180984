// A package from git has no prebuild, so this also proves that the packed sources build.
'use strict';
const { pathToFileURL } = require('node:url');
const { root } = require('../../scripts/lib/system');
const { expectSuccess, newProject, readmeExample } = require('./project');

test("the checkout's last commit installs from a git URL, and runs the README's example", async () => {
  const project = newProject();
  expectSuccess(await project.npm('install', `git+${pathToFileURL(root)}`));
  expect(await project.node('app.mjs', readmeExample())).toMatchObject({
    status: 0,
    stdout: '2\n',
  });
});
