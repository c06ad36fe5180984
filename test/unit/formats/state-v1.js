// The app and the input behind state-v1.json, a state directory with its embedded log in format 1.
// Every later version must go on reading that file, so it is never made again: a new format gets a
// fixture of its own. It was made by `node test/unit/formats/state-v1.js`.
const fs = require('node:fs');
const os = require('node:os');
const path = require('node:path');
const { KafkaStreams, Serdes, StreamsBuilder } = require('streambed');
const { packState, unpackState } = require('./packing');

const FILE = path.join(__dirname, 'state-v1.json');
const text = { key: Serdes.string, value: Serdes.string };

function topology(belowTable = () => undefined) {
  const builder = new StreamsBuilder();
  const words = builder.stream('words', text).groupByKey();
  words.count({ store: 'timestamped' }).toStream().to('counts');
  words.count({ store: { name: 'plain', timestamped: false, caching: false } });
  words.count({ store: { name: 'unlogged', logging: false } });
  belowTable(builder.table('rows', { ...text, store: 'source-table' }));
  return builder.build();
}

/** Nothing in the log may expire, however old the fixture gets. */
const forever = { config: { 'retention.ms': -1 } };
const options = { applicationId: 'fixture', topics: { words: forever, counts: forever } };

const unpackInto = (stateDir) => unpackState(FILE, stateDir);

async function make() {
  const stateDir = fs.mkdtempSync(path.join(os.tmpdir(), 'streambed-fixture-'));
  const app = new KafkaStreams(topology(), { ...options, stateDir });
  await app.start();
  const input = [
    ['words', 'a', '', 3000],
    ['words', 'b', '', 2000],
    ['words', 'a', '', 1000],
    ['rows', 'gone', 'soon', 4000],
    ['rows', 'empty', '', 5000],
    ['rows', 'é', 'ü', 6000],
    ['rows', 'gone', null, 7000],
  ];
  for (const [topic, key, value, timestamp] of input) {
    await app.input(topic, text).send(key, value, { timestamp });
    await app.drain();
  }
  await app.close();
  packState(stateDir, FILE);
}

if (require.main === module) void make();

module.exports = { options, text, topology, unpackInto };
