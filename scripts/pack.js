// Runs before `npm pack`: a clean dist/, this host's stripped addon, and the licences linked into it.
'use strict';
const fs = require('node:fs');
const path = require('node:path');
const { compilerEnvironment, prepareToCompile } = require('./lib/addon');
const { compileTypeScript } = require('./lib/build');
const { installPackages } = require('./lib/dependencies');
const { main, packageFile, requireTools, root, step } = require('./lib/system');
const { vendorPrefix } = require('./lib/vendor');

main(async () => {
  requireTools('Packing', { strip: 'binutils' });
  await installPackages();
  await prepareToCompile();
  await step(
    'compiling the prebuilt addon',
    process.execPath,
    [packageFile('prebuildify/bin.js'), '--napi', '--strip', `--target=${process.versions.node}`],
    { env: { ...compilerEnvironment(), JOBS: 'max' } },
  );
  const licenses = path.join(root, 'prebuilds', 'licenses');
  for (const stale of [licenses, path.join(root, 'dist')]) {
    fs.rmSync(stale, { recursive: true, force: true });
  }
  fs.cpSync(path.join(vendorPrefix(), 'licenses'), licenses, { recursive: true });
  fs.cpSync(
    packageFile('node-addon-api/LICENSE.md'),
    path.join(licenses, 'node-addon-api', 'LICENSE.md'),
  );
  await compileTypeScript();
});
