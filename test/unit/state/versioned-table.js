// An app that keeps its input in a versioned table with a changelog of its own.
const { StreamsBuilder } = require('streambed');
const { text } = require('../dsl/support');

const HISTORY_MS = 60_000;

function versionedTable(id, store) {
  const builder = new StreamsBuilder();
  builder
    .stream(`${id}-in`, text)
    .toTable({ store: { name: 'versions', historyRetentionMs: HISTORY_MS, ...store } });
  return builder.build();
}

/** 6,000 versions of one key, over ten times the table's history retention. */
function churn(round) {
  return Array.from({ length: 6000 }, (_, index) => ({
    key: 'hot',
    value: `${round}.${index}`,
    timestamp: (round * 6000 + index + 1) * 100,
  }));
}

function versionsIn(app, keys = ['cold', 'hot']) {
  const store = app.store('versions', { kind: 'versioned' });
  return keys.flatMap((key) =>
    Array.from(store.versions(key), ({ timestamp, value }) => `${key} ${timestamp} ${value}`),
  );
}

module.exports = { HISTORY_MS, churn, versionedTable, versionsIn };
