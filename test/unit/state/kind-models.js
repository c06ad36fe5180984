// Each kind of store as a plain list. A row is { key, value, timestamp, time, start, order }, with
// a hexadecimal key. Models are never changed in place, so an old one stands for an old commit.

const compare = (left, right) => (left < right ? -1 : left > right ? 1 : 0);
const by =
  (...fields) =>
  (left, right) =>
    fields.map((field) => compare(field(left), field(right))).find(Boolean) ?? 0;
const [KEY, TIME, START, ORDER] = ['key', 'time', 'start', 'order'].map(
  (name) => (row) => row[name],
);

const EMPTY = { rows: [], now: -1 };

const isSameRow = (left, right) => left.key === right.key && left.id === right.id;

function replace(rows, row) {
  const others = rows.filter((other) => !isSameRow(other, row));
  return row.value === null ? others : [...others, row];
}

function inKeyOrder(rows, { key, lower = '', upper = 'z', reverse }) {
  const found = rows
    .filter((row) => (key === undefined ? row.key >= lower && row.key < upper : row.key === key))
    .sort(by(KEY, TIME, START, ORDER));
  return reverse ? found.reverse() : found;
}

const within = ({ from = -Infinity, to = Infinity, latestStart = Infinity }) => {
  return (row) => row.time >= from && row.time <= to && !(row.start > latestStart);
};

const keyValue = (kind) => ({
  put: ({ rows }, row) => {
    const time = kind.timeIndex === 'value-end' ? row.valueTime : row.timestamp;
    return { rows: replace(rows, { ...row, id: 0, time }), now: -1 };
  },
  get: ({ rows }, { key }) => rows.find((row) => row.key === key),
  select: ({ rows }, selection) =>
    selection.byTime
      ? rows.filter(within({ from: selection.from, to: selection.to })).sort(by(TIME, KEY))
      : inKeyOrder(rows, selection),
});

function windowed(kind) {
  const isSession = kind.type === 'session';
  const locate = (row) => ({
    ...row,
    start: isSession ? row.start : -1,
    id: kind.duplicates ? row.order : `${row.time} ${isSession && row.start}`,
  });
  const live = ({ rows, now }) => rows.filter(({ time }) => time > now - kind.retentionMs);
  // The index has Java's order, in which a window's sequence number follows its key.
  const indexed = (row) => row.key + (isSession ? '' : '00000000');
  return {
    put: (model, row) =>
      kind.duplicates && row.value === null
        ? model
        : {
            rows: replace(model.rows, locate(row)),
            now: row.isCached && row.value === null ? model.now : Math.max(model.now, row.time),
          },
    get: (model, row) => live(model).find((other) => isSameRow(other, locate(row))),
    select: (model, selection) =>
      selection.byTime
        ? model.rows.filter(within(selection)).sort(by(TIME, START, indexed))
        : inKeyOrder(live(model).filter(within(selection)), selection),
  };
}

function versioned({ historyRetentionMs }) {
  const versionsOf = ({ rows }, key) =>
    rows
      .filter((row) => row.key === key)
      .sort(by((row) => row.timestamp))
      .map((row, index, all) => ({ ...row, time: all[index + 1]?.timestamp ?? -1 }));
  const get = (model, { key }) => {
    const latest = versionsOf(model, key).at(-1);
    return latest?.value === null ? undefined : latest;
  };
  return {
    put(model, row) {
      if (row.timestamp < model.now - historyRetentionMs) return { ...model, result: -2 };
      const version = { ...row, id: row.timestamp };
      const rows = [...model.rows.filter((other) => !isSameRow(other, version)), version];
      const { time } = versionsOf({ rows }, row.key).find(({ id }) => id === version.id);
      return { rows, now: Math.max(model.now, row.timestamp), result: time };
    },
    get,
    select(model, selection) {
      const { key, byTime, from = -Infinity, to = Infinity } = selection;
      if (!byTime) {
        const keys = [...new Set(model.rows.map(KEY))];
        return inKeyOrder(
          keys.flatMap((each) => get(model, { key: each }) ?? []),
          selection,
        );
      }
      const earliest = Math.max(from, model.now - historyRetentionMs);
      return versionsOf(model, key).filter(
        ({ value, timestamp, time }) =>
          value !== null &&
          from <= to &&
          timestamp <= to &&
          (time === -1 || (earliest <= to && time > earliest)),
      );
    },
  };
}

const modelOf = (kind) =>
  ({ 'key-value': keyValue, window: windowed, session: windowed, versioned })[kind.type](kind);

module.exports = { EMPTY, modelOf };
