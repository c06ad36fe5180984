// The app under test. Each account numbers its events from 1 on each of two inputs, so that a
// store can say for ever whether it missed one or applied one twice.
'use strict';
const { Serdes, StreamsBuilder } = require('streambed');
const { addResults } = require('./results');

const PARTITIONS = 3;
const SIDES = ['left', 'right'];
const OUTPUTS = ['effects', 'totals', 'results', 'receipts'];
const STORES = ['accounts', 'totals', 'rows', 'copies', 'owned'];
const TABLES = ['rows', 'owners'];
const BUCKETS = 12;

const json = { key: Serdes.string, value: Serdes.json() };
const bucketOf = (account) => `bucket-${Number(account) % BUCKETS}`;
const emptyTally = () => ({ applied: 0, reached: {} });

/** `applied` counts a repeat too. `reached` stops for good before an event that was missed. */
function tally(_key, event, { applied, reached }) {
  const { series, number } = event;
  if (number === (reached[series] ?? 0) + 1) reached[series] = number;
  return { applied: applied + 1, reached, event };
}

function buildTopology(release, onRecord) {
  const builder = new StreamsBuilder();
  release.addTo(builder);
  const [left, right] = SIDES.map((side) => builder.stream(side, json));
  const effects = left
    .merge(right)
    .peek(onRecord)
    .groupByKey(json)
    .aggregate(emptyTally, tally, { ...json, store: { name: 'accounts', caching: false } })
    .toStream();
  effects.to('effects');
  effects
    .map((account, { event }) => [bucketOf(account), event], json)
    .repartition({ name: 'buckets' })
    .peek(onRecord)
    .groupByKey()
    .aggregate(emptyTally, tally, { ...json, store: 'totals' })
    .toStream()
    .to('totals');
  const rows = builder.table('rows', { ...json, store: 'rows' });
  rows
    .mapValues((row) => row, { ...json, store: 'copies' })
    .toStream()
    .foreach(onRecord);
  rows.join(builder.table('owners', { ...json, store: 'owners' }), (row, owner) => [row, owner], {
    ...json,
    foreignKey: ({ owner }) => owner,
    name: 'owning',
    store: 'owned',
  });
  addResults(builder, onRecord);
  return builder.build();
}

module.exports = { OUTPUTS, PARTITIONS, SIDES, STORES, TABLES, bucketOf, buildTopology };
