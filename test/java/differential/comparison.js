// Makes two results comparable, by the normalisations and the refusals that differences.js lists.
'use strict';
const { isDeepStrictEqual } = require('node:util');

/** How far from the end of a changelog key a window's start, or a session's end, begins. */
const TIME_FROM_END = { window: 12, session: 16 };

/** Such a delete has its row's time, which is past that of every record before it. */
function withoutClockDeletes(records, { kind }) {
  let storeTime = -1;
  return records.filter(([hex, value, timestamp]) => {
    const key = Buffer.from(hex, 'hex');
    const time = Number(key.readBigInt64BE(key.length - TIME_FROM_END[kind.type]));
    const movesTime = time > storeTime;
    storeTime = Math.max(storeTime, time);
    return !(movesTime && value === null && timestamp === time);
  });
}

function withoutIdleDeletes(records) {
  const live = new Set();
  return records.filter(([key, value]) => (value === null ? live.delete(key) : live.add(key)));
}

/** A repeat has the value of its key's latest version, and that version's time in a header. */
function withoutRepeatedVersions(records) {
  const latest = new Map();
  return records.filter(([key, value, timestamp, headers]) => {
    const header = headers.find(([name]) => name === 'streambed.version');
    if (header) {
      const time = Number(Buffer.from(header[1], 'hex').readBigInt64BE());
      return !isDeepStrictEqual(latest.get(key), { value, time });
    }
    if (timestamp >= (latest.get(key)?.time ?? 0)) latest.set(key, { value, time: timestamp });
    return true;
  });
}

function withoutRejectedVersions(records, { kind }) {
  let storeTime = -1;
  return records.filter(([, , timestamp]) => {
    storeTime = Math.max(storeTime, timestamp);
    return timestamp >= storeTime - kind.historyRetentionMs;
  });
}

const withoutTimestamps = (records) =>
  records.map(([key, value, , headers]) => [key, value, null, headers]);
const byKey = (records) => records.toSorted(([a], [b]) => (a < b ? -1 : Number(a > b)));

const isVersioned = ({ kind }) => kind.type === 'versioned';
const isSuppressBuffer = ({ kind }) => kind.timeIndex === 'value-end';

/** Each edits `ours`, `theirs` or both, in the changelogs of the stores that it `fits`. */
const NORMALISATIONS = [
  {
    id: 'clockDeletes',
    fits: ({ kind, caching }) => caching && kind.type in TIME_FROM_END,
    ours: withoutClockDeletes,
  },
  {
    id: 'idleDeletes',
    fits: (store) =>
      isSuppressBuffer(store) || (store.caching && /^(final|own)\d+$/.test(store.name)),
    theirs: withoutIdleDeletes,
  },
  {
    id: 'bufferTimestamps',
    fits: (store) => isSuppressBuffer(store) || store.name.endsWith('-Buffer'),
    ours: withoutTimestamps,
    theirs: withoutTimestamps,
  },
  { id: 'repeatedVersions', fits: isVersioned, ours: withoutRepeatedVersions },
  { id: 'rejectedVersions', fits: isVersioned, theirs: withoutRejectedVersions },
  { id: 'bufferOrder', fits: isSuppressBuffer, ours: byKey, theirs: byKey },
];

/**
 * Returns `[ours, theirs]` in one shape. A normalisation is given to `exempt` only if a changelog
 * would differ without it.
 */
function comparable(ours, theirs, exempt) {
  const results = [ours, theirs].map(({ description, topics, calls, error }) => ({
    description,
    topics: { ...topics },
    calls,
    error,
  }));
  for (const [topic, store] of Object.entries(ours.stores)) {
    const written = results.map(({ topics }) => topics[topic] ?? []);
    const edited = (normalisations) =>
      ['ours', 'theirs'].map((side, index) =>
        normalisations.reduce(
          (records, each) => each[side]?.(records, store) ?? records,
          written[index],
        ),
      );
    let needed = NORMALISATIONS.filter(({ fits }) => fits(store));
    for (const candidate of needed) {
      const others = needed.filter((each) => each !== candidate);
      if (isDeepStrictEqual(...edited(others))) needed = others;
    }
    for (const { id } of needed) exempt(id);
    for (const [index, records] of edited(needed).entries()) results[index].topics[topic] = records;
  }
  return results;
}

function isVersionedCogroupRefusal({ steps }, { error }) {
  if (!error?.includes('suppress() is only supported for non-versioned KTables')) return false;
  const makers = steps.flatMap((step) =>
    Array(step.resultCount ?? (step.gives ? 1 : 0)).fill(step),
  );
  const hasVersionedAbove = (step) =>
    step !== undefined &&
    (step.store?.historyRetentionMs !== undefined ||
      [step.from, step.other].some((index) => hasVersionedAbove(makers[index])));
  const isSuchCogroup = (step) =>
    /^(filter|filterNot|mapValues)$/.test(step.op)
      ? !step.store && isSuchCogroup(makers[step.from])
      : /^(cogrouped|windowedCogrouped)$/.test(step.on) && hasVersionedAbove(step);
  return steps.some(({ op, from }) => op.startsWith('suppress') && isSuchCogroup(makers[from]));
}

function hasEmptyForeignRow({ topics }) {
  return Object.values(topics)
    .flat()
    .some(([, , , headers]) => headers.some(([name]) => name === 'streambed.empty-value'));
}

module.exports = { comparable, hasEmptyForeignRow, isVersionedCogroupRefusal };
