// Fills prebuilds/: a binary for each target, and the licences of all that is linked into it.
'use strict';
const fs = require('node:fs');
const os = require('node:os');
const path = require('node:path');
const { buildAddon } = require('./addon');
const { EXPORTS, checkBinary } = require('./binary-rules');
const { installedVersion } = require('./dependencies');
const { LLVM_TOOLS } = require('./inspect-binary');
const {
  ScriptError,
  cachePath,
  capture,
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
const { MACOS_FLOOR, prebuildFile } = require('./targets');
const { buildVendored, vendorPrefix } = require('./vendor');
const { zigLibraries, zigToolchain } = require('./zig');

/** @typedef {import('./targets').Target} Target */

/** The oldest version of LLVM's linker with which the macOS prebuilds have been checked. */
const LLD_FLOOR = 19;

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
    fingerprint(['native', 'CMakeLists.txt', 'scripts/cmake/prebuild.cmake']),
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

/** @returns {string | undefined} LLVM's linker for macOS, if a recent one is on the PATH. */
function findMacLinker() {
  return [`ld64.lld-${String(LLD_FLOOR)}`, 'ld64.lld'].find(
    (name) => Number(/LLD (\d+)/.exec(capture(name, ['--version']) ?? '')?.[1]) >= LLD_FLOOR,
  );
}

/**
 * @param {Target} target
 * @returns {Promise<string[]>} What prebuild.cmake needs to link for the target, besides Zig.
 */
async function linkerArguments(target) {
  if (target.platform !== 'darwin') return [];
  const linker = findMacLinker();
  if (linker === undefined) {
    const version = String(LLD_FLOOR);
    throw new ScriptError(
      `A prebuild for macOS needs ld64.lld ${version} or later on the PATH. ` +
        `On Debian or Ubuntu: sudo apt-get install lld-${version}. On macOS: brew install lld`,
    );
  }
  const libSystem = path.join(await zigLibraries(), 'libc', 'darwin', 'libSystem.tbd');
  return [
    `-DLD64=${linker}`,
    `-DLIBSYSTEM=${cmakePath(libSystem)}`,
    `-DMACOS_FLOOR=${MACOS_FLOOR}`,
  ];
}

/**
 * Builds a target's binary, unless it is current, and checks it if LLVM's tools are installed.
 * `npm pack` thus works without them, whereas `npm run prebuild` and `npm publish` insist.
 * @param {Target} target
 */
async function prebuild(target) {
  if (isCurrent(target)) return;
  say(`prebuilding ${target.name}`);
  const stamp = stampOf(target);
  const toolchain = zigToolchain(target);
  const linker = await linkerArguments(target);
  const vendor = await buildVendored(toolchain);
  const build = cachePath('prebuild', `${toolchain.key}-${sha256(root).slice(0, 8)}`);
  await step('configuring the addon', 'cmake', [
    ...['-S', root, '-B', build, '-DCMAKE_BUILD_TYPE=Release'],
    ...(await toolchain.cmakeArguments()),
    ...linker,
    `-DVENDOR=${cmakePath(vendor)}`,
    `-DEXPORTS=${EXPORTS.join(';')}`,
    `-DCMAKE_CXX_COMPILER_LAUNCHER=${hasTool('ccache') ? 'ccache' : ''}`,
  ]);
  const jobs = String(os.availableParallelism());
  // Lets every checkout share ccache's entries.
  const env = { CCACHE_BASEDIR: root };
  await step('compiling the addon', 'cmake', ['--build', build, '-j', jobs], { env });
  const built = path.join(build, 'streambed.node');
  if (Object.keys(LLVM_TOOLS).every(hasTool)) checkBinary(built, target);
  else say(`not checking the prebuild for ${target.name}, since LLVM's tools are not on the PATH`);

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

module.exports = { findMacLinker, isCurrent, prebuild, prebuildLocally, removePrebuild };
