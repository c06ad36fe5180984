'use strict';
const fs = require('node:fs');
const path = require('node:path');
const { Serdes } = require('streambed');
const { openEmbeddedLog } = require('../../../dist/log/embedded');
const { run, temporaryDirectory } = require('../../support');
const { pack, readToEnd } = require('../../support/records');
const helpers = require('./helpers');

const { BIN, cli, differencesOf, editCheckpoint, keeping, runApp, stamped, tamper } = helpers;
const topic = 'shop-rows-changelog';
const LONG = 'x'.repeat(100);
const RECORDS = [
  ['a', '1', 10],
  ['b', '2', 20],
  ['c', `${LONG}3`, 30],
  ['d', '', 40],
  ['gone', '5', 50],
  ['gone', null, 60],
];

const storeOf = (stateDir) => path.join(stateDir, 'shop/0_0/rows');
const verify = (stateDir, options = '') => cli(stateDir, `verify --json ${options}`.trim());

async function withLog(stateDir, use, cleaner) {
  const directory = path.join(stateDir, '@log');
  const log = await openEmbeddedLog({
    directory,
    applicationId: 'x',
    logger: helpers.quiet,
    cleaner,
  });
  try {
    return await use(log);
  } finally {
    await log.close();
  }
}

/** Adds records past the store's offset, as a store's unflushed commits would. */
function extend(stateDir, records, cleaner) {
  return withLog(stateDir, (log) => log.append(topic, pack(records)), cleaner);
}

const EAGER = { minDirtyBytes: 1, closingMs: 60_000 };

async function keysInLog(stateDir) {
  const { records } = await withLog(stateDir, (log) =>
    readToEnd(log, { topic, partition: 0, offset: 0 }),
  );
  return records.map(({ key }) => String(key));
}

test('a sound store passes, with a progress bar on a terminal only', async () => {
  const stateDir = await runApp(keeping(), RECORDS);
  const piped = await verify(stateDir);
  expect(piped).toMatchObject({ status: 0, stderr: '', json: [{ status: 'ok', rows: 4 }] });
  const { stderr } = await cli(stateDir, 'verify', { answers: [] });
  expect(stderr).toMatch(/\[-+\] +0% shop 0_0 rows/);
  expect(stderr.endsWith('\r\x1b[K')).toBe(true);
});

test('finds a missing, an extra and a changed row', async () => {
  const stateDir = await runApp(keeping(), RECORDS);
  await tamper(storeOf(stateDir), (db) => {
    db.delete('a');
    db.put('b', stamped('2', 21));
    db.put('c', stamped(`${LONG}4`, 30));
    db.put('d', stamped('\0', 40));
    db.put('gone', stamped('5', 50));
    db.put('new', stamped('6', 70));
  });
  const result = await verify(stateDir);
  expect(result.status).toBe(5);
  const expected = ['a missing', 'b timestamp', 'c value', 'd value', 'gone extra', 'new extra'];
  expect(differencesOf(result)).toEqual(expected);
  expect((await cli(stateDir, 'verify --limit 1')).lines).toEqual([
    expect.stringMatching(/^damaged +shop 0_0 rows .* 6 wrong$/),
    '  a: missing from the store (record at offset 0)',
  ]);
  expect((await verify(stateDir, '--checksums-only')).status).toBe(0);
});

test('on the embedded log, a timestamp of 1 is not 0', async () => {
  const stateDir = await runApp(keeping(), [['a', '1', 1]]);
  await tamper(storeOf(stateDir), (db) => db.put('a', stamped('1', 0)));
  expect(differencesOf(await verify(stateDir))).toEqual(['a timestamp']);
});

test('finds a damaged file', async () => {
  const stateDir = await runApp(keeping(), RECORDS);
  const tables = fs.readdirSync(storeOf(stateDir)).filter((name) => name.endsWith('.sst'));
  for (const file of tables.map((name) => path.join(storeOf(stateDir), name))) {
    const content = fs.readFileSync(file);
    // The checkpoint's table is left alone, so that the store still opens.
    if (!content.includes('topicId')) fs.writeFileSync(file, content.fill(0xff, 4, 8));
  }
  const { status, json } = await verify(stateDir, '--checksums-only');
  expect([status, json[0].message]).toEqual([5, expect.stringContaining('checksum mismatch')]);
});

describe("records past the store's offset", () => {
  const later = [{ key: 'a', value: 'later' }, { key: 'b' }, { key: 'z', value: 'later' }];

  test('are not expected in it, and excuse nothing until compaction', async () => {
    const stateDir = await runApp(keeping(), RECORDS);
    await extend(stateDir, later);
    expect((await verify(stateDir)).status).toBe(0);
    await tamper(storeOf(stateDir), (db) => {
      db.put('a', stamped('wrong', 10));
      db.put('z', stamped('early', 10));
    });
    expect(differencesOf(await verify(stateDir))).toEqual(['a value', 'z extra']);
  });

  test('leave undecided only the rows whose records they compacted away', async () => {
    const stateDir = await runApp(keeping(), RECORDS);
    await extend(stateDir, later, EAGER);
    expect(await keysInLog(stateDir)).toEqual(['c', 'd', 'gone', 'a', 'b', 'z']);
    const sound = await verify(stateDir);
    expect(sound.status).toBe(6);
    expect(differencesOf(sound)).toEqual(['a extra compaction', 'b extra compaction']);

    await tamper(storeOf(stateDir), (db) => {
      db.delete('c');
      db.put('new', stamped('6', 70));
    });
    const { status, json } = await verify(stateDir);
    expect([status, json[0]]).toMatchObject([5, { wrongRows: 2, undecidedRows: 2 }]);
  });

  test("may have vanished too, if the store is older than the log's tombstones", async () => {
    const store = { logging: { 'delete.retention.ms': '0' } };
    const stateDir = await runApp(keeping('words', { store }), RECORDS);
    await extend(stateDir, [{ key: 'b' }], EAGER);
    expect(await keysInLog(stateDir)).toEqual(['a', 'c', 'd']);
    expect(differencesOf(await verify(stateDir))).toEqual(['b extra compaction']);
  });
});

test('a row whose record retention has deleted is undecided', async () => {
  const store = { logging: { 'cleanup.policy': 'compact,delete' } };
  const stateDir = await runApp(keeping('words', { store }), RECORDS);
  await withLog(stateDir, (log) => log.deleteRecordsBefore([{ topic, partition: 0, offset: 1 }]));
  expect(differencesOf(await verify(stateDir))).toEqual(['a extra retention']);
});

test('a table on its source topic is decided by its serdes', async () => {
  const table = { reuseSourceTopic: true, value: Serdes.json(), timestamp: () => 7 };
  const records = [
    ['same', '{"n":1}'],
    ['spaced', '{ "n": 2 }'],
    ['void', 'null'],
  ];
  const stateDir = await runApp(keeping('words', table), records);
  const blind = await verify(stateDir);
  expect(blind.status).toBe(6);
  expect(differencesOf(blind)).toEqual(['spaced value serdes', 'void missing serdes']);
  const serdes = 'rows --key string --value json';
  expect((await verify(stateDir, serdes)).status).toBe(0);
  await tamper(storeOf(stateDir), (db) => db.put('spaced', stamped('{"n":3}', 7)));
  expect(differencesOf(await verify(stateDir, serdes))).toEqual(['spaced value']);
});

test.each([
  [{ offset: 99 }, 5, 'is at offset 99'],
  [{ topicId: '00000000-0000-0000-0000-000000000000' }, 5, 'deleted and created again'],
  [{ topic: 'absent' }, 5, 'has no topic "absent"'],
  [{ topicId: 'q1Sh+9/BRQ2uTd0cL0vXqg' }, 6, 'needs --brokers'],
])('a checkpoint with %j exits with %i', async (fields, expected, message) => {
  const stateDir = await runApp(keeping(), RECORDS);
  await editCheckpoint(storeOf(stateDir), ({ changelog }) => Object.assign(changelog, fields));
  const { status, json } = await verify(stateDir);
  expect([status, json[0].message]).toEqual([expected, expect.stringContaining(message)]);
});

test('a store with logging off has only its checksums', async () => {
  const stateDir = await runApp(keeping('words', { store: { logging: false } }), RECORDS);
  const { status, stdout } = await cli(stateDir, 'verify');
  expect([status, stdout]).toEqual([0, expect.stringContaining('no changelog to compare')]);
});

test('reads many batches, and leaves no temporary file', async () => {
  const records = Array.from({ length: 9000 }, (_, index) => [`k${index % 5000}`, LONG + index]);
  const stateDir = await runApp(keeping(), records);
  const scratch = temporaryDirectory();
  const env = { TMPDIR: scratch, TEMP: scratch };
  const { stdout } = await run(process.execPath, [BIN, 'verify', '--json', '-d', stateDir], {
    env,
  });
  expect(JSON.parse(stdout)).toMatchObject({ status: 'ok', rows: 5000, offset: 9000 });
  expect(fs.readdirSync(scratch)).toEqual([]);
});
