// Gives each test file a directory for temporary files, removed after the file's last hook.
'use strict';
const fs = require('node:fs');
const os = require('node:os');
const path = require('node:path');
const { TestEnvironment } = require('jest-environment-node');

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
