// Brings a checkout, fresh or not, to the state that a command needs.
'use strict';
const { buildAddon } = require('./addon');
const { buildKafkaClient, installPackages } = require('./dependencies');
const { packageFile, step } = require('./system');

/** The directories with a tsconfig.json whose programs use the library, and compile into out/. */
const PROGRAMS = ['examples', 'bench'];

/**
 * Compiles lib/ into dist/, then the given programs.
 * @param {string[]} [programs]
 */
async function compileTypeScript(programs = []) {
  const tsc = [packageFile('typescript/bin/tsc'), '--build', '.', ...programs];
  await step('compiling TypeScript', process.execPath, tsc);
}

/** @param {{ programs?: string[], kafkaClient?: boolean }} [parts] Everything by default. */
async function build({ programs = PROGRAMS, kafkaClient = true } = {}) {
  await installPackages();
  await buildAddon();
  await compileTypeScript(programs);
  if (kafkaClient) await buildKafkaClient();
}

module.exports = { PROGRAMS, build, compileTypeScript };
