// `npm start`: the word-count example.
'use strict';
const path = require('node:path');
const { build } = require('./lib/build');
const { main, root } = require('./lib/system');

main(async () => {
  const kafkaClient = process.argv.some((argument) => /^--brokers(=|$)/.test(argument));
  await build({ programs: ['examples'], kafkaClient });
  // npm runs scripts in the checkout's root, but paths are relative to where the user typed them.
  process.chdir(process.env.INIT_CWD ?? '.');
  // In this process, so that a signal sent to it reaches the app.
  require(path.join(root, 'out', 'examples', 'word-count.js'));
});
