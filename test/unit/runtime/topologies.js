// Topologies that tests and their child processes share. Each takes the application's id, which
// also starts the names of its topics.
const { createHash } = require('node:crypto');
const { Serdes, StreamsBuilder, Windows } = require('streambed');

const text = { key: Serdes.string, value: Serdes.string };

function block(ms) {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);
}

/** Counts `in` by key into the store `counts` and the topic `out`. The value "sleep N" takes N ms. */
function counting(id, { store, globalTopic, onRecord = () => undefined } = {}) {
  const builder = new StreamsBuilder();
  if (globalTopic) builder.globalTable(globalTopic, { ...text, store: 'global' });
  builder
    .stream(`${id}-in`, text)
    .peek((key, value, record) => {
      if (value.startsWith('sleep ')) block(Number(value.slice(6)));
      onRecord(key, value, record);
    })
    .groupByKey()
    .count({ store: { name: 'counts', ...store } })
    .toStream()
    .to(`${id}-out`);
  return builder.build();
}

/** Counts `in` by value, through a repartition, into the store `counts`. */
function regrouping(id, { onRecord = () => undefined } = {}) {
  const builder = new StreamsBuilder();
  builder
    .stream(`${id}-in`, text)
    .peek(onRecord)
    .groupBy((_key, value) => value, { key: Serdes.string })
    .count({ store: 'counts' });
  return builder.build();
}

/** Counts `in` by key and hour, with no grace, into the store `counts`. */
function hourlyCounts(id) {
  const builder = new StreamsBuilder();
  builder
    .stream(`${id}-in`, text)
    .groupByKey()
    .windowedBy(Windows.tumbling({ sizeMs: 3_600_000, graceMs: 0 }))
    .count({ store: 'counts' });
  return builder.build();
}

/** As `regrouping`, and also writes each second's final counts to `out`, which needs watermarks. */
function windowing(id) {
  const builder = new StreamsBuilder();
  const groups = builder
    .stream(`${id}-in`, text)
    .groupBy((_key, value) => value, { key: Serdes.string });
  groups.count({ store: 'counts' });
  groups
    .windowedBy(Windows.tumbling({ sizeMs: 1000, graceMs: 0 }), { emit: 'final' })
    .count({ store: 'seconds' })
    .toStream()
    .map(({ key, window }, count) => [`${key}@${window.start}`, `${count}`], text)
    .to(`${id}-out`);
  return builder.build();
}

/**
 * For values that number each key's records from 0. `next` stops at the first one that was lost,
 * and `applied` also counts repeats.
 */
function tally(grouped, store) {
  return grouped.aggregate(
    () => ({ next: 0, applied: 0 }),
    (_key, value, { next, applied }) => ({
      next: Number(value) === next ? next + 1 : next,
      applied: applied + 1,
    }),
    { value: Serdes.json(), store },
  );
}

const LOGGED_KINDS = [true, false].flatMap((persistent) =>
  [true, false].flatMap((caching) =>
    [true, false].map((timestamped) => ({
      name: [
        persistent ? 'persistent' : 'memory',
        caching ? 'cached' : 'uncached',
        timestamped ? 'timestamped' : 'plain',
      ].join('-'),
      persistent,
      caching,
      timestamped,
    })),
  ),
);

/** Reads "void" as null, changes every other value and time, and drops "late". */
const choosy = {
  key: Serdes.string,
  value: {
    serialize: (value) => Buffer.from(value),
    deserialize: (bytes) => (`${bytes}` === 'void' ? null : `${bytes}`.toUpperCase()),
  },
  timestamp: (_key, value, { timestamp }) => (value === 'LATE' ? -1 : timestamp + 7),
};

function everyKind(id, { kinds = LOGGED_KINDS, pauseMs = 0 } = {}) {
  const builder = new StreamsBuilder();
  const events = builder.stream(`${id}-in`, text).peek(() => block(pauseMs));
  for (const kind of [...kinds, { name: 'unlogged', logging: false }]) {
    tally(events.groupByKey(), kind);
  }
  builder.table(`${id}-rows`, { ...choosy, store: 'source-table', reuseSourceTopic: true });
  builder.table(`${id}-rows-too`, { ...choosy, store: 'logged-table', reuseSourceTopic: false });
  return builder.build();
}

function noise(seed, outputLength) {
  return createHash('shake256', { outputLength }).update(seed).digest();
}

/** Keeps 4 KiB that cannot be compressed for each key. */
function bulky(id) {
  const builder = new StreamsBuilder();
  builder
    .stream(`${id}-in`, text)
    .mapValues((value, key) => noise(`${key} ${value}`, 4096), { value: Serdes.bytes })
    .toTable({ store: 'bulk' });
  return builder.build();
}

module.exports = {
  LOGGED_KINDS,
  block,
  bulky,
  choosy,
  counting,
  everyKind,
  hourlyCounts,
  noise,
  regrouping,
  tally,
  text,
  windowing,
};
