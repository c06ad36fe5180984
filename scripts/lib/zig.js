// Zig, the C++ compiler of every prebuild: it carries each target's headers and links for any of them.
'use strict';
const path = require('node:path');
const {
  ScriptError,
  cached,
  capture,
  cmakePath,
  fingerprint,
  requireTools,
  root,
  step,
} = require('./system');

const ZIG_VERSION = '0.15.2';
const SYSTEM_NAMES = { linux: 'Linux', darwin: 'Darwin', win32: 'Windows' };
const PROCESSORS = { x64: 'x86_64', arm64: 'aarch64' };

/** @returns {Promise<string>} The program named by ZIG, or else its makers' Python package. */
async function findZig() {
  const given = process.env.ZIG;
  if (given) {
    if (capture(path.resolve(given), ['version'])?.trim() === ZIG_VERSION)
      return path.resolve(given);
    throw new ScriptError(`ZIG names ${given}, which is not Zig ${ZIG_VERSION}`);
  }
  const directory = await cached(['zig', `${ZIG_VERSION}-${process.arch}`], async (partial) => {
    const python = process.platform === 'win32' ? 'python' : 'python3';
    if (capture(python, ['-m', 'pip', '--version']) === undefined) {
      throw new ScriptError(
        `Prebuilds need Zig ${ZIG_VERSION}. Set ZIG to its path, or install pip, which fetches it. ` +
          'On Debian or Ubuntu: sudo apt-get install python3-pip',
      );
    }
    const flags = ['--no-deps', '--no-compile', '--only-binary=:all:', `--target=${partial}`];
    const wanted = `ziglang==${ZIG_VERSION}`;
    await step(`fetching Zig ${ZIG_VERSION}`, python, ['-m', 'pip', 'install', ...flags, wanted]);
  });
  return path.join(directory, 'ziglang', process.platform === 'win32' ? 'zig.exe' : 'zig');
}

/**
 * @param {import('./targets').Target} target
 * @returns {import('./vendor').Toolchain}
 */
function zigToolchain({ platform, arch, triple }) {
  const recipe = ['scripts/cmake/zig.cmake', 'scripts/cmake/zig-libraries.cmake'];
  return {
    key: `${triple}-zig${ZIG_VERSION}-${fingerprint(recipe).slice(0, 8)}`,
    cmakeArguments: async () => {
      const ninja = process.platform === 'win32';
      requireTools('Compiling a prebuild', {
        cmake: 'cmake',
        ...(ninja ? { ninja: 'ninja-build' } : { make: 'make' }),
      });
      return [
        ...(ninja ? ['-GNinja'] : []),
        `--toolchain=${cmakePath(path.join(root, 'scripts', 'cmake', 'zig.cmake'))}`,
        `-DZIG=${cmakePath(await findZig())}`,
        `-DZIG_TRIPLE=${triple}`,
        `-DCMAKE_SYSTEM_NAME=${SYSTEM_NAMES[platform]}`,
        `-DCMAKE_SYSTEM_PROCESSOR=${PROCESSORS[arch]}`,
      ];
    },
  };
}

/** @returns {Promise<string>} The directory of the runtime libraries' sources and licences. */
async function zigLibraries() {
  const zig = await findZig();
  const quoted = /\.lib_dir = (".*"),/.exec(capture(zig, ['env']) ?? '')?.[1];
  if (quoted === undefined) throw new ScriptError(`${zig} does not say where its libraries are`);
  // Zig writes each byte outside ASCII as \xNN.
  const bytes = String(
    JSON.parse(quoted.replace(/\\(x|\\)/g, (all, kind) => (kind === 'x' ? '\\u00' : all))),
  );
  return path.resolve(Buffer.from(bytes, 'latin1').toString());
}

module.exports = { findZig, zigLibraries, zigToolchain };
