// An app that writes each record to one store of every kind.
const { Stores, StreamsBuilder } = require('streambed');
const { text } = require('../dsl/support');

const retentionMs = 200_000;

/** Each store gets `common`, and then the options under its name. */
function everyKind(topic, { common, ...own } = {}) {
  const define = (kind, name, options) =>
    Stores[own[name]?.as ?? kind](name, { ...text, ...common, ...(own[name]?.options ?? options) });
  const stores = [
    define('keyValue', 'ttl', { ttlMs: retentionMs }),
    define('window', 'windows', { sizeMs: 10, retentionMs, timestamped: true, caching: true }),
    define('window', 'duplicates', { sizeMs: 10, retentionMs, duplicates: true }),
    define('session', 'sessions', { retentionMs }),
    define('versioned', 'versions', { historyRetentionMs: retentionMs }),
  ];
  const processor = (context) => ({
    process(key, value, { timestamp }) {
      const [ttl, windows, duplicates, sessions, versions] = stores.map((s) => context.store(s));
      ttl.put(key, value);
      windows.put(key, timestamp, value);
      duplicates.put(key, timestamp, value);
      sessions.put(key, { start: timestamp - 1, end: timestamp }, value);
      versions.put(key, value);
    },
  });
  const builder = new StreamsBuilder();
  builder.stream(topic, text).process(processor, { stores });
  return builder.build();
}

const INPUT = [
  { key: 'old', value: 'expired', timestamp: 1000 },
  { key: 'a', value: 'first', timestamp: 900_000 },
  { key: 'a\0', value: 'neighbour', timestamp: 900_000 },
  { key: 'a', value: 'second', timestamp: 1_000_000 },
];

const WINDOWS = ['a 900000 first', 'a 1000000 second', 'a\0 900000 neighbour'];
/** After INPUT. */
const CONTENTS = {
  ttl: ['a second', 'a\0 neighbour'],
  windows: WINDOWS,
  duplicates: WINDOWS,
  sessions: WINDOWS,
  versions: ['a 900000 first', 'a 1000000 second', 'old 1000 expired'],
};

function contentsOf(app) {
  const windowed = (name, kind, time) =>
    Array.from(
      app.store(name, { kind }).all(),
      ([{ key, window }, value]) => `${key} ${window[time]} ${value}`,
    );
  const versions = app.store('versions', { kind: 'versioned' });
  return {
    ttl: Array.from(app.store('ttl').all(), (row) => row.join(' ')),
    windows: windowed('windows', 'window', 'start'),
    duplicates: windowed('duplicates', 'window', 'start'),
    sessions: windowed('sessions', 'session', 'end'),
    versions: ['a', 'old'].flatMap((key) =>
      Array.from(versions.versions(key), ({ timestamp, value }) => `${key} ${timestamp} ${value}`),
    ),
  };
}

/** The stored fixtures were written with this, and their changelogs are never trimmed. */
const KEEP_CHANGELOGS = { internalTopics: { extraRetentionMs: 2 ** 52 } };

module.exports = { CONTENTS, INPUT, KEEP_CHANGELOGS, contentsOf, everyKind };
