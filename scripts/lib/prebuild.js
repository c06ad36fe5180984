// Fills prebuilds/: a binary for each target, and the licences of all that is linked into it.
'use strict';
const fs = require('node:fs');
const os = require('node:os');
const path = require('node:path');
const { buildAddon } = require('./addon');
const { EXPORTS, checkBinary } = require('./binary-rules');
const { installedVersion } = require('./dependencies');
const { keepOnlyExports } = require('./mach-o');
const {
  cachePath,
  cmakePath,
  fingerprint,
  hasTool,
  host,
  packageFile,
  requireTools,
  root,
  say,
  sha256,
  step,
} = require('./system');
const { prebuildFile } = require('./targets');
const { buildVendored, vendorPrefix } = require('./vendor');
const { zigLibraries, zigToolchain } = require('./zig');

/** @typedef {import('./targets').Target} Target */

const LICENSES = path.join(root, 'prebuilds', 'licenses');

/** What Zig links in, and its licence's path under Zig's libraries. */
const RUNTIME_LICENSES = {
  'libc++': 'libcxx/LICENSE.TXT',
  'libc++abi': 'libcxxabi/LICENSE.TXT',
  libunwind: 'libunwind/LICENSE.TXT',
  'mingw-w64': 'libc/mingw/COPYING',
  musl: 'libc/musl/COPYRIGHT',
};

/**
 * @param {Target} target
 * @returns {string} A digest of all that the target's binary is made from.
 */
function stampOf(target) {
  return sha256(
    zigToolchain(target).key,
    String(installedVersion('node_modules/node-addon-api')),
    fingerprint([
      'native',
      'CMakeLists.txt',
      'scripts/cmake/prebuild.cmake',
      'scripts/lib/mach-o.js',
    ]),
  );
}

/**
 * @param {Target} target
 * @returns {boolean} Whether prebuilds/ has the target's binary, made from today's sources.
 */
function isCurrent(target) {
  const file = prebuildFile(target);
  const stamp = `${file}.stamp`;
  return (
    [file, stamp, LICENSES].every((needed) => fs.existsSync(needed)) &&
    fs.readFileSync(stamp, 'utf8') === stampOf(target)
  );
}

/** @param {string} file */
function removePrebuild(file) {
  for (const stale of [file, `${file}.stamp`]) fs.rmSync(stale, { force: true });
}

/** @param {string} vendor */
function copyLicenses(vendor) {
  fs.cpSync(path.join(vendor, 'licenses'), LICENSES, { recursive: true });
  fs.cpSync(
    packageFile('node-addon-api/LICENSE.md'),
    path.join(LICENSES, 'node-addon-api', 'LICENSE.md'),
  );
}

/**
 * Builds and checks a target's binary, unless it is current.
 * @param {Target} target
 */
async function prebuild(target) {
  if (isCurrent(target)) return;
  say(`prebuilding ${target.name}`);
  const stamp = stampOf(target);
  const toolchain = zigToolchain(target);
  const vendor = await buildVendored(toolchain);
  const build = cachePath('prebuild', `${toolchain.key}-${sha256(root).slice(0, 8)}`);
  await step('configuring the addon', 'cmake', [
    ...['-S', root, '-B', build, '-DCMAKE_BUILD_TYPE=Release'],
    ...(await toolchain.cmakeArguments()),
    `-DVENDOR=${cmakePath(vendor)}`,
    `-DEXPORTS=${EXPORTS.join(';')}`,
    `-DCMAKE_CXX_COMPILER_LAUNCHER=${hasTool('ccache') ? 'ccache' : ''}`,
  ]);
  const jobs = String(os.availableParallelism());
  // Lets every checkout share ccache's entries.
  const env = { CCACHE_BASEDIR: root };
  await step('compiling the addon', 'cmake', ['--build', build, '-j', jobs], { env });
  const bytes = fs.readFileSync(path.join(build, 'streambed.node'));
  if (target.platform === 'darwin') keepOnlyExports(bytes, EXPORTS);
  const built = path.join(build, 'finished.node');
  fs.writeFileSync(built, bytes, { mode: 0o755 });
  checkBinary(built, target);

  copyLicenses(vendor);
  const libraries = await zigLibraries();
  for (const [name, license] of Object.entries(RUNTIME_LICENSES)) {
    fs.cpSync(path.join(libraries, license), path.join(LICENSES, name, path.basename(license)));
  }
  const file = prebuildFile(target);
  removePrebuild(file);
  fs.cpSync(built, file);
  fs.writeFileSync(`${file}.stamp`, stamp);
}

/** Puts the addon of this host's own compiler in a prebuild's place. It is never current. */
async function prebuildLocally() {
  requireTools('Packing', { strip: 'binutils' });
  await buildAddon();
  const file = prebuildFile(host());
  removePrebuild(file);
  fs.cpSync(path.join(root, 'build', 'Release', 'streambed.node'), file);
  await step('stripping the addon', 'strip', [process.platform === 'darwin' ? '-x' : '-s', file]);
  copyLicenses(vendorPrefix());
}

module.exports = { isCurrent, prebuild, prebuildLocally, removePrebuild };
