// `npm run test:package -- [--tarball FILE] [-- JEST ARGUMENT...]`: packs the checkout, unless given
// a tarball, and tests that as users install it. Packing replaces dist/, so `npm test` cannot do it.
'use strict';
const fs = require('node:fs');
const os = require('node:os');
const path = require('node:path');
const { buildKafkaClient, installPackages } = require('./lib/dependencies');
const { main, npm, packageFile, parseArguments, runInForeground, step } = require('./lib/system');

/**
 * @param {string} directory An empty one.
 * @returns {Promise<string>}
 */
async function pack(directory) {
  await step('packing', ...npm(['pack', `--pack-destination=${directory}`]));
  return path.join(directory, ...fs.readdirSync(directory));
}

main(async () => {
  const { values, positionals } = parseArguments({
    options: { tarball: { type: 'string' } },
    allowPositionals: true,
  });
  await installPackages();
  if (positionals.length === 0) await buildKafkaClient();
  const scratch = fs.mkdtempSync(path.join(os.tmpdir(), 'streambed-pack-'));
  try {
    const tarball = values.tarball ?? (await pack(scratch));
    process.env.STREAMBED_TARBALL = path.resolve(process.env.INIT_CWD ?? '', tarball);
    const jest = [packageFile('jest/bin/jest.js'), '--config=test/package/jest.config.js'];
    process.exitCode = runInForeground(process.execPath, [...jest, ...positionals]);
  } finally {
    fs.rmSync(scratch, { recursive: true });
  }
});
