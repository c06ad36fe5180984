// Joins, whose results are the ids of their two sides.
const { GRACE_MS, TICK_MS, json } = require('./input');
const { byKey, expectResults, onTime, tableOf } = require('./judging');

const WINDOW = { beforeMs: 2 * TICK_MS, afterMs: 3 * TICK_MS, graceMs: GRACE_MS };
const pair = (left, right) => [left?.id ?? null, right?.id ?? null];
const isOnTime = (_key, { isLate }) => !isLate;

function streams(operator) {
  const matches = (left, right) =>
    right.timestamp >= left.timestamp - WINDOW.beforeMs &&
    right.timestamp <= left.timestamp + WINDOW.afterMs;
  return {
    build({ side, store }) {
      const [left, right] = ['left', 'right'].map((name) => side(name).filter(isOnTime));
      const options = { window: WINDOW, store: store('pairs', { canCache: false }) };
      return left[operator](right, pair, options);
    },
    judge({ outputs, input, exact }) {
      const expected = [...byKey(onTime(input.events))].flatMap(([key, own]) => {
        const [lefts, rights] = ['left', 'right'].map((is) =>
          own.filter(({ side }) => side === is),
        );
        const pairs = lefts.flatMap((l) => rights.filter((r) => matches(l, r)).map((r) => [l, r]));
        const alone = operator === 'join' ? [] : own.filter((one) => !pairs.flat().includes(one));
        return [
          ...pairs,
          ...alone.map((one) => (one.side === 'left' ? [one, null] : [null, one])),
        ].map((sides) => [key, pair(...sides)]);
      });
      expectResults(outputs, expected, exact);
    },
  };
}

/** Each right event is a version of its key's row, and some are deletes. */
const versionOf = (event) => (event.id % 4 === 0 ? null : event);

const versionedTable = {
  build({ timed, side, store }) {
    // The stream comes first, so that what it holds is joined before a leap expires the history.
    const stream = timed().filter(isOnTime);
    const history = { ...store('rows', { canCache: false }), historyRetentionMs: GRACE_MS };
    const table = side('right')
      .filter(isOnTime)
      .mapValues(versionOf, { value: json.value })
      .toTable({ store: history });
    const held = store('held', { canCache: false });
    return stream.leftJoin(table, pair, { graceMs: GRACE_MS, store: held });
  },
  judge({ outputs, input, exact }) {
    const expected = [...byKey(onTime(input.events))].flatMap(([key, own]) =>
      own.map((event) => {
        const version = own
          .filter(({ side, timestamp }) => side === 'right' && timestamp <= event.timestamp)
          .sort((a, b) => a.timestamp - b.timestamp)
          .at(-1);
        return [key, pair(event, version && versionOf(version))];
      }),
    );
    expectResults(outputs, expected, exact);
  },
};

const globalTable = {
  build: ({ builder, timed }) =>
    timed().join(builder.globalTable('names', { ...json, store: 'names' }), ({ id }, name) => [
      id,
      name,
    ]),
  judge({ outputs, input: { events, rows }, exact }) {
    const known = events.filter(({ key }) => key in rows.names);
    const expected = known.map(({ key, id }) => [key, [id, rows.names[key]]]);
    expectResults(outputs, expected, exact);
  },
};

/** Only the last result of each key is the same in every run. */
function tables(operator, foreignKey) {
  return {
    build({ table, store, random }) {
      const options = {
        ...(random() < 0.6 && { ...json, store: store('result') }),
        ...(foreignKey && { foreignKey, subscriptionStore: store('asked', { canCache: false }) }),
        // Generated names would change with the releases.
        name: `orders-${operator}-${foreignKey ? 'by-customer' : 'by-key'}`,
      };
      return table('orders')[operator](table('customers'), pair, options).toStream();
    },
    judge({ outputs, input }) {
      const { orders, customers } = input.rows;
      const expected = Object.keys({ ...orders, ...(!foreignKey && customers) }).map((key) => {
        const [left, right] = [orders[key], customers[foreignKey?.(orders[key]) ?? key]];
        const exists = { join: left && right, leftJoin: left, outerJoin: true }[operator];
        return [key, exists ? pair(left, right) : null];
      });
      expect(tableOf(outputs)).toEqual(tableOf(expected));
    },
  };
}

const JOIN_FAMILIES = {
  'streams-inner': streams('join'),
  'streams-outer': streams('outerJoin'),
  'versioned-table': versionedTable,
  'global-table': globalTable,
  'tables-inner': tables('join'),
  'tables-outer': tables('outerJoin'),
  'foreign-key-inner': tables('join', ({ customer }) => customer),
  'foreign-key-left': tables('leftJoin', ({ customer }) => customer),
};

module.exports = { JOIN_FAMILIES };
