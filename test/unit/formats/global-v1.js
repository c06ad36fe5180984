// The app behind global-v1.json, whose global table is from before global tables kept tombstones.
// Like state-v1.json, it is never made again. It was made by `node test/unit/formats/global-v1.js`.
const fs = require('node:fs');
const os = require('node:os');
const path = require('node:path');
const { KafkaStreams, Serdes, StreamsBuilder } = require('streambed');
const { packState } = require('./packing');

const FILE = path.join(__dirname, 'global-v1.json');
const text = { key: Serdes.string, value: Serdes.string };
const topics = { rows: { partitions: 2, config: { 'cleanup.policy': 'compact' } } };
const options = { applicationId: 'fixture', topics };

/** Each is `[key, value, partition]`. */
const INPUT = [
  ...[...'abcdefgh'].map((key, at) => [key, key, at % 2]),
  ['deleted', 'old', 0],
  ['deleted', null, 1],
  ['replaced', 'old', 1],
  ['replaced', 'new', 0],
];

function topology() {
  const builder = new StreamsBuilder();
  const table = builder.globalTable('rows', { ...text, store: 'rows' });
  builder
    .stream('in', text)
    .leftJoin(table, (_value, row) => row ?? 'none', { value: text.value })
    .to('out');
  return builder.build();
}

async function make() {
  const stateDir = fs.mkdtempSync(path.join(os.tmpdir(), 'streambed-fixture-'));
  const app = new KafkaStreams(topology(), { ...options, stateDir });
  await app.start();
  for (const [timestamp, [key, value, partition]] of INPUT.entries())
    await app.input('rows', text).send(key, value, { partition, timestamp });
  await app.drain();
  await app.close();
  packState(stateDir, FILE);
}

if (require.main === module) void make();

module.exports = { FILE, options, text, topology };
