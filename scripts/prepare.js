// npm runs this in its clone of a git URL, before it packs that. install.js then builds the addon.
'use strict';
const fs = require('node:fs');
const { compileTypeScript } = require('./lib/build');
const { installPackages } = require('./lib/dependencies');
const { main, packageFile } = require('./lib/system');

main(async () => {
  if (!fs.existsSync(packageFile('typescript'))) await installPackages();
  await compileTypeScript();
});
