// Installs the npm packages of a checkout. node-rdkafka is compiled apart, and only when needed.
'use strict';
const fs = require('node:fs');
const os = require('node:os');
const path = require('node:path');
const lock = require('../../package-lock.json');
const { nodeGyp, nodeHeadersEnvironment } = require('./addon');
const { cached, capture, npm, requireTools, root, say, sha256, step } = require('./system');

const modules = path.join(root, 'node_modules');
const client = path.join(modules, 'node-rdkafka');

/** librdkafka silently leaves a feature out when it is compiled without the feature's header. */
const CLIENT_FEATURES = [
  { name: 'TLS', header: 'openssl/ssl.h', debian: 'libssl-dev' },
  { name: 'gzip', header: 'zlib.h', debian: 'zlib1g-dev' },
  { name: 'zstd', header: 'zstd.h', debian: 'libzstd-dev' },
  { name: 'Kerberos', header: 'sasl/sasl.h', debian: 'libsasl2-dev' },
  { name: 'OIDC', header: 'curl/curl.h', debian: 'libcurl4-openssl-dev' },
];

/** A linked node_modules belongs to another checkout, so it is never changed. */
function modulesAreLinked() {
  return fs.lstatSync(modules, { throwIfNoEntry: false })?.isSymbolicLink() === true;
}

/**
 * @param {string} directory
 * @returns {string | undefined}
 */
function installedVersion(directory) {
  const file = path.resolve(root, directory, 'package.json');
  if (!fs.existsSync(file)) return undefined;
  /** @type {unknown} */
  const manifest = JSON.parse(fs.readFileSync(file, 'utf8'));
  // node-rdkafka writes its version with a "v", which the lock file drops.
  return /** @type {{ version: string }} */ (manifest).version.replace(/^v/, '');
}

/** Runs `npm ci` unless every locked package is in place. */
async function installPackages() {
  if (modulesAreLinked()) return;
  // npm writes its own list last, so an interrupted install lacks it.
  const current =
    fs.existsSync(path.join(modules, '.package-lock.json')) &&
    Object.entries(lock.packages).every(
      ([directory, locked]) =>
        directory === '' || 'optional' in locked || installedVersion(directory) === locked.version,
    );
  if (current) return;
  // The flags also undo settings inherited from the calling npm, such as `npm pack --dry-run`.
  const flags = ['--ignore-scripts', '--include=dev', '--no-dry-run', '--no-audit', '--no-fund'];
  await step('installing npm packages', ...npm(['ci', ...flags]));
}

/** @returns {typeof CLIENT_FEATURES} */
function missingClientFeatures() {
  const preprocess = ['-E', '-x', 'c', os.devNull, '-o', os.devNull, '-include'];
  return CLIENT_FEATURES.filter(
    ({ header }) => capture('cc', [...preprocess, header]) === undefined,
  );
}

/**
 * @param {typeof CLIENT_FEATURES} missing
 * @returns {string} Everything that the compiled client depends on, as a file name.
 */
function clientBuildName(missing) {
  return [
    installedVersion(client),
    `abi${process.versions.modules}`,
    process.platform,
    process.arch,
    ...missing.map(({ name }) => `no${name}`),
    // Only on Linux does the binding find librdkafka by a relative path.
    ...(process.platform === 'linux' ? [] : [sha256(root).slice(0, 8)]),
  ].join('-');
}

/**
 * @param {typeof CLIENT_FEATURES} missing
 * @param {string} target Receives the binaries that node-rdkafka loads.
 */
async function compileClient(missing, target) {
  for (const { name, debian } of missing) {
    say(`node-rdkafka will lack ${name}. On Debian or Ubuntu it needs ${debian}.`);
  }
  await step(
    'compiling node-rdkafka, once (about 4 minutes on two cores)',
    process.execPath,
    // With more jobs, make looks for librdkafka's config.h before the step that writes it has ended.
    nodeGyp('--jobs=1', 'rebuild'),
    { cwd: client, env: nodeHeadersEnvironment() },
  );
  for (const directory of ['Release', 'deps']) {
    const built = path.join(client, 'build', directory);
    fs.mkdirSync(path.join(target, directory));
    for (const name of fs.readdirSync(built)) {
      if (!/\.(node|so\.\d+|dylib|dll)$/.test(name)) continue;
      fs.copyFileSync(path.join(built, name), path.join(target, directory, name));
    }
  }
}

/** Gives node-rdkafka its binaries from the user's cache, compiling them if they are not there. */
async function buildKafkaClient() {
  if (modulesAreLinked()) return;
  const stampFile = path.join(client, 'build', 'streambed.stamp');
  const stamp = fs.existsSync(stampFile) ? fs.readFileSync(stampFile, 'utf8') : undefined;
  // Without a stamp it may be the work of a plain `npm install`.
  if (stamp === undefined && capture(process.execPath, [client]) !== undefined) return;
  requireTools('Compiling node-rdkafka', {
    make: 'make',
    cc: 'gcc',
    'c++': 'g++',
    python3: 'python3',
  });
  const missing = missingClientFeatures();
  const name = clientBuildName(missing);
  if (stamp === name) return;
  const binaries = await cached(['node-rdkafka', name], (target) => compileClient(missing, target));
  fs.rmSync(path.join(client, 'build'), { recursive: true, force: true });
  fs.cpSync(binaries, path.join(client, 'build'), { recursive: true });
  fs.writeFileSync(stampFile, name);
}

module.exports = { buildKafkaClient, installPackages, installedVersion };
