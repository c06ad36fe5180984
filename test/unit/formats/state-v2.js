// The app behind state-v2.json, whose stores have format 2. Like state-v1.json, it is never made
// again. It was made by `node test/unit/formats/state-v2.js`.
const fs = require('node:fs');
const os = require('node:os');
const path = require('node:path');
const { KafkaStreams } = require('streambed');
const { text } = require('../dsl/support');
const { INPUT, KEEP_CHANGELOGS, everyKind } = require('../state/every-kind');
const { packState } = require('./packing');

const FILE = path.join(__dirname, 'state-v2.json');
const topics = { in: { config: { 'retention.ms': -1 } } };
const options = { ...KEEP_CHANGELOGS, applicationId: 'fixture', topics };

async function make() {
  const stateDir = fs.mkdtempSync(path.join(os.tmpdir(), 'streambed-fixture-'));
  const app = new KafkaStreams(everyKind('in'), { ...options, stateDir });
  await app.start();
  for (const { key, value, timestamp } of INPUT)
    await app.input('in', text).send(key, value, { timestamp });
  await app.drain();
  await app.close();
  packState(stateDir, FILE);
}

if (require.main === module) void make();

module.exports = { FILE, options };
