// What the build and test scripts need from the machine: tools, child processes and a cache.
'use strict';
const { spawn, spawnSync } = require('node:child_process');
const { createHash } = require('node:crypto');
const fs = require('node:fs');
const os = require('node:os');
const path = require('node:path');
const { parseArgs } = require('node:util');

const root = path.resolve(__dirname, '..', '..');

/** A failure whose message says all that the user needs, so it is printed without a stack. */
class ScriptError extends Error {}

/**
 * Progress goes to standard error, so that a command's own output stays clean.
 * @param {string} message
 */
function say(message) {
  process.stderr.write(`streambed: ${message}\n`);
}

/**
 * A path in the user's cache, which outlives any checkout.
 * @param {...string} parts
 * @returns {string}
 */
function cachePath(...parts) {
  const base =
    process.env.XDG_CACHE_HOME || process.env.LOCALAPPDATA || path.join(os.homedir(), '.cache');
  return path.join(process.env.STREAMBED_CACHE_DIR || path.join(base, 'streambed'), ...parts);
}

/**
 * A directory of the cache, filled on first use. It appears whole or not at all, so concurrent and
 * interrupted runs are safe.
 * @param {string[]} parts
 * @param {(partialDirectory: string) => Promise<void> | void} fill
 * @returns {Promise<string>}
 */
async function cached(parts, fill) {
  const directory = cachePath(...parts);
  if (fs.existsSync(directory)) return directory;
  fs.mkdirSync(path.dirname(directory), { recursive: true });
  const partial = fs.mkdtempSync(`${directory}.partial-`);
  try {
    await fill(partial);
    fs.renameSync(partial, directory);
  } catch (error) {
    fs.rmSync(partial, { recursive: true, force: true });
    if (!fs.existsSync(directory)) throw error;
  }
  return directory;
}

/** @returns {{ platform: string, arch: string, libc?: 'glibc' | 'musl' }} */
function host() {
  const { platform, arch } = process;
  if (platform !== 'linux') return { platform, arch };
  const { header } = /** @type {{ header: object }} */ (process.report.getReport());
  return { platform, arch, libc: 'glibcVersionRuntime' in header ? 'glibc' : 'musl' };
}

/**
 * @param {string} tool
 * @returns {boolean}
 */
function hasTool(tool) {
  const endings = process.platform === 'win32' ? ['.exe', '.cmd'] : [''];
  return (process.env.PATH ?? '')
    .split(path.delimiter)
    .some((directory) =>
      endings.some((ending) => fs.existsSync(path.join(directory, tool + ending))),
    );
}

/**
 * Names every missing tool at once.
 * @param {string} purpose
 * @param {Record<string, string>} debianPackageByTool
 */
function requireTools(purpose, debianPackageByTool) {
  const missing = Object.entries(debianPackageByTool).filter(([tool]) => !hasTool(tool));
  if (missing.length === 0) return;
  const tools = missing.map(([tool]) => tool).join(', ');
  const packages = [...new Set(missing.map(([, name]) => name))].join(' ');
  throw new ScriptError(
    `${purpose} needs ${tools} on the PATH. On Debian or Ubuntu: sudo apt-get install ${packages}`,
  );
}

/**
 * Runs a long step quietly, with a line of progress every 15 seconds, and shows its output if it fails.
 * @param {string} label
 * @param {string} command
 * @param {string[]} args
 * @param {{ cwd?: string, env?: NodeJS.ProcessEnv }} [options]
 * @returns {Promise<void>}
 */
function step(label, command, args, { cwd = root, env } = {}) {
  say(label);
  const started = Date.now();
  const child = spawn(command, args, {
    cwd,
    env: { ...process.env, ...env },
    stdio: ['ignore', 'pipe', 'pipe'],
  });
  let output = '';
  for (const stream of [child.stdout, child.stderr]) {
    stream.on('data', (chunk) => (output = (output + String(chunk)).slice(-20_000)));
  }
  const timer = setInterval(() => {
    const done = output.match(/\[ *(\d+%|\d+\/\d+)\]/g)?.at(-1) ?? '';
    say(`${label}: ${String(Math.round((Date.now() - started) / 1000))} s ${done}`.trimEnd());
  }, 15_000);
  return new Promise((resolve, reject) => {
    child.on('error', (error) => {
      clearInterval(timer);
      reject(new ScriptError(`${label} could not run ${command}: ${error.message}`));
    });
    child.on('close', (status) => {
      clearInterval(timer);
      if (status === 0) resolve();
      else reject(new ScriptError(`${label} failed:\n${output}`));
    });
  });
}

/**
 * Runs a command on this process's terminal.
 * @param {string} command
 * @param {string[]} args
 * @returns {number} Its exit status.
 */
function runInForeground(command, args) {
  const { status, error } = spawnSync(command, args, { cwd: root, stdio: 'inherit' });
  if (error) throw new ScriptError(`could not run ${command}: ${error.message}`);
  return status ?? 1;
}

/**
 * The path of a file in an installed package, whether or not the package exports it.
 * @param {string} file
 * @returns {string}
 */
function packageFile(file) {
  return path.join(root, 'node_modules', file);
}

/**
 * @param {string} file
 * @returns {string} The path as CMake's language needs it.
 */
function cmakePath(file) {
  return file.split(path.sep).join('/');
}

/**
 * @param {string[]} args
 * @returns {[command: string, args: string[]]} How to run npm without a shell, on Windows too.
 */
function npm(args) {
  const script = process.env.npm_execpath;
  return script?.endsWith('npm-cli.js') ? [process.execPath, [script, ...args]] : ['npm', args];
}

/**
 * The standard output of a short command, or undefined if it fails.
 * @param {string} command
 * @param {string[]} args
 * @param {{ cwd?: string }} [options]
 * @returns {string | undefined}
 */
function capture(command, args, options) {
  const result = spawnSync(command, args, { ...options, encoding: 'utf8', maxBuffer: Infinity });
  return result.status === 0 ? result.stdout : undefined;
}

/**
 * @param {...(string | Buffer)} parts
 * @returns {string}
 */
function sha256(...parts) {
  return parts.reduce((hash, part) => hash.update(part), createHash('sha256')).digest('hex');
}

/**
 * The files at or below a path of the checkout, relative to its root and sorted.
 * @param {string} relative
 * @returns {string[]}
 */
function filesUnder(relative) {
  const absolute = path.join(root, relative);
  if (!fs.existsSync(absolute)) return [];
  if (!fs.statSync(absolute).isDirectory()) return [relative];
  return fs
    .readdirSync(absolute)
    .sort()
    .flatMap((name) => filesUnder(`${relative}/${name}`));
}

/**
 * A short digest of the names and contents of everything under these paths of the checkout.
 * @param {string[]} paths
 * @returns {string}
 */
function fingerprint(paths) {
  const parts = paths
    .flatMap(filesUnder)
    .flatMap((file) => [file, fs.readFileSync(path.join(root, file))]);
  return sha256(...parts).slice(0, 16);
}

/**
 * `parseArgs`, with a bad argument reported as the user's mistake.
 * @template {import('node:util').ParseArgsConfig} T
 * @param {T} config
 */
function parseArguments(config) {
  try {
    return parseArgs(config);
  } catch (error) {
    throw new ScriptError(error instanceof Error ? error.message : String(error));
  }
}

/**
 * Runs a script's body, and turns its failure into a message and an exit code.
 * @param {() => Promise<void>} body
 */
function main(body) {
  body().catch((/** @type {unknown} */ error) => {
    if (error instanceof ScriptError) say(error.message);
    else console.error(error);
    process.exitCode = 1;
  });
}

module.exports = {
  ScriptError,
  cachePath,
  cached,
  capture,
  cmakePath,
  filesUnder,
  fingerprint,
  hasTool,
  host,
  main,
  npm,
  packageFile,
  parseArguments,
  requireTools,
  root,
  runInForeground,
  say,
  sha256,
  step,
};
