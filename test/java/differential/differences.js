// Deliberate differences that show on one side alone. Each is listed in the docs.
'use strict';

/** How far from the end of a changelog key a window's start, or a session's end, begins. */
const TIME_FROM_END = { window: 12, session: 16 };

/**
 * We log the delete of a row that came and went within a cache, if that row moved the store's
 * time. The delete then has the row's time, which is past that of every record before it.
 */
function withoutClockDeletes(records, { kind, caching }) {
  if (!caching || !(kind.type in TIME_FROM_END)) return records;
  let storeTime = -1;
  return records.filter(({ key, value, timestamp }) => {
    const time = Number(key.readBigInt64BE(key.length - TIME_FROM_END[kind.type]));
    const movesTime = time > storeTime;
    storeTime = Math.max(storeTime, time);
    return !(movesTime && value === null && timestamp === time);
  });
}

/**
 * Java takes a cogroup for versioned if a versioned table is anywhere above it, and so refuses to
 * suppress it. There is then no result to compare ours with.
 */
function isRefusedByJavaAlone({ steps }, { error }) {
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

module.exports = { isRefusedByJavaAlone, withoutClockDeletes };
