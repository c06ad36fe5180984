// A small real app for these tests: it keeps the last value of each key of `in` in one store.
'use strict';
const { createHash } = require('node:crypto');
const { KafkaStreams, Serdes, StreamsBuilder } = require('streambed');
const { temporaryDirectory } = require('../../support');

const text = { key: Serdes.string, value: Serdes.string };
/** A store's name, as odd as Kafka's rules allow. */
const ODD_NAME = `-.__proto__..9_total-${'X'.repeat(150)}.`;
const made = [];

/** With a `cluster` it runs on that, through `intercept`, and otherwise on the embedded log. */
function createApp({ store = 'rows', partitions = 1, tune, cluster, intercept, ...options } = {}) {
  const builder = new StreamsBuilder();
  const table = builder
    .stream('in', text)
    .groupByKey()
    .reduce((_old, value) => value, { store });
  const warnings = [];
  const all = {
    applicationId: 'app',
    stateDir: options.stateDir ?? temporaryDirectory(),
    topics: { in: { partitions } },
    logger: { info() {}, warn: (message) => warnings.push(message) },
    rocksdbConfigSetter: tune && { setConfig: (_name, rocksdb) => tune(rocksdb) },
    ...options,
  };
  const openLog = cluster && (async (config) => cluster.connect({ ...config, intercept }));
  const app = new KafkaStreams(builder.build(), all, openLog);
  made.push(app);
  return { app, table, warnings, stateDir: all.stateDir };
}

async function startApp(options) {
  const created = createApp(options);
  await created.app.start();
  return created;
}

async function closeApps() {
  await Promise.all(made.splice(0).map((app) => app.close()));
}

const keyAt = (index) => `key-${String(index).padStart(6, '0')}`;

/** Text that hardly compresses. */
const valueAt = (index, bytes = 100) =>
  createHash('shake128', { outputLength: bytes })
    .update(`${index}`)
    .digest('base64')
    .slice(0, bytes);

/** Sends the rows from `from` up to `to`. */
function send(app, from, to, bytes) {
  const input = app.input('in', text);
  return Promise.all(
    Array.from({ length: to - from }, (_, at) =>
      input.send(keyAt(from + at), valueAt(from + at, bytes)),
    ),
  );
}

async function feed(app, from, to, bytes) {
  await send(app, from, to, bytes);
  await app.drain();
}

/** The first `count` rows, as a store gives them. */
const rows = (count, bytes) =>
  Array.from({ length: count }, (_, index) => [keyAt(index), valueAt(index, bytes)]);

module.exports = {
  ODD_NAME,
  closeApps,
  createApp,
  feed,
  keyAt,
  rows,
  send,
  startApp,
  text,
  valueAt,
};
