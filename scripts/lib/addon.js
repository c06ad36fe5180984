// Compiles the addon for this host into build/Release, where node-gyp-build looks first.
'use strict';
const fs = require('node:fs');
const path = require('node:path');
const {
  filesUnder,
  fingerprint,
  hasTool,
  packageFile,
  requireTools,
  root,
  step,
} = require('./system');
const { buildVendored, vendorPrefix } = require('./vendor');

/** @returns {string[]} */
function addonSources() {
  return filesUnder('native').filter(
    (file) => file.endsWith('.cc') && !file.startsWith('native/vendor/'),
  );
}

/**
 * Keeps node-gyp from downloading headers that lie beside the running node.
 * @returns {NodeJS.ProcessEnv}
 */
function nodeHeadersEnvironment() {
  const prefix = path.resolve(process.execPath, '..', '..');
  const hasHeaders = fs.existsSync(path.join(prefix, 'include', 'node', 'node_api.h'));
  return hasHeaders ? { npm_config_nodedir: prefix } : {};
}

/**
 * The environment in which our own C++ is compiled, with ccache if present.
 * @returns {NodeJS.ProcessEnv}
 */
function compilerEnvironment() {
  return {
    ...nodeHeadersEnvironment(),
    ...(hasTool('ccache') && { CXX: `ccache ${process.env.CXX ?? 'c++'}` }),
  };
}

/**
 * @param {...string} commands
 * @returns {string[]} Arguments for node.
 */
function nodeGyp(...commands) {
  return [packageFile('node-gyp/bin/node-gyp.js'), '--jobs=max', '--loglevel=error', ...commands];
}

/** Gets ready all that binding.gyp needs, after naming every missing tool at once. */
async function prepareToCompile() {
  requireTools('Compiling the addon', {
    make: 'make',
    'c++': 'g++',
    python3: 'python3',
    ...(!fs.existsSync(vendorPrefix()) && { cmake: 'cmake' }),
  });
  await buildVendored();
}

async function buildAddon() {
  const stampFile = path.join(root, 'build', 'sources.stamp');
  const stamp = fingerprint(['binding.gyp', 'native']);
  if (fs.existsSync(stampFile) && fs.readFileSync(stampFile, 'utf8') === stamp) return;
  await prepareToCompile();
  await step('compiling the addon', process.execPath, nodeGyp('configure', 'build'), {
    env: compilerEnvironment(),
  });
  fs.writeFileSync(stampFile, stamp);
}

module.exports = {
  addonSources,
  buildAddon,
  compilerEnvironment,
  nodeGyp,
  nodeHeadersEnvironment,
  prepareToCompile,
};
