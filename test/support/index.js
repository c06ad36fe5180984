// Helpers for test files, and for the child processes that they start.
'use strict';
const { spawn } = require('node:child_process');
const { randomBytes } = require('node:crypto');
const fs = require('node:fs');
const path = require('node:path');
const { setTimeout: sleep } = require('node:timers/promises');
const { startBroker } = require('../../scripts/lib/broker');
const { javaArguments } = require('../../scripts/lib/java');
const { root } = require('../../scripts/lib/system');

/** The run's broker as a list of `host:port`, for the tests under test/broker/. */
function brokers() {
  if (!process.env.KAFKA_BROKERS) throw new Error('Only tests under test/broker/ get a broker.');
  return process.env.KAFKA_BROKERS.split(',');
}

/** A topic, group or application name that no other test or run has used. */
function uniqueName(prefix = 'test') {
  return `${prefix}-${randomBytes(6).toString('hex')}`;
}

/** A new empty directory, removed once the test file has finished. */
function temporaryDirectory() {
  return fs.mkdtempSync(path.join(process.env.STREAMBED_TEST_DIR, 'dir-'));
}

/** Another path to a directory: a link or, since Wine can make none, its name in capitals. */
function aliasOf(directory) {
  const link = path.join(temporaryDirectory(), 'alias');
  try {
    fs.symlinkSync(directory, link, 'junction');
    fs.readlinkSync(link);
    return link;
  } catch (error) {
    if (process.platform !== 'win32') throw error;
    return directory.toUpperCase();
  }
}

/** A repeatable generator. Calling it gives a number in [0, 1); its methods build on that. */
function seededRandom(seed) {
  let state = seed >>> 0;
  const random = () => {
    // A Weyl sequence through MurmurHash3's finaliser.
    state = (state + 0x9e3779b9) >>> 0;
    let bits = Math.imul(state ^ (state >>> 16), 0x85ebca6b);
    bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35);
    return ((bits ^ (bits >>> 16)) >>> 0) / 2 ** 32;
  };
  random.int = (below) => Math.floor(random() * below);
  random.pick = (items) => items[random.int(items.length)];
  random.bytes = (length) => Buffer.from(Array.from({ length }, () => random.int(256)));
  return random;
}

/** Repeats `check` until it neither throws nor returns false, and resolves with what it returned. */
async function eventually(check, { timeoutMs = 60_000, intervalMs = 25 } = {}) {
  const deadline = Date.now() + timeoutMs;
  for (;;) {
    try {
      const result = await check();
      if (result !== false) return result;
      throw new Error(`Still false after ${timeoutMs} ms: ${check}`);
    } catch (error) {
      if (Date.now() >= deadline) throw error;
    }
    await sleep(intervalMs);
  }
}

/** Runs a program to its end, whatever its status: `{ status, signal, stdout, stderr }`. */
function run(command, args, { input, env, cwd = root } = {}) {
  const child = spawn(command, args, { cwd, env: { ...process.env, ...env } });
  const output = { stdout: '', stderr: '' };
  for (const name of Object.keys(output)) {
    child[name].setEncoding('utf8').on('data', (text) => (output[name] += text));
  }
  // A program that ends without reading its input is judged by its status.
  child.stdin.on('error', () => undefined).end(input);
  return new Promise((resolve, reject) => {
    child
      .on('error', reject)
      .on('close', (status, signal) => resolve({ status, signal, ...output }));
  });
}

/** Runs the benchmarks' command. No figure is judged, so its JVMs spend little on compiling. */
function runBench(args) {
  const env = { JAVA_TOOL_OPTIONS: '-XX:TieredStopAtLevel=1' };
  return run(process.execPath, ['scripts/bench.js', ...args], { env });
}

/**
 * Compiles the Java files under `sources` (absolute, or relative to the checkout) unless the cache
 * has them, runs a main class with Kafka's jars, and resolves with its standard output.
 */
async function runJava(sources, mainClass, args = [], { input, ...options } = {}) {
  const directory = path.relative(root, path.resolve(root, sources));
  const java = await javaArguments(directory, mainClass, options);
  const { status, signal, stdout, stderr } = await run('java', [...java, ...args], { input });
  if (status !== 0) throw new Error(`${mainClass} ended with ${status ?? signal}:\n${stderr}`);
  return stdout;
}

module.exports = {
  aliasOf,
  brokers,
  eventually,
  run,
  runBench,
  runJava,
  seededRandom,
  startBroker,
  temporaryDirectory,
  uniqueName,
};
