// Joins of two tables that one table feeds, whose old rows no store of the result holds.
'use strict';
const { Windows } = require('streambed');
const { seededRandom } = require('../../../support');
const { text } = require('../support');
const { drive, pair } = require('./support');

const { value } = text;
const KEYS = ['a', 'b', 'c'];
const upper = (row) => row.toUpperCase();
const unless = (letter) => (_key, row) => !row.includes(letter);
const joinOf = {
  join: (left, right) => (left !== null && right !== null ? pair(left, right) : null),
  leftJoin: (left, right) => (left !== null ? pair(left, right) : null),
  outerJoin: (left, right) => ((left ?? right) !== null ? pair(left, right) : null),
};

let storeCount = 0;
const stored = (caching) => ({ name: `side${storeCount++}`, caching });

/** Each makes a side of the table, and has the side's row for one of the table's. */
const SIDES = [
  [(table) => table, (row) => row],
  [(table) => table.filter(unless('x')), (row) => (row.includes('x') ? null : row)],
  [(table) => table.mapValues(upper), upper],
  [(table) => table.mapValues(upper, { value, store: stored(false) }), upper],
  [(table) => table.mapValues(upper, { value, store: stored(true) }), upper],
  [
    (table) =>
      table
        .filter(unless('y'))
        .toStream()
        .toTable({ store: { caching: false } }),
    (row) => (row.includes('y') ? null : row),
  ],
  [
    (table) => table.filter(unless('y')).outerJoin(table.filter(unless('z')), pair),
    (row) => joinOf.outerJoin(row.includes('y') ? null : row, row.includes('z') ? null : row),
  ],
];

function counts(rows) {
  const present = rows.filter((row) => row !== null);
  return Object.fromEntries(present.map((row) => [row, present.filter((r) => r === row).length]));
}

const countsIn = (driver, name) =>
  Object.fromEntries([...driver.store(name).all()].filter(([, count]) => count !== 0));

describe.each([true, false])('with caching: %s', (caching) => {
  test.each(Object.keys(joinOf))('a count below %s is that of the true rows', (operator) => {
    const random = seededRandom(1);
    // Each side meets each other, on the left or on the right.
    const cases = SIDES.flatMap((one, at) =>
      SIDES.slice(at).map((two) => (random() < 0.5 ? [one, two] : [two, one])),
    );
    const driver = drive((builder) => {
      const table = builder.table('in', { ...text, store: { caching } });
      const rows = cases
        .map(([[left], [right]]) => left(table)[operator](right(table), pair))
        .map((joined) => joined.groupBy((_key, row) => [row, ''], text));
      for (const [at, grouped] of rows.entries()) grouped.count({ store: `counts${at}` });
    });
    const table = {};
    for (let step = 0; step < 20; step++) {
      const key = random.pick(KEYS);
      table[key] = random.pick([null, 'w', 'x', 'y', 'z', 'yz']);
      driver.pipe('in', key, table[key]);
      for (const [at, [[, left], [, right]]] of cases.entries()) {
        const rows = Object.values(table).map(
          (row) => row && joinOf[operator](left(row), right(row)),
        );
        expect(countsIn(driver, `counts${at}`)).toEqual(counts(rows));
      }
    }
  });
});

test.each([
  [
    'windows',
    (builder) =>
      builder
        .stream('in', text)
        .groupByKey()
        .windowedBy(Windows.tumbling({ sizeMs: 1000, graceMs: 0 }))
        .reduce((_total, row) => row),
  ],
  [
    'a suppressed table',
    (builder) => builder.table('in', text).suppress({ until: 'time-limit', timeLimitMs: 0 }),
  ],
])('the same holds for %s', (_name, tableOf) => {
  const driver = drive((builder) => {
    const table = tableOf(builder);
    table
      .join(table.mapValues(upper), pair)
      .groupBy((_key, row) => [row, ''], text)
      .count({ store: 'counts' });
  });
  for (const row of ['x', 'y', 'z']) {
    driver.pipe('in', 'a', row);
    expect(countsIn(driver, 'counts')).toEqual({ [pair(row, upper(row))]: 1 });
  }
});
