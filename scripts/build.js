// `npm run build`
'use strict';
const { build } = require('./lib/build');
const { main } = require('./lib/system');

main(build);
