// Aggregations, whose totals list the ids of their events.
const { Serdes, Windows } = require('streambed');
const { GRACE_MS, TICK_MS, json } = require('./input');
const { byKey, expectResults, idsOf, normalized, onTime, tableOf } = require('./judging');

const SPAN_MS = 4 * TICK_MS;
const nameOf = (key, start, end) => `${key} ${start} ${end}`;
const add = (_key, { id }, ids) => [...ids, id];
const merge = (_key, left, right) => [...left, ...right];

/** Its grace is so short that many events are late for some of their windows. */
function hopping(advanceMs) {
  return {
    windows: Windows.hopping({ sizeMs: SPAN_MS, advanceMs, graceMs: TICK_MS }),
    model(events) {
      const rows = {};
      const times = [];
      for (const { id, key, partition, timestamp } of events) {
        times[partition] = Math.max(times[partition] ?? 0, timestamp);
        const last = timestamp - (timestamp % advanceMs);
        for (let start = last; start + SPAN_MS > timestamp; start -= advanceMs) {
          if (start + SPAN_MS + TICK_MS > times[partition])
            (rows[nameOf(key, start, start + SPAN_MS)] ??= []).push(id);
        }
      }
      return rows;
    },
  };
}

const sliding = {
  windows: Windows.sliding({ differenceMs: SPAN_MS, graceMs: GRACE_MS }),
  /** So a repeated event can reach a window next to its own. */
  copiesTotals: true,
  model(events) {
    const rows = {};
    for (const [key, own] of byKey(onTime(events))) {
      for (const start of own.flatMap(({ timestamp }) => [timestamp - SPAN_MS, timestamp + 1])) {
        const end = start + SPAN_MS;
        const inside = own.filter(({ timestamp }) => start <= timestamp && timestamp <= end);
        if (inside.length > 0) rows[nameOf(key, start, end)] = idsOf(inside);
      }
    }
    return rows;
  },
};

const session = {
  windows: Windows.session({ gapMs: SPAN_MS, graceMs: GRACE_MS }),
  mergers: [merge],
  model(events) {
    const rows = {};
    for (const [key, own] of byKey(onTime(events))) {
      const rest = own.toSorted((a, b) => a.timestamp - b.timestamp);
      while (rest.length > 0) {
        const run = [rest.shift()];
        while (rest[0]?.timestamp <= run.at(-1).timestamp + SPAN_MS) run.push(rest.shift());
        rows[nameOf(key, run[0].timestamp, run.at(-1).timestamp)] = idsOf(run);
      }
    }
    return rows;
  },
};

const named = (table) =>
  table.toStream().selectKey(({ key, window }) => nameOf(key, window.start, window.end));

const lacking = (rows, expected) =>
  expected.filter(([name, ids]) => !ids.every((id) => rows[name]?.includes(id)));

function judgeWindows({ model, copiesTotals }, mode) {
  return ({ outputs, input, exact }) => {
    const expected = normalized(Object.entries(model(input.events)), exact);
    const results = normalized(outputs, exact);
    if (copiesTotals && !exact) expect(lacking(tableOf(results), expected)).toEqual([]);
    // Repeated input can meet a row that is ahead of it, whose time makes suppress send early.
    else if (mode === 'suppressed' && !exact)
      expect(tableOf(results)).toMatchObject(tableOf(expected));
    else if (mode !== 'updates') expectResults(results, expected, exact);
    else expect(tableOf(results)).toEqual(tableOf(expected));
  };
}

function aggregation(kind, mode) {
  return {
    build({ timed, store }) {
      const table = timed()
        .groupByKey()
        .windowedBy(kind.windows, { emit: mode === 'final' ? 'final' : 'updates' })
        .aggregate(() => [], add, ...(kind.mergers ?? []), { ...json, store: store('windows') });
      if (mode !== 'suppressed') return named(table);
      const buffer = store('buffer', { canCache: false });
      return named(table.suppress({ until: 'window-closes', store: buffer }));
    },
    judge: judgeWindows(kind, mode),
  };
}

const KINDS = { tumbling: hopping(SPAN_MS), hopping: hopping(2 * TICK_MS), sliding, session };

const WINDOW_FAMILIES = {
  ...Object.fromEntries(
    Object.entries(KINDS).flatMap(([name, kind]) =>
      ['updates', 'final'].map((mode) => [`${name}-${mode}`, aggregation(kind, mode)]),
    ),
  ),
  'hopping-suppressed': aggregation(KINDS.hopping, 'suppressed'),
  'session-suppressed': aggregation(session, 'suppressed'),

  'time-limit': {
    build: ({ timed, store }) =>
      timed()
        .groupByKey()
        .aggregate(() => [], add, { value: Serdes.json(), store: store('totals') })
        .suppress({
          until: 'time-limit',
          timeLimitMs: SPAN_MS,
          store: store('buffer', { canCache: false }),
        })
        .toStream(),
    judge({ outputs, input, exact }) {
      const totals = [...byKey(input.events)].map(([key, own]) => [key, idsOf(own)]);
      expect(tableOf(normalized(outputs, exact))).toEqual(tableOf(totals));
      if (exact) expect(new Set(outputs.map(String)).size).toBe(outputs.length);
    },
  },

  cogroup: {
    build: ({ side, store }) =>
      named(
        side('left')
          .groupByKey()
          .cogroup(add)
          .cogroup(side('right').groupByKey(), add)
          .windowedBy(KINDS.tumbling.windows, { emit: 'final' })
          .aggregate(() => [], { ...json, store: store('windows') }),
      ),
    judge: judgeWindows(KINDS.tumbling, 'final'),
  },
};

module.exports = { WINDOW_FAMILIES };
