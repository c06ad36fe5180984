const fs = require('node:fs');
const path = require('node:path');
const { Serdes } = require('streambed');
const { RocksDB } = require('streambed/rocksdb');
const { fingerprint } = require('../../support/files');
const { timestampedRows } = require('../../support/ledger');
const { testOnEmbeddedLog } = require('../../support/rig');
const { options, text, topology, unpackInto } = require('./state-v1');

const row = (value, timestamp) => ({ value, timestamp });
const SAVED = {
  timestamped: { a: row(2, 3000), b: row(1, 2000) },
  plain: { a: row(2, -1), b: row(1, -1) },
  unlogged: { a: row(2, 3000), b: row(1, 2000) },
  'source-table': { empty: row('', 5000), é: row('ü', 6000) },
};

const contents = (app) =>
  Object.fromEntries(Object.keys(SAVED).map((name) => [name, timestampedRows(app, name)]));

const testOnFixture = (name, body) =>
  testOnEmbeddedLog(name, (rig) => {
    unpackInto(rig.stateDir);
    const inState = (...parts) => path.join(rig.stateDir, ...parts);
    return body(() => rig.start(topology(), options), inState);
  });

testOnFixture('its rows are there with no replay, and processing goes on', async (start) => {
  const app = await start();
  expect(contents(app)).toEqual(SAVED);
  expect(app.restores.map(({ startOffset }) => startOffset).sort()).toEqual([3, 3, 3, 3, 4, 4]);
  expect(app.restores.filter(({ startOffset, endOffset }) => startOffset < endOffset)).toEqual([]);
  expect(app.warnings).toEqual([]);

  await app.input('words', text).send('b', '', { timestamp: 9000 });
  await app.input('rows', text).send('empty', null);
  await app.drain();
  expect(contents(app)).toEqual({
    timestamped: { ...SAVED.timestamped, b: row(2, 9000) },
    plain: { ...SAVED.plain, b: row(2, -1) },
    unlogged: { ...SAVED.unlogged, b: row(2, 9000) },
    'source-table': { é: row('ü', 6000) },
  });
  const counts = [];
  const serdes = { key: Serdes.string, value: Serdes.long };
  for await (const { key, value } of app.output('counts', serdes, { follow: false })) {
    counts.push(key + value);
  }
  expect(counts).toEqual(['a1', 'b1', 'a2', 'b2']);
});

testOnFixture('its log alone restores the stores', async (start, inState) => {
  fs.rmSync(inState('fixture'), { recursive: true });
  const app = await start();
  await app.drain();
  expect(contents(app)).toEqual({ ...SAVED, unlogged: {} });
});

testOnEmbeddedLog('its table moves to a changelog once an operator needs that', async (rig) => {
  unpackInto(rig.stateDir);
  const changes = [];
  const extended = topology((table) => table.toStream().foreach((key) => changes.push(key)));
  const moved = await rig.start(extended, options);
  expect([contents(moved), moved.warnings]).toEqual([SAVED, []]);
  await moved.close();

  fs.rmSync(path.join(rig.stateDir, 'fixture'), { recursive: true });
  const app = await rig.start(extended, options);
  await app.drain();
  expect([contents(app), changes]).toEqual([{ ...SAVED, unlogged: {} }, []]);
  expect(
    app.restores.filter(({ store }) => store === 'source-table').map(({ topic }) => topic),
  ).toEqual(Array(2).fill('fixture-source-table-changelog'));
});

describe('a newer format is refused and left untouched:', () => {
  const newer = (json) => `${json}`.replace('"format":1', '"format":99');

  async function expectRefusal(start, directory) {
    const before = fingerprint(directory);
    await expect(start()).rejects.toMatchObject({ code: 'NEWER_FORMAT' });
    expect(fingerprint(directory)).toMatchObject(before);
  }

  testOnFixture('of the embedded log', async (start, inState) => {
    fs.writeFileSync(inState('@log', 'FORMAT'), '2\n');
    await expectRefusal(start, inState());
  });

  testOnFixture('of the state directory', async (start, inState) => {
    const file = inState('fixture', 'streambed.json');
    fs.writeFileSync(file, newer(fs.readFileSync(file)));
    await expectRefusal(start, inState());
  });

  for (const store of ['timestamped', 'unlogged']) {
    // The format is inside the database, whose own bookkeeping changes whenever it is opened.
    testOnFixture(`of the store "${store}"`, async (start, inState) => {
      const directory = inState('fixture', '0_0', store);
      const rewrite = async (change) => {
        const db = await RocksDB.open(directory, { columnFamilies: ['streambed'] });
        const metadata = db.columnFamily('streambed');
        const key = Buffer.from('checkpoint');
        metadata.put(key, Buffer.from(change(metadata.get(key))));
        const entries = [[...db.range({})], [...metadata.range({})]];
        await db.close();
        return entries;
      };
      const entries = await rewrite(newer);
      await expect(start()).rejects.toMatchObject({ code: 'NEWER_FORMAT' });
      expect(await rewrite(String)).toEqual(entries);
    });
  }
});
