// `npm run test:sanitize -- [JEST ARGUMENT...]`: the fuzzer, then the tests that work the addon
// without a broker, under AddressSanitizer and UndefinedBehaviorSanitizer. Our own sources are
// instrumented; RocksDB is the release build, whose heap and copies are still checked.
'use strict';
const os = require('node:os');
const path = require('node:path');
const { compileTypeScript } = require('./lib/build');
const { installPackages } = require('./lib/dependencies');
const {
  ScriptError,
  cachePath,
  capture,
  hasTool,
  main,
  packageFile,
  requireTools,
  root,
  runInForeground,
  sha256,
  step,
} = require('./lib/system');
const { buildVendored } = require('./lib/vendor');

const NATIVE_TESTS = ['test/unit/rocksdb/', 'test/unit/state/', 'test/unit/threads/app'];
const FUZZ_SEED = process.env.FUZZ_SEED ?? '1';
const FUZZ_ROUNDS = process.env.FUZZ_ROUNDS ?? '5000';

/** @returns {Promise<string>} The directory of the binaries. */
async function buildSanitized() {
  requireTools('The sanitizer build', { cmake: 'cmake', make: 'make', 'c++': 'g++' });
  await buildVendored();
  const directory = cachePath('sanitize', sha256(root).slice(0, 16));
  const cmakeJs = [
    packageFile('cmake-js/bin/cmake-js'),
    `--out=${directory}`,
    `--parallel=${String(os.availableParallelism())}`,
    '--CDCMAKE_CXX_COMPILER=c++',
    ...(hasTool('ccache') ? ['--CDCMAKE_CXX_COMPILER_LAUNCHER=ccache'] : []),
  ];
  // Lets every checkout share ccache's entries.
  const env = { CCACHE_BASEDIR: root, CCACHE_NOHASHDIR: '1' };
  await step('configuring the sanitizer build', process.execPath, [...cmakeJs, 'configure']);
  await step('compiling with sanitizers', process.execPath, [...cmakeJs, 'build'], { env });
  return path.join(directory, 'Release');
}

/** @returns {string} AddressSanitizer's library, which node must load before any other. */
function sanitizerRuntime() {
  const file = capture('c++', ['-print-file-name=libasan.so'])?.trim() ?? '';
  if (process.platform === 'linux' && path.isAbsolute(file)) return file;
  throw new ScriptError('the sanitizer tests need Linux, and GCC with its libasan');
}

main(async () => {
  await installPackages();
  const binaries = await buildSanitized();
  await compileTypeScript();
  process.env.UBSAN_OPTIONS = 'print_stacktrace=1';
  const fuzzer = path.join(binaries, 'fuzz_batches');
  await step(`fuzzing with seed ${FUZZ_SEED}`, fuzzer, [FUZZ_SEED, FUZZ_ROUNDS]);
  Object.assign(process.env, {
    LD_PRELOAD: sanitizerRuntime(),
    // Leaks are not checked, since Node.js and RocksDB both keep memory until exit on purpose.
    ASAN_OPTIONS: 'detect_leaks=0:abort_on_error=1',
    STREAMBED_ADDON: path.join(binaries, 'streambed.node'),
  });
  const given = process.argv.slice(2);
  process.exitCode = runInForeground(process.execPath, [
    packageFile('jest/bin/jest.js'),
    ...(given.length > 0 ? given : NATIVE_TESTS),
    '--selectProjects=plain',
  ]);
});
