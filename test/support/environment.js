// Gives each test file a directory for temporary files, removed after the file's last hook.
'use strict';
const fs = require('node:fs');
const os = require('node:os');
const path = require('node:path');
const { TestEnvironment } = require('jest-environment-node');
const { testsUseConfluent } = require('../../scripts/lib/test-client');

// Children get the real environment or a test file's copy of it, so this precedes the copies.
if (testsUseConfluent()) {
  const preload = JSON.stringify(require.resolve('./hide-node-rdkafka'));
  process.env.NODE_OPTIONS = `${process.env.NODE_OPTIONS ?? ''} --require ${preload}`;
}

/** Simulations open and close thousands of databases, and in memory their syncs cost nothing. */
function parentFor(testPath) {
  const memory = '/dev/shm';
  if (!testPath.includes(path.join('test', 'simulation')) || !fs.existsSync(memory))
    return os.tmpdir();
  const { bavail, bsize } = fs.statfsSync(memory);
  return bavail * bsize >= 2 ** 31 ? memory : os.tmpdir();
}

module.exports = class extends TestEnvironment {
  #directory;

  constructor(config, context) {
    super(config, context);
    this.#directory = fs.mkdtempSync(path.join(parentFor(context.testPath), 'streambed-test-'));
  }

  async setup() {
    await super.setup();
    this.global.process.env.STREAMBED_TEST_DIR = this.#directory;
  }

  async teardown() {
    await super.teardown();
    fs.rmSync(this.#directory, { recursive: true, force: true, maxRetries: 3 });
  }
};
