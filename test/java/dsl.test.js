// Runs seeded random topologies through our test driver and Java's, and compares all they write.
// DIFFERENTIAL_SCENARIOS sets how many, and DIFFERENTIAL_SEED the seed of the first.
'use strict';
const { Serdes } = require('streambed');
const { TopologyTestDriver } = require('streambed/testing');
const { runJava, temporaryDirectory } = require('../support');
const OPERATORS = require('./differential/operators');
const { buildTopology, drawScenario } = require('./differential/scenarios');

const DEFAULT_COUNT = 100;
const count = Number(process.env.DIFFERENTIAL_SCENARIOS ?? DEFAULT_COUNT);
const firstSeed = Number(process.env.DIFFERENTIAL_SEED ?? 1);
const seeds = Array.from({ length: count }, (_, index) => firstSeed + index);
const text = { key: Serdes.string, value: Serdes.string };
const hex = (bytes) => bytes && bytes.toString('hex');

function writtenTopics({ graph }) {
  return graph.subtopologies.flatMap(({ nodes, stores }) => [
    ...nodes
      .filter(({ kind }) => kind === 'sink')
      .map(({ topic }) => (topic.internal ? `app-${topic.name}` : topic.name)),
    ...stores
      .filter(({ changelog }) => changelog.kind === 'own')
      .map(({ name }) => `app-${name}-changelog`),
  ]);
}

async function runOurs(scenario) {
  const calls = {};
  const topology = buildTopology(scenario, calls);
  const driver = new TopologyTestDriver(topology, { applicationId: 'app' });
  try {
    for (const { topic, key, value, timestamp, headers } of scenario.records) {
      const parsed = headers.map(([name, bytes]) => ({
        key: name,
        value: bytes === null ? null : Buffer.from(bytes, 'hex'),
      }));
      driver.input(topic, text).pipe(key, value, timestamp, parsed);
    }
    const topics = {};
    for (const topic of writtenTopics(topology)) {
      const records = driver.output(topic, { key: Serdes.bytes, value: Serdes.bytes }).read();
      if (records.length === 0) continue;
      topics[topic] = records.map(({ key, value, timestamp, headers }) => [
        hex(key),
        hex(value),
        timestamp,
        headers.map((header) => [header.key, hex(header.value)]),
      ]);
    }
    return { description: topology.describe(), topics, calls };
  } finally {
    await driver.close();
  }
}

let javaResults;

beforeAll(
  async () => {
    const input = seeds.map((seed) => JSON.stringify(drawScenario(seed))).join('\n');
    const output = await runJava('test/java/differential', 'Scenarios', [temporaryDirectory()], {
      input,
    });
    javaResults = output.trim().split('\n');
  },
  300_000 + count * 500,
);

test.each(seeds)("the scenario of seed %d has Java's description and results", async (seed) => {
  expect(await runOurs(drawScenario(seed))).toEqual(JSON.parse(javaResults[seed - firstSeed]));
});

test('the default scenarios use every operator', () => {
  const steps = Array.from(
    { length: DEFAULT_COUNT },
    (_, index) => drawScenario(index + 1).steps,
  ).flat();
  const all = Object.entries(OPERATORS).flatMap(([on, operators]) =>
    Object.keys(operators).map((op) => `${on}.${op}`),
  );
  expect(new Set(steps.map(({ on, op }) => `${on}.${op}`))).toEqual(new Set(all));
});
