// Tells binding.gyp and CMakeLists.txt what the addon is made of, so that they share one list.
'use strict';
const { filesUnder } = require('./lib/system');
const { vendorPrefix } = require('./lib/vendor');

/** @returns {string[]} */
function sources() {
  return filesUnder('native').filter(
    (file) => file.endsWith('.cc') && !file.startsWith('native/vendor/'),
  );
}

console.log(process.argv[2] === 'vendor' ? vendorPrefix() : sources().join('\n'));
