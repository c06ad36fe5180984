// Runs when the package is installed, and compiles the addon unless a prebuild loads.
'use strict';
const fs = require('node:fs');
const path = require('node:path');
const { compilerEnvironment, prepareToCompile } = require('./lib/addon');
const { ScriptError, capture, main, root, say, step } = require('./lib/system');

/**
 * Runs the code in a child process, since loading a binary for another C library can crash.
 * @param {string} code
 */
function succeeds(code) {
  return capture(process.execPath, ['-e', code], { cwd: root }) !== undefined;
}

main(async () => {
  // A checkout's commands build what they need.
  if (fs.existsSync(path.join(root, 'lib'))) return;
  const { env } = process;
  const platform = `${process.platform}-${process.arch}`;
  const wanted = `${env.npm_config_platform || process.platform}-${env.npm_config_arch || process.arch}`;
  // The install is for another platform. An addon built here would hide that platform's prebuild.
  if (wanted !== platform) {
    if (succeeds("require('node-gyp-build').path('.')")) return;
    throw new ScriptError(
      `this package has no prebuild for ${wanted}, and ${platform} cannot build one on install`,
    );
  }
  if (env.npm_config_build_from_source !== 'true' && succeeds("require('node-gyp-build')('.')"))
    return;
  if (process.platform === 'win32') {
    throw new ScriptError(
      `no prebuild of this package loads on ${platform}, and Windows cannot build it on install. ` +
        'Use the x64 build of Node.js, and a package that has the prebuild for win32-x64',
    );
  }
  say(`using no prebuild on ${platform}, so the addon is built from source`);
  await prepareToCompile();
  // Package managers put their node-gyp on an install script's PATH.
  await step('compiling the addon', 'node-gyp', ['--jobs=max', '--loglevel=error', 'rebuild'], {
    env: compilerEnvironment(),
  });
});
