// Compiles the addon for this host into build/Release, where node-gyp-build looks first.
'use strict';
const fs = require('node:fs');
const path = require('node:path');
const { fingerprint, hasTool, requireTools, root, step } = require('./system');
const { buildVendored } = require('./vendor');

/**
 * Keeps node-gyp from downloading headers that lie beside the running node, and uses ccache if present.
 * @returns {NodeJS.ProcessEnv}
 */
function compilerEnvironment() {
  const prefix = path.resolve(process.execPath, '..', '..');
  const hasHeaders = fs.existsSync(path.join(prefix, 'include', 'node', 'node_api.h'));
  return {
    ...(hasHeaders && { npm_config_nodedir: prefix }),
    ...(hasTool('ccache') && { CXX: `ccache ${process.env.CXX ?? 'c++'}` }),
  };
}

async function buildAddon() {
  const stampFile = path.join(root, 'build', 'sources.stamp');
  const stamp = fingerprint(['binding.gyp', 'native']);
  if (fs.existsSync(stampFile) && fs.readFileSync(stampFile, 'utf8') === stamp) return;
  requireTools('Compiling the addon', { make: 'make', 'c++': 'g++', python3: 'python3' });
  await buildVendored();
  const gyp = [
    require.resolve('node-gyp/bin/node-gyp.js'),
    'configure',
    'build',
    '--jobs=max',
    '--loglevel=error',
  ];
  await step('compiling the addon', process.execPath, gyp, { env: compilerEnvironment() });
  fs.writeFileSync(stampFile, stamp);
}

module.exports = { buildAddon, compilerEnvironment };
