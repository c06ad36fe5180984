// An operator below suppress() must be given, as a change's old row, the row that it last saw.
'use strict';
const { Serdes, StreamsBuilder, Windows } = require('streambed');
const { TopologyTestDriver } = require('streambed/testing');
const { Rig, rowsOf } = require('../../support/rig');
const { seededRandom, temporaryDirectory } = require('../../support');
const { MemoryCluster } = require('../../support/memory-log');
const { text, topologyOf } = require('./support');

const numbers = { key: Serdes.string, value: Serdes.long };
const drivers = [];

afterEach(() => Promise.all(drivers.splice(0).map((driver) => driver.close())));

/** Sums the table's rows into the store `sums`, by the group that `groupOf` gives each. */
const summed = (table, groupOf = () => 'all') =>
  table
    .groupBy((_key, value) => [groupOf(Number(value)), Number(value)], numbers)
    .reduce(
      (sum, value) => sum + value,
      (sum, value) => sum - value,
      { store: 'sums' },
    );

const heldFor = (table, timeLimitMs, limits) =>
  table.suppress({ until: 'time-limit', timeLimitMs, ...limits });

/** Pipes `[key, value, timestamp]`s, and returns the sums that are not 0. */
function sumsAfter(define, records) {
  const driver = new TopologyTestDriver(topologyOf(define));
  drivers.push(driver);
  for (const record of records) driver.input('in', text).pipe(...record);
  return Object.fromEntries([...driver.store('sums').all()].filter(([, sum]) => sum !== 0));
}

test('a sum of final windows has each window once', () => {
  const define = (stream) =>
    summed(
      stream
        .groupByKey()
        .windowedBy(Windows.tumbling({ sizeMs: 10 }))
        .count()
        .suppress({ until: 'window-closes' }),
    );
  const records = [...'aaabbbb'].map((key, time) => [key, '', time]);
  expect(sumsAfter(define, [...records, ['end', '', 10]])).toEqual({ all: 7 });
});

test('a row that a filter let through is taken back, though it changed again while held', () => {
  const define = (stream) =>
    summed(heldFor(stream.toTable(), 10).filter((_key, value) => Number(value) >= 100));
  const records = [
    ['a', '100', 0],
    ['clock', '0', 10],
    ['a', '1', 11],
    ['a', '2', 12],
    ['clock', '0', 30],
  ];
  expect(sumsAfter(define, records.slice(0, 2))).toEqual({ all: 100 });
  expect(sumsAfter(define, records)).toEqual({});
});

test.each([
  ['a time limit', (table) => heldFor(table, 10)],
  ['a full buffer', (table) => heldFor(table, 10, { maxRecords: 2 })],
  ['two buffers', (table) => heldFor(heldFor(table, 10), 20)],
])('sums by group equal those of the last rows, after %s', (_name, suppress) => {
  const random = seededRandom(1);
  const groupOf = (value) => `group${value % 3}`;
  const records = Array.from({ length: 200 }, (_, time) => [
    random.pick([...'abcde']),
    random() < 0.2 ? null : String(1 + random.int(1000)),
    time,
  ]);
  const expected = {};
  for (const value of new Map(records).values()) {
    if (value !== null) expected[groupOf(value)] = (expected[groupOf(value)] ?? 0) + Number(value);
  }
  const ticks = [300, 400, 500].map((time) => [`clock${time}`, '0', time]);
  const define = (stream) => summed(suppress(stream.toTable()), groupOf);
  expect(sumsAfter(define, [...records, ...ticks])).toEqual(expected);
});

test('the row that was last sent is known after a restore from the changelog', async () => {
  const rig = new Rig({ cluster: new MemoryCluster() });
  const builder = new StreamsBuilder();
  summed(heldFor(builder.stream(rig.topic('rows'), text).toTable(), 10));
  const topology = builder.build();
  const sumsOnEmptyDirectory = async (records) => {
    rig.stateDir = temporaryDirectory();
    const app = await rig.start(topology);
    for (const [key, value, timestamp] of records) {
      await rig.append('rows', [{ key, value, timestamp }]);
      await app.drain();
    }
    const sums = rowsOf(app, 'sums');
    await app.close();
    return sums;
  };
  try {
    await rig.createTopics({ rows: {} });
    const first = [
      ['a', '100', 0],
      ['clock', '0', 10],
      ['a', '20', 11],
      ['a', '3', 12],
    ];
    expect(await sumsOnEmptyDirectory(first)).toEqual({ all: 100 });
    expect(await sumsOnEmptyDirectory([['clock', '0', 30]])).toEqual({ all: 3 });
  } finally {
    await rig.end();
  }
});
