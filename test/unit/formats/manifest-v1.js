// The app behind manifest-v1.json, whose control topic has two manifests of format 1. The fixture is
// never made again. It was made by `node test/unit/formats/manifest-v1.js`.
const fs = require('node:fs');
const os = require('node:os');
const path = require('node:path');
const { KafkaStreams, Serdes, StreamsBuilder, Windows } = require('streambed');
const { text } = require('../dsl/support');
const { packState } = require('./packing');

const FILE = path.join(__dirname, 'manifest-v1.json');
const options = {
  applicationId: 'fixture',
  topics: { in: { partitions: 2, config: { 'retention.ms': -1 } } },
  partitionIdleMs: 10,
};
const stateChanges = { renamed: { old: 'minutes' }, dropped: ['gone'], afresh: ['counts'] };

function releaseOf({ isFirst = false, sizeMs = 60_000, value = Serdes.long } = {}) {
  const builder = new StreamsBuilder();
  const stream = builder.stream('in', text);
  stream.groupByKey().aggregate(
    () => 0,
    (_key, _value, sum) => sum + 1,
    { store: 'counts', value },
  );
  if (isFirst) stream.groupByKey().count({ store: 'gone' });
  (isFirst ? stream : stream.repartition({ name: 'spread' }))
    .groupByKey()
    .windowedBy(Windows.tumbling({ sizeMs }))
    .count({ store: isFirst ? 'old' : 'minutes' });
  return builder.build();
}

async function make() {
  const stateDir = fs.mkdtempSync(path.join(os.tmpdir(), 'streambed-fixture-'));
  const first = new KafkaStreams(releaseOf({ isFirst: true }), { ...options, stateDir });
  const second = new KafkaStreams(releaseOf(), { ...options, stateDir, stateChanges });
  for (const [app, key] of [
    [first, 'a'],
    [second, 'd'],
  ]) {
    await app.start();
    await app.input('in', text).send(key, 'x', { timestamp: 600_000 });
    await app.drain();
    await app.close();
  }
  packState(stateDir, FILE);
}

if (require.main === module) void make();

module.exports = { FILE, options, releaseOf, stateChanges };
