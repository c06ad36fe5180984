// Runs before `npm pack`: a clean dist/, this host's prebuild, and no prebuild that is out of date.
'use strict';
const fs = require('node:fs');
const path = require('node:path');
const { compileTypeScript } = require('./lib/build');
const { installPackages } = require('./lib/dependencies');
const {
  findMacLinker,
  isCurrent,
  prebuild,
  prebuildLocally,
  removePrebuild,
} = require('./lib/prebuild');
const { ScriptError, main, root, say } = require('./lib/system');
const { TARGETS, hostTarget, prebuildFile } = require('./lib/targets');

main(async () => {
  if (process.env.STREAMBED_PACK_LOCAL && process.env.npm_command === 'publish') {
    throw new ScriptError("STREAMBED_PACK_LOCAL would publish this host's own build. Unset it");
  }
  await installPackages();
  const own = hostTarget();
  for (const target of TARGETS) {
    if (target === own || isCurrent(target) || !fs.existsSync(prebuildFile(target))) continue;
    say(`removing the prebuild for ${target.name}, which is older than its sources`);
    removePrebuild(prebuildFile(target));
  }
  if (!own || process.env.STREAMBED_PACK_LOCAL) {
    await prebuildLocally();
  } else if (own.platform === 'darwin' && !isCurrent(own) && !findMacLinker()) {
    say("packing the addon of this Mac's own compiler, since a prebuild needs LLVM's ld64.lld");
    await prebuildLocally();
  } else {
    await prebuild(own);
  }
  fs.rmSync(path.join(root, 'dist'), { recursive: true, force: true });
  await compileTypeScript();
});
