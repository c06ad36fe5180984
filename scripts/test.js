// `npm test`: builds, then runs jest with this command's arguments.
'use strict';
const { build } = require('./lib/build');
const { buildConfluentClient } = require('./lib/dependencies');
const { unmetPrerequisites } = require('./lib/prerequisites');
const { ScriptError, main, packageFile, runInForeground, say } = require('./lib/system');
const { testsUseConfluent } = require('./lib/test-client');

main(async () => {
  const skipped = unmetPrerequisites()
    .flatMap(({ missing, debian, files }) => [
      `${files.length} test files cannot run without ${missing}.`,
      `On Debian or Ubuntu: sudo apt-get install ${debian}`,
      ...files.map((file) => `  ${file}`),
    ])
    .join('\n');
  if (skipped && process.env.CI === 'true') {
    throw new ScriptError(`with CI=true no test may be skipped.\n${skipped}`);
  }
  const confluent = testsUseConfluent();
  await build();
  if (confluent) await buildConfluentClient();
  const jest = [packageFile('jest/bin/jest.js'), ...process.argv.slice(2)];
  process.exitCode = runInForeground(process.execPath, jest);
  const rule = '!'.repeat(80);
  if (skipped) say(`TESTS WERE SKIPPED\n${rule}\n${skipped}\n${rule}`);
});
