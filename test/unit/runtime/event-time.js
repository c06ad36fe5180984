// What the tests of event time share, on any log.
const { Serdes, StreamsBuilder, Windows } = require('streambed');
const { text } = require('./topologies');

const MINUTE_MS = 60_000;
const HOUR_MS = 60 * MINUTE_MS;
/** A whole hour, long ago. */
const PAST_MS = 1_680_001_200_000 - (1_680_001_200_000 % HOUR_MS);

/** Counts the topic `in` in the store `counts`. With `regroup`, the values become the keys. */
function windowedCount(rig, { sizeMs, graceMs = 0, regroup = false, retentionMs, ...options }) {
  const builder = new StreamsBuilder();
  const input = builder.stream(rig.topic('in'), text);
  (regroup ? input.groupBy((_key, value) => value, text) : input.groupByKey())
    .windowedBy(Windows.tumbling({ sizeMs, graceMs }), options)
    .count({ store: { name: 'counts', retentionMs } })
    .toStream()
    .map(({ key, window }, count) => [`${key}@${window.start}`, String(count)], text)
    .to(rig.topic('out'), { key: Serdes.string, value: Serdes.string });
  return builder.build();
}

/** The last count of each window in the topic `out`, by `<key>@<start>`. */
async function countsOf(rig) {
  const records = await rig.read('out');
  return Object.fromEntries(records.map(({ key, value }) => [String(key), Number(value)]));
}

/** Hooks that keep the partitions which `matches` chooses unread until `release`. */
function unread(matches) {
  const waiting = new Set();
  const gate = {
    release() {
      gate.isReleased = true;
      for (const wake of waiting) wake();
    },
    hooks: {
      open(proceed, from, wake) {
        const source = proceed();
        if (!matches(from)) return source;
        waiting.add(wake);
        return {
          read: () => (gate.isReleased ? source.read() : undefined),
          close: () => source.close(),
        };
      },
    },
  };
  return gate;
}

module.exports = { HOUR_MS, MINUTE_MS, PAST_MS, countsOf, unread, windowedCount };
