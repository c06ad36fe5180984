// Runs scenarios through our test driver and through Java's, with results of one shape.
'use strict';
const { createHash } = require('node:crypto');
const fs = require('node:fs');
const path = require('node:path');
const { Serdes } = require('streambed');
const { TopologyTestDriver } = require('streambed/testing');
const { runJava, temporaryDirectory } = require('../../support');
const { withoutClockDeletes } = require('./differences');
const { text } = require('./draw');
const { AREAS } = require('./operators');
const { buildTopology } = require('./scenarios');

const hex = (bytes) => bytes && bytes.toString('hex');

/** Each as `[topic]`, or `[changelog, store]`. */
function writtenTopics({ graph }) {
  return graph.subtopologies.flatMap(({ nodes, stores }) => [
    ...nodes
      .filter(({ kind }) => kind === 'sink')
      .map(({ topic }) => [topic.internal ? `app-${topic.name}` : topic.name]),
    ...stores
      .filter(({ changelog }) => changelog.kind === 'own')
      .map((store) => [`app-${store.name}-changelog`, store]),
  ]);
}

function normalized(result, scenario) {
  if (!result.error) for (const { normalize } of AREAS) normalize?.(result, scenario);
  return result;
}

async function runOurs(scenario) {
  const calls = {};
  const topology = buildTopology(scenario, calls);
  const driver = new TopologyTestDriver(topology, { wallClockMs: 0, applicationId: 'app' });
  try {
    for (const { topic, key, value, timestamp, headers, advanceMs } of scenario.records) {
      const parsed = headers.map(([name, bytes]) => ({
        key: name,
        value: bytes === null ? null : Buffer.from(bytes, 'hex'),
      }));
      driver.input(topic, text).pipe(key, value, timestamp, parsed);
      if (advanceMs) driver.advanceWallClock(advanceMs);
    }
    const topics = {};
    for (const [topic, store] of writtenTopics(topology)) {
      const written = driver.output(topic, { key: Serdes.bytes, value: Serdes.bytes }).read();
      const records = store ? withoutClockDeletes(written, store) : written;
      if (records.length === 0) continue;
      topics[topic] = records.map(({ key, value, timestamp, headers }) => [
        hex(key),
        hex(value),
        timestamp,
        headers.map((header) => [header.key, hex(header.value)]),
      ]);
    }
    return normalized({ description: topology.describe(), topics, calls }, scenario);
  } finally {
    await driver.close();
  }
}

/** Resolves with a function that gives a scenario's result. Files in `cache` save later runs. */
async function runTheirs(scenarios, cache = temporaryDirectory()) {
  const sources = fs
    .readdirSync(__dirname, { recursive: true })
    .filter((file) => file.endsWith('.java'))
    .map((file) => fs.readFileSync(path.join(__dirname, file)));
  const version = createHash('sha256').update(Buffer.concat(sources));
  const fileOf = (scenario) =>
    path.join(cache, version.copy().update(JSON.stringify(scenario)).digest('hex'));
  const missing = scenarios.filter((scenario) => !fs.existsSync(fileOf(scenario)));
  if (missing.length > 0) {
    fs.mkdirSync(cache, { recursive: true });
    const input = missing.map((scenario) => `${fileOf(scenario)}\n${JSON.stringify(scenario)}\n`);
    await runJava(__dirname, 'Scenarios', [temporaryDirectory()], { input: input.join('') });
  }
  return (scenario) => normalized(JSON.parse(fs.readFileSync(fileOf(scenario), 'utf8')), scenario);
}

module.exports = { runOurs, runTheirs };
