// `npm run prebuild -- (--target T... | --all) [--check]`: builds binaries into prebuilds/, and
// prints what each needs and exports. `--check` builds nothing, and fails unless they are current.
'use strict';
const path = require('node:path');
const { checkBinary } = require('./lib/binary-rules');
const { installPackages } = require('./lib/dependencies');
const { LLVM_TOOLS } = require('./lib/inspect-binary');
const { isCurrent, prebuild } = require('./lib/prebuild');
const { ScriptError, main, parseArguments, requireTools, root, say } = require('./lib/system');
const { TARGETS, prebuildFile, targetNamed } = require('./lib/targets');

main(async () => {
  // npm runs a script of this name before `build`, with no arguments, and stops if it fails.
  if (process.argv.length === 2) {
    say('making no prebuild, since neither "-- --target T" nor "-- --all" was given');
    return;
  }
  const { values } = parseArguments({
    options: {
      target: { type: 'string', multiple: true },
      all: { type: 'boolean' },
      check: { type: 'boolean' },
    },
  });
  const targets = values.all ? TARGETS : values.target?.map(targetNamed);
  if (!targets) throw new ScriptError('give --target T or --all');
  requireTools('Checking a prebuild', LLVM_TOOLS);
  await installPackages();
  for (const target of targets) {
    if (!values.check) await prebuild(target);
    if (!isCurrent(target)) {
      throw new ScriptError(
        `the prebuild for ${target.name} is missing, or older than its sources`,
      );
    }
    const file = prebuildFile(target);
    console.log(`${path.relative(root, file)}\n${checkBinary(file, target)}`);
  }
});
