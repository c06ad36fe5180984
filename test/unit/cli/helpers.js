'use strict';
const { createHash } = require('node:crypto');
const fs = require('node:fs');
const path = require('node:path');
const { Readable, Writable } = require('node:stream');
const { KafkaStreams, Serdes, StreamsBuilder } = require('streambed');
const { RocksDB } = require('streambed/rocksdb');
const { main } = require('../../../dist/cli/main');
const { Terminal } = require('../../../dist/cli/terminal');
const { openEmbeddedAdmin } = require('../../../dist/log/embedded/admin');
const { temporaryDirectory } = require('../../support');
const manifest = require('../../../package.json');

const BIN = path.resolve(__dirname, '../../..', manifest.bin.streambed);
const text = { key: Serdes.string, value: Serdes.string };
const quiet = { info: () => undefined, warn: () => undefined };

/** Runs the command in this process. With `answers` it has a terminal, on which they are typed. */
async function cli(stateDir, args, { answers, stdout } = {}) {
  const output = { stdout: '', stderr: '' };
  const isTTY = answers !== undefined;
  const collector = (name) =>
    new Writable({
      write(chunk, _encoding, done) {
        output[name] += chunk;
        done();
      },
    });
  const terminal = new Terminal({
    stdin: Object.assign(Readable.from((answers ?? []).map((line) => `${line}\n`)), { isTTY }),
    stdout: stdout ?? collector('stdout'),
    stderr: Object.assign(collector('stderr'), { isTTY }),
  });
  const [command, ...rest] = typeof args === 'string' ? args.split(' ') : args;
  const status = await main([command, '--state-dir', stateDir, ...rest], terminal);
  const lines = output.stdout.split('\n').slice(0, -1);
  const json = rest.includes('--json') ? lines.map((line) => JSON.parse(line)) : undefined;
  return { status, ...output, lines, json };
}

/** Counts the values of `topic` in the store "counts", which lies behind a repartition. */
function counting(topic = 'words', store = {}) {
  return (builder) =>
    builder
      .stream(topic, text)
      .groupBy((_key, word) => word, { key: Serdes.string, name: 'bywords' })
      .count({ store: { name: 'counts', ...store } });
}

/** Keeps each key's last value in the store "rows", which has a changelog of its own. */
function keeping(topic = 'words', { store, ...options } = {}) {
  return (builder) =>
    builder.table(topic, {
      ...text,
      reuseSourceTopic: false,
      ...options,
      store: { name: 'rows', caching: false, ...store },
    });
}

async function startApp(define, options) {
  const builder = new StreamsBuilder();
  define(builder);
  const app = new KafkaStreams(builder.build(), {
    applicationId: 'shop',
    logger: quiet,
    ...options,
  });
  await app.start();
  return app;
}

/** `records` are [key, value, timestamp]. */
async function feed(app, records, topic = 'words', serdes = text) {
  const input = app.input(topic, serdes);
  await Promise.all(
    records.map(([key, value, timestamp]) => input.send(key, value, { timestamp })),
  );
  await app.drain();
}

/** Runs an app over the records, stops it, and returns its state directory. */
async function runApp(define, records, { topic = 'words', partitions = 1, serdes, ...rest } = {}) {
  const options = { stateDir: temporaryDirectory(), topics: { [topic]: { partitions } }, ...rest };
  const app = await startApp(define, options);
  try {
    await feed(app, records, topic, serdes);
  } finally {
    await app.close();
  }
  return options.stateDir;
}

/** A module for `plan`. `define` is source code that may call `counting` and `keeping`. */
function releaseSource(define, options) {
  return `
    const { Serdes, StreamsBuilder } = require(${JSON.stringify(require.resolve('streambed'))});
    const text = { key: Serdes.string, value: Serdes.string };
    ${counting}
    ${keeping}
    const builder = new StreamsBuilder();
    (${define})(builder);
    module.exports = {
      topology: builder.build(),
      options: ${JSON.stringify({ applicationId: 'shop', ...options })},
    };`;
}

/** Lends the embedded log of a stopped app. */
async function withLog(stateDir, use, { readOnly = false } = {}) {
  const directory = path.join(stateDir, '@log');
  const log = await openEmbeddedAdmin({
    directory,
    applicationId: 'shop',
    logger: quiet,
    readOnly,
  });
  try {
    return await use(log);
  } finally {
    await log.close();
  }
}

function contentsOf(stateDir) {
  const list = async (log) => ({
    topics: (await log.listTopics()).sort(),
    groups: await log.listGroups(),
  });
  return withLog(stateDir, list, { readOnly: true });
}

/** Changes a stopped app's store behind its back. */
async function tamper(directory, change) {
  const db = await RocksDB.open(directory, { createIfMissing: false });
  try {
    await change(db);
  } finally {
    await db.close();
  }
}

function editCheckpoint(directory, edit) {
  return tamper(directory, (db) => {
    const family = db.columnFamily('streambed');
    const checkpoint = JSON.parse(family.get('checkpoint'));
    edit(checkpoint);
    family.put('checkpoint', JSON.stringify(checkpoint));
  });
}

/** A row of a timestamped store. */
function stamped(value, timestamp) {
  const row = Buffer.concat([Buffer.alloc(8), Buffer.from(value)]);
  row.writeBigInt64BE(BigInt(timestamp));
  return row;
}

/** Every file under a directory, with its time and content. */
function fingerprint(directory) {
  return fs
    .readdirSync(directory, { recursive: true })
    .sort()
    .map((name) => {
      const file = path.join(directory, name);
      const status = fs.statSync(file);
      const content = status.isFile() ? fs.readFileSync(file) : '';
      return [name, status.mtimeMs, createHash('sha256').update(content).digest('hex')];
    });
}

/** The differences that verify reported, as "key kind excuse". */
function differencesOf({ json }) {
  return json.flatMap(({ differences }) =>
    differences.map(({ key, kind, excuse }) => [key, kind, excuse ?? []].flat().join(' ')),
  );
}

/** What reset means to do with each topic. */
function rulingsOf({ json }) {
  const topics = json.filter(({ type }) => type === 'topic');
  return Object.fromEntries(topics.map(({ name, action }) => [name, action]));
}

module.exports = {
  BIN,
  cli,
  contentsOf,
  counting,
  differencesOf,
  editCheckpoint,
  feed,
  fingerprint,
  keeping,
  quiet,
  releaseSource,
  rulingsOf,
  runApp,
  stamped,
  startApp,
  tamper,
  text,
  withLog,
};
