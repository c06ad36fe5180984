// `npm run test:target -- --target T [--node FILE] [-- JEST ARGUMENT...]`: the store tests and the
// embedded word count, against a prebuild. FILE is the target's Node.js; one for another system or
// processor is run by Wine or qemu.
'use strict';
const fs = require('node:fs');
const os = require('node:os');
const path = require('node:path');
const { compileTypeScript } = require('./lib/build');
const { installPackages, installedVersion } = require('./lib/dependencies');
const { prebuild } = require('./lib/prebuild');
const {
  ScriptError,
  cachePath,
  cached,
  capture,
  main,
  npm,
  packageFile,
  parseArguments,
  requireTools,
  runInForeground,
  say,
  step,
} = require('./lib/system');
const { hostTarget, prebuildFile, targetNamed } = require('./lib/targets');
const { findZig } = require('./lib/zig');

const TESTS = [
  'test/unit/rocksdb/',
  'test/unit/state/',
  'test/unit/examples/word-count',
  'test/unit/log/embedded',
];

/** Jest's resolver needs this function of Windows 10, whose library Wine 8 lacks. */
const PROCESS_PRNG = `
  unsigned char SystemFunction036(void* bytes, unsigned long size);
  __declspec(dllexport) int ProcessPrng(void* bytes, unsigned long long size) {
    return SystemFunction036(bytes, size);
  }`;

/**
 * @param {string} node
 * @param {string} scratch
 * @returns {Promise<[string, ...string[]]>}
 */
async function underWine(node, scratch) {
  requireTools('Running a Windows Node.js', { wine: 'wine' });
  process.env.WINEPREFIX ??= cachePath('wine');
  process.env.WINEDEBUG ??= '-all';
  // Node refuses the Windows 7 that Wine 8 claims to be.
  capture('wine', ['winecfg', '-v', 'win10']);
  const source = path.join(scratch, 'prng.c');
  fs.writeFileSync(source, PROCESS_PRNG);
  await step("completing Wine's libraries", await findZig(), [
    ...['cc', '--target=x86_64-windows-gnu', '-O2', '-shared', source, '-ladvapi32'],
    ...['-o', path.join(scratch, 'bcryptprimitives.dll')],
  ]);
  // Wine searches WINEPATH after its own libraries, so this one only fills the gap.
  process.env.WINEPATH = `Z:${scratch}`;
  return ['wine', node];
}

/**
 * The tests start `process.execPath`, which is an Arm binary. A script that runs qemu replaces it.
 * @param {string} node
 * @param {string} scratch
 * @returns {[string, ...string[]]}
 */
function underQemu(node, scratch) {
  requireTools('Running an Arm Node.js', { 'qemu-aarch64': 'qemu-user libstdc++6-arm64-cross' });
  const script = path.join(scratch, 'node');
  const preload = path.join(scratch, 'exec-path.js');
  fs.writeFileSync(script, '#!/bin/sh\nexec qemu-aarch64 "$EMULATED_NODE" "$@"\n', { mode: 0o755 });
  fs.writeFileSync(preload, `process.execPath = ${JSON.stringify(script)};\n`);
  process.env.QEMU_LD_PREFIX ??= '/usr/aarch64-linux-gnu';
  process.env.EMULATED_NODE = node;
  process.env.NODE_OPTIONS = `--require=${JSON.stringify(preload)}`;
  return [script];
}

/**
 * Jest resolves modules with native code, which npm installs for the host alone.
 * @param {import('./lib/targets').Target} target
 * @returns {Promise<string>} The directory of the target's.
 */
async function installResolver({ platform, arch, libc }) {
  const abi = { win32: '-msvc', linux: libc === 'musl' ? '-musl' : '-gnu', darwin: '' }[platform];
  const version = String(installedVersion('node_modules/unrs-resolver'));
  const binding = `resolver-binding-${platform}-${arch}${abi}`;
  const name = `${binding}@${version}`;
  const flags = ['--force', '--ignore-scripts', '--no-audit', '--no-fund'];
  const directory = await cached(['jest', name], (prefix) =>
    step(
      `installing ${name}`,
      ...npm(['install', `--prefix=${prefix}`, ...flags, `@unrs/${name}`]),
    ),
  );
  return path.join(directory, 'node_modules', '@unrs', binding);
}

main(async () => {
  const { values, positionals } = parseArguments({
    options: { target: { type: 'string' }, node: { type: 'string' } },
    allowPositionals: true,
  });
  const target = values.target === undefined ? hostTarget() : targetNamed(values.target);
  if (!target) throw new ScriptError('this host has no prebuild: give --target T and --node FILE');
  if (values.node === undefined && target !== hostTarget()) {
    throw new ScriptError(`give a Node.js for ${target.name} with --node FILE`);
  }
  const node = path.resolve(process.env.INIT_CWD ?? '', values.node ?? process.execPath);
  if (!fs.existsSync(node)) throw new ScriptError(`there is no file at ${node}`);
  await installPackages();
  await prebuild(target);
  await compileTypeScript(['examples']);

  const scratch = fs.mkdtempSync(path.join(os.tmpdir(), 'streambed-target-'));
  try {
    const wine = target.platform === 'win32' && process.platform !== 'win32';
    const qemu = target.name === 'linux-arm64' && process.arch !== 'arm64';
    const [command, ...args] = wine
      ? await underWine(node, scratch)
      : qemu
        ? underQemu(node, scratch)
        : [node];
    const drive = wine ? 'Z:' : '';
    process.env.STREAMBED_ADDON = drive + prebuildFile(target);
    if (target !== hostTarget())
      process.env.NAPI_RS_NATIVE_LIBRARY_PATH = drive + (await installResolver(target));
    // Those tests preload a library that is compiled for the host.
    if (qemu) say('leaving out the tests of a full disk');
    process.exitCode = runInForeground(command, [
      ...args,
      packageFile('jest/bin/jest.js'),
      ...(qemu ? ['--testNamePattern=^(?!a full disk)', '--testTimeout=1200000'] : []),
      ...(positionals.length > 0 ? positionals : TESTS),
      '--selectProjects=plain',
    ]);
  } finally {
    fs.rmSync(scratch, { recursive: true });
  }
});
