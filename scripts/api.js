// `npm run api`: rewrites the reports under api/.
'use strict';
const { reportApi } = require('./lib/api-report');
const { compileTypeScript } = require('./lib/build');
const { installPackages } = require('./lib/dependencies');
const { main } = require('./lib/system');

main(async () => {
  await installPackages();
  await compileTypeScript();
  if (!reportApi({ update: true })) process.exitCode = 1;
});
