// Fetches, verifies and compiles the libraries of native/vendor/manifest.json in the user's cache.
'use strict';
const fs = require('node:fs');
const os = require('node:os');
const path = require('node:path');
const manifest = require('../../native/vendor/manifest.json');
const {
  ScriptError,
  cachePath,
  capture,
  cmakePath,
  fingerprint,
  host,
  requireTools,
  root,
  say,
  sha256,
  step,
} = require('./system');

/**
 * @typedef {object} Toolchain A compiler other than this host's own.
 * @property {string} key Names the compiler, its target and its flags.
 * @property {() => Promise<string[]>} cmakeArguments
 */

/** @typedef {(typeof manifest)['rocksdb']} Library */

const UPSTREAM_ANSWER_TIMEOUT_MS = 8000;
const APT_HELPER = '/usr/lib/apt/apt-helper';

/**
 * @param {string} url
 * @param {string} file
 */
async function download(url, file) {
  const controller = new AbortController();
  const timer = setTimeout(() => {
    controller.abort();
  }, UPSTREAM_ANSWER_TIMEOUT_MS);
  const response = await fetch(url, { signal: controller.signal }).finally(() => {
    clearTimeout(timer);
  });
  if (!response.ok) throw new Error(`HTTP status ${String(response.status)}`);
  fs.writeFileSync(file, Buffer.from(await response.arrayBuffer()));
}

/**
 * Downloads through apt, so that the machine's own mirror and proxy settings apply.
 * @param {string} poolPath
 * @param {string} file
 */
async function downloadFromDebian(poolPath, file) {
  const uris = capture('apt-get', ['update', '--print-uris']) ?? '';
  const mirror = /'([^']+\/debian)\/dists\//.exec(uris)?.[1];
  if (mirror === undefined) throw new Error('this machine has no Debian mirror configured');
  await step(`downloading ${path.basename(poolPath)}`, APT_HELPER, [
    'download-file',
    `${mirror}/${poolPath}`,
    file,
  ]);
}

/**
 * @param {string} name
 * @param {Library} library
 * @returns {Promise<string>} An archive that has one of the pinned checksums.
 */
async function fetchArchive(name, { version, upstream, debian }) {
  const file = cachePath('downloads', `${name}-${version}.archive`);
  const verified = () =>
    fs.existsSync(file) && [upstream.sha256, debian.sha256].includes(sha256(fs.readFileSync(file)));
  if (verified()) return file;
  say(`fetching ${name} ${version}`);
  fs.mkdirSync(path.dirname(file), { recursive: true });
  const sources = {
    [upstream.url]: () => download(upstream.url, file),
    [`Debian's ${debian.path}`]: () => downloadFromDebian(debian.path, file),
  };
  const failures = [];
  for (const [source, attempt] of Object.entries(sources)) {
    fs.rmSync(file, { force: true });
    try {
      await attempt();
      if (verified()) return file;
      failures.push(`${source}: wrong checksum`);
    } catch (error) {
      failures.push(`${source}: ${error instanceof Error ? error.message : String(error)}`);
    }
  }
  throw new ScriptError(
    `could not fetch ${name} ${version}. Save either archive as ${file}.\n${failures.join('\n')}`,
  );
}

/**
 * @param {string} name
 * @param {Library} library
 * @param {string} directory
 */
async function unpack(name, library, directory) {
  if (fs.existsSync(directory)) return;
  const archive = await fetchArchive(name, library);
  const partial = `${directory}.partial`;
  fs.mkdirSync(partial, { recursive: true });
  await step(`unpacking ${name}`, 'tar', ['-xf', archive, '-C', partial, '--strip-components=1']);
  fs.renameSync(partial, directory);
}

/**
 * Where the libraries are, or will be: lib/, include/ and licenses/.
 * @param {Toolchain} [toolchain]
 * @returns {string}
 */
function vendorPrefix(toolchain) {
  const { platform, arch, libc } = host();
  const key = toolchain?.key ?? `${platform}-${arch}${libc === 'musl' ? '-musl' : ''}`;
  return cachePath('vendor', `${key}-${fingerprint(['native/vendor'])}`);
}

/**
 * Builds the libraries unless the cache has them. An interrupted build resumes.
 * @param {Toolchain} [toolchain]
 * @returns {Promise<string>} Their prefix.
 */
async function buildVendored(toolchain) {
  const prefix = vendorPrefix(toolchain);
  if (fs.existsSync(prefix)) return prefix;
  requireTools('Compiling RocksDB', {
    cmake: 'cmake',
    tar: 'tar',
    ...(!toolchain && { make: 'make', 'c++': 'g++' }),
  });
  // Each checkout or install has its own, since several may build at once.
  const work = `${prefix}.work-${sha256(root).slice(0, 8)}`;
  const staged = path.join(work, 'staged');
  const defines = (await toolchain?.cmakeArguments()) ?? [];
  for (const [name, library] of Object.entries(manifest)) {
    const source = path.join(work, name);
    await unpack(name, library, source);
    defines.push(`-D${name.toUpperCase()}_SOURCE=${cmakePath(source)}`);
    for (const license of library.licenses) {
      fs.cpSync(
        path.join(source, license),
        path.join(staged, 'licenses', name, path.basename(license)),
      );
    }
  }
  const build = path.join(work, 'build');
  // One unity group of RocksDB takes up to 1.6 GB to compile.
  const memory = Math.min(os.totalmem(), process.constrainedMemory() || Infinity);
  const jobs = Math.max(1, Math.min(os.availableParallelism(), Math.floor(memory / 2 ** 31)));
  await step('configuring RocksDB', 'cmake', [
    '-S',
    root,
    '-B',
    build,
    '-DCMAKE_BUILD_TYPE=Release',
    ...defines,
  ]);
  await step(
    'compiling RocksDB, once (about 8 minutes on two cores)',
    'cmake',
    ['--build', build, '-j', String(jobs)],
    // RocksDB uses ccache if present. This keeps the name of the work directory out of its keys.
    { env: { CCACHE_BASEDIR: work } },
  );
  await step('installing RocksDB in the cache', 'cmake', ['--install', build, '--prefix', staged]);
  if (!fs.existsSync(prefix)) fs.renameSync(staged, prefix);
  fs.rmSync(work, { recursive: true });
  return prefix;
}

module.exports = { buildVendored, vendorPrefix };
