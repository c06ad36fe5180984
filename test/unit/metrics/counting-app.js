// An exactly-once app that counts each key, in values padded so that its store soon takes room.
// Run as a program, it counts round after round until it fails, and prints what it knew then.
'use strict';
const { KafkaStreams, StreamsBuilder } = require('streambed');
const { keyAt, text } = require('./apps');

const KEYS = 2000;

/** With `compacting`, each commit is soon flushed, and each flush rewrites all the rows. */
function countingApp({ logging, compacting = false, ...options }) {
  const builder = new StreamsBuilder();
  builder
    .stream('in', text)
    .groupByKey()
    .aggregate(
      () => '0',
      (_key, _value, count) => String(Number(count) + 1).padEnd(1000),
      { value: text.value, store: { name: 'counts', logging } },
    );
  const warnings = [];
  const app = new KafkaStreams(builder.build(), {
    applicationId: 'app',
    guarantee: 'exactly-once',
    commitIntervalMs: 5000,
    flushIntervalMs: compacting ? 10 : 3_600_000,
    logger: { info() {}, warn: (message) => warnings.push(message) },
    rocksdbConfigSetter: {
      setConfig(_name, rocksdb) {
        rocksdb.compression = 'none';
        if (compacting) rocksdb.level0FileNumCompactionTrigger = 1;
      },
    },
    ...options,
  });
  return { app, warnings };
}

/** One record for each key from `from` up to `to`, all in one batch. */
function sendRound(app, to, from = 0) {
  const input = app.input('in', text);
  return Promise.all(
    Array.from({ length: to - from }, (_, at) => input.send(keyAt(from + at), 'x')),
  );
}

const countsOf = (app) => Array.from(app.store('counts').all(), ([, count]) => Number(count));

async function countUntilFailure({ keys, ...options }) {
  const { app } = countingApp(options);
  const failed = new Promise((resolve) => app.on('error', resolve));
  await app.start();
  let sent = 0;
  try {
    for (;;) {
      await sendRound(app, keys);
      sent++;
      await app.drain();
    }
  } catch (error) {
    await app.close();
    const { code, message } = app.state === 'failed' ? await failed : error;
    console.log(JSON.stringify({ sent, code, message, stores: app.metrics().stores }));
  }
}

if (require.main === module) countUntilFailure(JSON.parse(process.argv[2]));

module.exports = { KEYS, countingApp, countsOf, sendRound };
