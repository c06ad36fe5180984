// Tells binding.gyp and CMakeLists.txt what the addon is made of, so that they share one list.
'use strict';
const { addonSources } = require('./lib/addon');
const { vendorPrefix } = require('./lib/vendor');

console.log(process.argv[2] === 'vendor' ? vendorPrefix() : addonSources().join('\n'));
