// What the families' models share. Outputs are `[key, value]`, in order within a key.

const idsOf = (events) => events.map(({ id }) => id);
const onTime = (events) => events.filter(({ isLate }) => !isLate);

function byKey(events) {
  const groups = new Map();
  for (const event of events) groups.set(event.key, [...(groups.get(event.key) ?? []), event]);
  return groups;
}

/** The table that these changes leave. */
function tableOf(outputs) {
  const latest = Object.entries(Object.fromEntries(outputs));
  return Object.fromEntries(latest.filter(([, value]) => value !== null));
}

/** Rows whose values are lists of ids, in order, and without repeats unless `exact`. */
function normalized(rows, exact) {
  return rows.map(([key, ids]) => [
    key,
    ids && (exact ? ids : [...new Set(ids)]).toSorted((a, b) => a - b),
  ]);
}

/** Each result must come once, or unless `exact` at least once. */
function expectResults(outputs, expected, exact) {
  const left = new Map(expected.map((result) => [JSON.stringify(result), 1]));
  const unexpected = outputs.filter((result) => {
    const text = JSON.stringify(result);
    if (!left.has(text)) return true;
    left.set(text, left.get(text) - 1);
    return exact && left.get(text) < 0;
  });
  const missing = [...left].filter(([, count]) => count > 0).map(([text]) => text);
  expect({ missing, unexpected: unexpected.map((result) => JSON.stringify(result)) }).toEqual({
    missing: [],
    unexpected: [],
  });
}

module.exports = { byKey, expectResults, idsOf, normalized, onTime, tableOf };
