'use strict';
const fs = require('node:fs');
const path = require('node:path');
const vendored = require('../../native/vendor/manifest.json');
const { packageFile } = require('../../scripts/lib/system');
const { run } = require('../support');
const { TARBALL, expectSuccess, newProject } = require('./project');

const NEEDED = [
  /^(package\.json|README\.md|CHANGELOG\.md|LICENSE)$/,
  /^dist\/.*\.(js|d\.ts)$/,
  /^(dashboards|docs)\//,
  /^prebuilds\/(licenses\/|[\w-]+\/streambed(\.glibc|\.musl)?\.node$)/,
  // To build from source.
  /^(binding\.gyp|CMakeLists\.txt|native\/.*\.(cc|h|cmake|json))$/,
  /^scripts\/(install|native-inputs|lib\/(addon|system|vendor))\.js$/,
];

test('the package holds only what users need, with the licence of all that is linked in', async () => {
  const { installed, npm } = newProject();
  expectSuccess(await npm('install', '--ignore-scripts', TARBALL));
  const files = fs
    .readdirSync(installed, { recursive: true })
    .filter((file) => fs.statSync(path.join(installed, file)).isFile())
    .map((file) => file.split(path.sep).join('/'));
  expect(files.filter((file) => !NEEDED.some((pattern) => pattern.test(file)))).toEqual([]);
  const licenses = Object.entries(vendored).flatMap(([name, { licenses }]) =>
    licenses.map((file) => `prebuilds/licenses/${name}/${path.basename(file)}`),
  );
  expect(files).toEqual(
    expect.arrayContaining([
      'LICENSE',
      'prebuilds/licenses/node-addon-api/LICENSE.md',
      ...licenses,
    ]),
  );
});

test.each([
  ['publint', 'publint/src/cli.js', ['run', '--strict']],
  ['Are the Types Wrong', '@arethetypeswrong/cli/dist/index.js', ['--no-definitely-typed']],
])('%s finds no fault', async (_name, script, args) => {
  expectSuccess(await run(process.execPath, [packageFile(script), ...args, TARBALL]));
});
