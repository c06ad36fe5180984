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

module.exports = class extends TestEnvironment {
  #directory = fs.mkdtempSync(path.join(os.tmpdir(), 'streambed-test-'));

  async setup() {
    await super.setup();
    this.global.process.env.STREAMBED_TEST_DIR = this.#directory;
  }

  async teardown() {
    await super.teardown();
    fs.rmSync(this.#directory, { recursive: true, force: true, maxRetries: 3 });
  }
};
