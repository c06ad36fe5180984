// Runs clang-tidy with the flags of the real build, and remembers which contents have passed.
'use strict';
const fs = require('node:fs');
const os = require('node:os');
const path = require('node:path');
const { addonSources, nodeGyp, nodeHeadersEnvironment, prepareToCompile } = require('./addon');
const { installedVersion } = require('./dependencies');
const { cached, capture, fingerprint, root, say, sha256, step } = require('./system');

/**
 * @param {string} file
 * @param {Set<string>} found
 * @returns {Set<string>} The file and every header of ours that it includes, however indirectly.
 */
function withHeaders(file, found = new Set()) {
  if (found.has(file) || !fs.existsSync(path.join(root, file))) return found;
  found.add(file);
  const text = fs.readFileSync(path.join(root, file), 'utf8');
  for (const [, header = ''] of text.matchAll(/^#include "(.+)"/gm)) {
    for (const base of ['native', path.posix.dirname(file)]) {
      withHeaders(path.posix.join(base, header), found);
    }
  }
  return found;
}

/** Writes build/Release/compile_commands.json. */
async function writeCompileCommands() {
  await prepareToCompile();
  const configure = nodeGyp('configure', '--', '-f', 'compile_commands_json');
  await step('listing compiler flags', process.execPath, configure, {
    env: nodeHeadersEnvironment(),
  });
}

/**
 * Checks the sources that are, or include, one of these files.
 * @param {string[]} files
 * @returns {Promise<boolean>} Whether all passed.
 */
async function clangTidy(files) {
  const setup = [
    capture('clang-tidy', ['--version'])?.match(/version .*/)?.[0],
    installedVersion('node_modules/node-addon-api'),
    fingerprint(['.clang-tidy', 'binding.gyp', 'native/vendor']),
  ].join();
  const queue = addonSources()
    .map((source) => ({ source, inputs: [...withHeaders(source)] }))
    .filter(({ inputs }) => inputs.some((input) => files.includes(input)));
  /** @type {Promise<void> | undefined} */
  let compileCommands;
  let passed = true;
  const work = async () => {
    for (let next; (next = queue.shift());) {
      const { source, inputs } = next;
      await cached(['clang-tidy', sha256(setup, fingerprint(inputs))], async () => {
        await (compileCommands ??= writeCompileCommands());
        await step(`clang-tidy ${source}`, 'clang-tidy', [
          '--quiet',
          '-p',
          'build/Release',
          source,
        ]);
      }).catch((/** @type {unknown} */ error) => {
        say(error instanceof Error ? error.message : String(error));
        passed = false;
      });
    }
  };
  await Promise.all(Array.from({ length: os.availableParallelism() }, work));
  return passed;
}

module.exports = { clangTidy };
