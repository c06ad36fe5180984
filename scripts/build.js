'use strict';
const { buildAddon } = require('./lib/addon');
const { main, step } = require('./lib/system');

main(async () => {
  await buildAddon();
  await step('compiling TypeScript', process.execPath, [require.resolve('typescript/bin/tsc')]);
});
