'use strict';
const fs = require('node:fs');
const path = require('node:path');
const { RocksDB, WriteBatch } = require('streambed/rocksdb');
const { run, seededRandom, temporaryDirectory } = require('../../support');

const MIB = 2 ** 20;

/** Gives an `open(options, directory)` whose databases are closed after each test. */
function databases() {
  const opened = [];
  afterEach(() => Promise.allSettled(opened.splice(0).map((db) => db.close())));
  return async (options, directory = temporaryDirectory()) => {
    const db = await RocksDB.open(directory, options);
    opened.push(db);
    return Object.assign(db, { directory });
  };
}

function coded(code, text = '') {
  // Messages quote a path, which doubles its backslashes.
  const shown = path.isAbsolute(text) ? text.replaceAll('\\', '\\\\') : text;
  return expect.objectContaining({ code, message: expect.stringContaining(shown) });
}

const keyOf = (index) => String(index).padStart(8, '0');
const keysOf = (entries) => Array.from(entries, ([key]) => key.toString());
const textOf = (entries) => Array.from(entries, ([key, value]) => `${key}=${value}`);

/** Puts `count` keys, each with the same incompressible value. */
function fill(db, count, { from = 0, valueBytes = 100 } = {}) {
  const value = seededRandom(from).bytes(valueBytes);
  const batch = new WriteBatch();
  for (let index = from; index < from + count; index++) batch.put(keyOf(index), value);
  db.write(batch);
}

function filesIn(directory, pattern) {
  return fs
    .readdirSync(directory)
    .filter((name) => pattern.test(name))
    .sort()
    .map((name) => path.join(directory, name));
}

/** The `name=value` lines of the latest OPTIONS file, which is RocksDB's own account. */
function optionsFile(directory) {
  const text = fs.readFileSync(filesIn(directory, /^OPTIONS-\d+$/).at(-1), 'utf8');
  return text.split('\n').map((line) => line.trim());
}

const SCENARIOS = path.join(__dirname, 'scenarios.js');

/** Runs a function of scenarios.js in a process of its own. */
function runScenario(name, directory = temporaryDirectory()) {
  return run(process.execPath, ['--expose-gc', SCENARIOS, name, directory]);
}

const CLEAN_EXIT = { status: 0, signal: null, stderr: '' };
/** Of a process that sends itself SIGKILL. */
const KILLED =
  process.platform === 'win32' ? { status: 1, stderr: '' } : { signal: 'SIGKILL', stderr: '' };

module.exports = {
  CLEAN_EXIT,
  KILLED,
  MIB,
  SCENARIOS,
  coded,
  databases,
  filesIn,
  fill,
  keyOf,
  keysOf,
  optionsFile,
  runScenario,
  textOf,
};
