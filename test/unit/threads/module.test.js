// An app whose topology is a module: what it takes, what it refuses, and how errors reach the caller.
const fs = require('node:fs');
const path = require('node:path');
const { KafkaStreams, StreambedError, StreamsBuilder, Serdes } = require('streambed');
const { eventually, run, temporaryDirectory } = require('../../support');
const { rowsOf, testInMemory } = require('../../support/rig');
const { League, MODULE } = require('./cases');

const fuseAt = (record) => new Int32Array(new SharedArrayBuffer(4)).fill(record);

function anyTopology() {
  const builder = new StreamsBuilder();
  builder.stream('in', { key: Serdes.string, value: Serdes.string }).to('out');
  return builder.build();
}

test.each([
  [
    'threads with a topology object',
    anyTopology(),
    { threads: 2 },
    /needs the topology as a module/,
  ],
  ['no threads', { module: MODULE }, { threads: 0 }, /options\.threads/],
  ['a relative path', { module: './topology' }, {}, /an absolute path or a file URL/],
  ['a function in the data', { module: MODULE, data: { run } }, {}, /cannot be cloned/],
  ['handlers as an option', { module: MODULE }, { errorHandlers: {} }, /Export "errorHandlers"/],
])('the constructor refuses %s', (_name, topology, options, message) => {
  expect(() => new KafkaStreams(topology, { applicationId: 'app', ...options })).toThrow(
    expect.objectContaining({ code: 'INVALID_OPTION', message: expect.stringMatching(message) }),
  );
});

testInMemory(
  'start() refuses a module that is missing, empty or not the same twice',
  async (rig) => {
    const league = await League.create(rig);
    const failures = [];
    for (const source of [
      { module: path.join(__dirname, 'missing.js') },
      { module: require.resolve('../../support/files') },
      league.module({ differs: true }),
      league.module({ inMaps: ['teams'] }),
    ])
      failures.push(await rig.failureOf(source, { threads: 2 }));
    expect(failures.map(({ code, message }) => `${code} ${message}`)).toEqual([
      expect.stringMatching(/^INVALID_ARGUMENT .* did not load/),
      expect.stringMatching(/^INVALID_ARGUMENT .* gives no topology/),
      expect.stringMatching(/^INVALID_TOPOLOGY .* another topology/),
      expect.stringMatching(/^INVALID_TOPOLOGY The global table "teams"/),
    ]);
  },
);

testInMemory("a callback's error keeps its class, its record and its cause", async (rig) => {
  const league = await League.create(rig);
  await league.play(1);
  const error = await rig.failureOf(league.module({ fuse: fuseAt(1), death: 'throw' }));
  expect(error).toBeInstanceOf(StreambedError);
  expect(error).toMatchObject({
    ...{ code: 'PROCESSING_FAILED', topic: rig.topic('in'), partition: 0, offset: 0 },
    cause: { name: 'TypeError', message: 'Bad record', hint: 3, cause: 'a reason' },
  });
});

testInMemory(
  "the module's error handlers apply, and its warnings reach the logger",
  async (rig) => {
    const league = await League.create(rig);
    await league.play(20);
    const app = await league.start({ data: { fuse: fuseAt(5), death: 'throw', skips: true } });
    await app.drain();
    expect(Object.values(rowsOf(app, 'totals')).reduce((sum, count) => sum + count)).toBe(19);
    expect(app.warnings).toEqual([expect.stringMatching(/Skipped a record.*Bad record/)]);
  },
);

testInMemory('a close() that times out ends a worker that hangs', async (rig) => {
  const league = await League.create(rig);
  const fuse = fuseAt(30);
  const app = await league.start({ data: { fuse, death: 'hang' } });
  await league.play(60);
  await eventually(() => fuse[0] <= 0);
  await expect(app.close({ timeoutMs: 100 })).rejects.toMatchObject({ code: 'TIMEOUT' });
  await league.expectExact(await eventually(() => league.start({ threads: 1 })));
});

testInMemory("queries reach a user's byte store on its worker", async (rig) => {
  const league = await League.create(rig);
  await league.play(100);
  const app = await league.start({ data: { inMaps: ['totals'] } });
  await app.drain();
  const rows = {};
  for await (const [team, total] of app.query('totals').all()) rows[team] = total;
  expect(rows).toEqual(league.totals);
  expect(await app.query('totals').get('team-1')).toBe(league.totals['team-1']);
  expect(() => app.store('totals').get('team-1')).toThrow('Read it with app.query()');
});

test('an ES module runs by its URL, and the process ends by itself after close()', async () => {
  const directory = temporaryDirectory();
  const write = (name, code) => {
    const head = `import streambed from ${JSON.stringify(require.resolve('streambed'))};
      const { KafkaStreams, Serdes, StreamsBuilder } = streambed;
      const text = { key: Serdes.string, value: Serdes.string };`;
    fs.writeFileSync(path.join(directory, name), head + code);
  };
  write(
    'topology.mjs',
    `const builder = new StreamsBuilder();
    builder.stream('in', text).peek((key) => console.log('saw', key)).groupByKey().count({ store: 'counts' });
    export default builder.build();`,
  );
  write(
    'main.mjs',
    `const module = new URL('./topology.mjs', import.meta.url);
    const app = new KafkaStreams({ module }, { applicationId: 'app', stateDir: process.argv[2] });
    const counts = app.store('counts');
    await app.start();
    await app.input('in', text).send('a', 'b');
    await app.drain();
    const count = counts.get('a');
    await app.close();
    console.log('counted', count);`,
  );
  expect(await run(process.execPath, [path.join(directory, 'main.mjs'), directory])).toMatchObject({
    status: 0,
    stdout: 'saw a\ncounted 1\n',
  });
});
