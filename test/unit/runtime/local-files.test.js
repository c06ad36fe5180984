// Local files that cannot be built on are rebuilt from the changelog, unless they are the only copy.
const fs = require('node:fs');
const path = require('node:path');
const { setTimeout: sleep } = require('node:timers/promises');
const { StreamsBuilder } = require('streambed');
const { eventually } = require('../../support');
const { filesIn, fingerprint } = require('../../support/files');
const { rowsOf, testInMemory } = require('../../support/rig');
const { counting, noise, text } = require('./topologies');

const KEYS = Array.from({ length: 500 }, (_, index) => noise(String(index), 16).toString('hex'));
const countsOf = (count) => Object.fromEntries(KEYS.map((key) => [key, count]));
const feed = (rig) =>
  rig.append(
    'in',
    KEYS.map((key) => ({ key, value: '' })),
  );

const largest = (pattern, damage) => (directory) => {
  const files = filesIn(directory)
    .filter((name) => pattern.test(name))
    .map((name) => path.join(directory, name));
  damage(files.sort((left, right) => fs.statSync(right).size - fs.statSync(left).size)[0]);
};
const halve = (file) => fs.truncateSync(file, fs.statSync(file).size >> 1);
const flipAt = (share) => (file) => {
  const bytes = fs.readFileSync(file);
  bytes[Math.floor(bytes.length * share)] ^= 0xff;
  fs.writeFileSync(file, bytes);
};
const flipInData = largest(/\.sst$/, flipAt(0.4));

const DAMAGE = {
  'a flipped byte in a table': flipInData,
  'a truncated table': largest(/\.sst$/, halve),
  'a missing table': largest(/\.sst$/, fs.rmSync),
  'a flipped byte in the manifest': largest(/^MANIFEST/, flipAt(0.5)),
  'an empty manifest': largest(/^MANIFEST/, (file) => fs.truncateSync(file)),
  'a missing manifest': largest(/^MANIFEST/, fs.rmSync),
  'an empty CURRENT file': largest(/^CURRENT/, (file) => fs.truncateSync(file)),
  'a missing CURRENT file': largest(/^CURRENT/, fs.rmSync),
};

async function countOnce(rig, store) {
  const topology = counting(rig.id, { store });
  await rig.createTopics({ in: {} });
  await feed(rig);
  await rig.run(topology);
  return topology;
}

for (const [name, damage] of Object.entries(DAMAGE)) {
  testInMemory(`a store with ${name} is rebuilt`, async (rig) => {
    const topology = await countOnce(rig);
    damage(rig.path('0_0', 'counts'));
    await feed(rig);
    const options = { stores: ['counts'], guarantee: 'exactly-once' };
    const { rows, warnings } = await rig.run(topology, options);
    expect(rows.counts).toEqual(countsOf(2));
    expect(warnings).toContainEqual(expect.stringContaining('is rebuilt from its changelog'));
  });

  testInMemory(`a store with logging off and ${name} stops the app, and is kept`, async (rig) => {
    const topology = await countOnce(rig, { logging: false });
    damage(rig.path('0_0', 'counts'));
    const tables = fingerprint(rig.path(), /\.sst$/);
    await feed(rig);
    expect(await rig.failureOf(topology)).toMatchObject({
      code: 'CORRUPTION',
      message: expect.stringContaining('no other copy'),
    });
    expect(fingerprint(rig.path(), /\.sst$/)).toMatchObject(tables);
    expect(await rig.committed('in')).toBe(KEYS.length);
  });
}

testInMemory('a store whose manifest lost its end catches up', async (rig) => {
  const topology = await countOnce(rig);
  largest(/^MANIFEST/, halve)(rig.path('0_0', 'counts'));
  expect((await rig.run(topology, { stores: ['counts'] })).rows.counts).toEqual(countsOf(1));
});

testInMemory('damage that only a query meets is mended', async (rig) => {
  const topology = await countOnce(rig);
  flipInData(rig.path('0_0', 'counts'));
  const app = await rig.start(topology, { flushIntervalMs: 10 });
  expect(() => rowsOf(app, 'counts')).toThrow(expect.objectContaining({ code: 'CORRUPTION' }));
  expect(await eventually(() => rowsOf(app, 'counts'))).toEqual(countsOf(1));
  expect(app.errors).toEqual([]);
});

testInMemory('a damaged identity file costs no state', async (rig) => {
  const topology = await countOnce(rig);
  halve(rig.path('streambed.json'));
  const { restores, warnings } = await rig.run(topology);
  expect([restores[0].startOffset, warnings]).toEqual([KEYS.length, []]);
});

testInMemory('a store whose timestamped option changed is rebuilt', async (rig) => {
  await countOnce(rig);
  const topology = counting(rig.id, { store: { timestamped: false } });
  const { rows, warnings } = await rig.run(topology, { stores: ['counts'] });
  expect(rows.counts).toEqual(countsOf(1));
  expect(warnings).toEqual([expect.stringContaining('timestamped option has changed')]);
});

testInMemory('a store with logging off is set aside once its task ran elsewhere', async (rig) => {
  const topology = await countOnce(rig, { logging: false });
  await feed(rig);
  await rig.run(topology, { stateDir: rig.path('elsewhere') });
  const { rows, warnings } = await rig.run(topology, { stores: ['counts'] });
  expect(rows.counts).toEqual({});
  expect(warnings).toEqual([expect.stringContaining(rig.path('set-aside'))]);
  expect(fingerprint(rig.path('set-aside'), /\.sst$/)).not.toEqual({});
});

describe.each([
  ['its own changelog', false],
  ['its source topic', true],
])('a store that is behind %s', (_name, reuseSourceTopic) => {
  /** Another instance deletes one row and adds one. */
  async function fallBehind(rig, retentionMs) {
    const config = { 'cleanup.policy': 'compact', 'delete.retention.ms': String(retentionMs) };
    await rig.createTopics({ in: { config }, 'rows-changelog': { config } });
    const builder = new StreamsBuilder();
    builder.table(rig.topic('in'), { ...text, store: 'rows', reuseSourceTopic });
    const topology = builder.build();
    await rig.append('in', [{ key: 'gone', value: '1' }]);
    await rig.run(topology);
    await rig.append('in', [
      { key: 'gone', value: null },
      { key: 'new', value: '2' },
    ]);
    await rig.run(topology, { stateDir: rig.path('elsewhere') });
    return topology;
  }

  testInMemory('replays the tail while its tombstones are kept', async (rig) => {
    const app = await rig.run(await fallBehind(rig, 3_600_000), { stores: ['rows'] });
    expect(app.rows.rows).toEqual({ new: '2' });
    expect([app.restores[0].startOffset, app.warnings]).toEqual([1, []]);
  });

  testInMemory('is rebuilt once they may be gone, and one that is current is not', async (rig) => {
    const topology = await fallBehind(rig, 1);
    await sleep(5);
    for (const topic of ['in', 'rows-changelog']) {
      rig.cluster.compact(rig.topic(topic), { dropTombstones: true });
    }
    const app = await rig.run(topology, { stores: ['rows'] });
    expect(app.rows.rows).toEqual({ new: '2' });
    expect(app.warnings).toEqual([expect.stringContaining('could miss deletes')]);
    await sleep(5);
    expect((await rig.run(topology)).warnings).toEqual([]);
  });
});
