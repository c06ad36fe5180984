'use strict';
const { spawn } = require('node:child_process');
const { once } = require('node:events');
const fs = require('node:fs');
const path = require('node:path');
const { Writable } = require('node:stream');
const { Serdes } = require('streambed');
const { eventually, run, temporaryDirectory } = require('../../support');
const helpers = require('./helpers');

const { BIN, cli, counting, editCheckpoint, feed, fingerprint, keeping, runApp } = helpers;
const WORDS = ['pear', 'apple', 'fig', 'apricot', 'apple', 'plum', 'kiwi', 'apple', 'fig'];
const SORTED = [...new Set(WORDS)].sort();
const bytes = { key: Serdes.bytes, value: Serdes.bytes };
const keysOf = ({ json }) => json.map(({ key }) => key);
const streambed = (args, options) => run(process.execPath, [BIN, ...args], options);

let project, state;
beforeAll(async () => {
  project = temporaryDirectory();
  const records = WORDS.map((word, index) => ['k', word, 1000 + index]);
  const stateDir = path.join(project, 'streambed-state');
  state = await runApp(counting(), records, { partitions: 3, stateDir });
});

function copyOfState() {
  const copy = temporaryDirectory();
  fs.cpSync(state, copy, { recursive: true });
  return copy;
}

describe('ls and stats', () => {
  test('ls needs no argument in a project directory', async () => {
    const { status, stdout } = await streambed(['ls'], { cwd: project });
    expect(status).toBe(0);
    expect(stdout).toMatch(/^APP +TASK +STORE +KIND +SIZE +~KEYS +OFFSET +RESTORED FROM +AS OF\n/);
    expect(stdout).toMatch(
      /shop +1_2 +counts +key-value +[\d.]+ KiB +\d +\d +shop-counts-changelog +\d+ s ago/,
    );
  });

  test('ls tells a changelog from a source topic and from logging off', async () => {
    const define = (builder) => {
      keeping('words', { reuseSourceTopic: true })(builder)
        .mapValues((word) => word, { value: Serdes.string, store: { name: 'logged' } })
        .mapValues((word) => word, {
          value: Serdes.string,
          store: { name: 'unlogged', logging: false },
        });
    };
    const { json } = await cli(await runApp(define, [['a', 'x']]), 'ls --json');
    expect(json).toMatchObject([
      { store: 'logged', restoredFrom: 'changelog', topic: 'shop-logged-changelog', offset: 1 },
      { store: 'rows', restoredFrom: 'source', topic: 'words', offset: 1, estimatedKeys: 1 },
      { store: 'unlogged', restoredFrom: 'nothing', offset: null, inputs: { words: 1 } },
    ]);
  });

  test('stats counts what the files hold', async () => {
    const { json } = await cli(state, 'stats counts --json');
    const sum = (field) => json.reduce((total, part) => total + part[field], 0);
    expect(sum('estimatedKeys')).toBe(SORTED.length);
    expect(sum('entries')).toBe(SORTED.length);
    expect(sum('rawBytes')).toBeGreaterThan(SORTED.join('').length);
    expect(json.find(({ entries }) => entries > 0).filesPerLevel).toEqual([1, 0, 0, 0, 0, 0, 0]);
    const raw = await cli(state, 'stats -t 1_0 --property rocksdb.levelstats');
    expect(raw.lines[1]).toMatch(/^Level Files/);
    expect((await cli(state, 'stats --property rocksdb.nothing')).status).toBe(3);
  });

  test('a global store is listed and read like any other', async () => {
    const copy = copyOfState();
    for (const partition of ['0', '1', '2']) {
      const target = path.join(copy, 'shop/global/rates', partition);
      fs.cpSync(path.join(copy, `shop/1_${partition}/counts`), target, { recursive: true });
    }
    const { json } = await cli(copy, 'ls rates --json');
    expect(json.map(({ task }) => task)).toEqual(['global/0', 'global/1', 'global/2']);
    expect(keysOf(await cli(copy, 'dump rates --json'))).toEqual(SORTED);
  });

  test('a damaged store does not hide the others', async () => {
    const copy = copyOfState();
    fs.rmSync(path.join(copy, 'shop/1_1/counts/CURRENT'));
    const { status, json } = await cli(copy, 'ls --json');
    expect(status).toBe(5);
    expect(json.map((part) => 'error' in part)).toEqual([false, true, false]);
  });
});

describe('dump and get', () => {
  test('dump merges the tasks in key order, and says how fresh they are', async () => {
    const result = await cli(state, 'dump counts --value long --json');
    expect(keysOf(result)).toEqual(SORTED);
    expect(new Set(result.json.map(({ task }) => task)).size).toBeGreaterThan(1);
    expect(result.json[0]).toMatchObject({ key: 'apple', value: 3, timestamp: 1007 });
    expect(result.stderr).toMatch(/stalest of 3 tasks, is as of \d{4}-.* at offset \d+ of shop-/);
    const { task } = result.json[0];
    const ofTask = await cli(state, `dump counts --value long --json --task ${task}`);
    expect(ofTask.json).toEqual(result.json.filter((row) => row.task === task));
  });

  test.each([
    ['--prefix ap', ['apple', 'apricot']],
    ['--gte fig --lt pear', ['fig', 'kiwi']],
    ['--gt fig --lte pear', ['kiwi', 'pear']],
    ['--reverse --limit 3', ['plum', 'pear', 'kiwi']],
    ['--limit 0', []],
    ['--key hex --prefix 66', ['666967']],
    ['--key base64 --prefix Zg', ['Zmln']],
  ])('dump %s', async (options, keys) => {
    expect(keysOf(await cli(state, `dump counts --json ${options}`))).toEqual(keys);
  });

  test('get prints a row, or exits with 3', async () => {
    const { status, stdout } = await cli(state, 'get counts fig -v long');
    expect(status).toBe(0);
    expect(stdout).toMatch(/^fig\t2\t1970-01-01T00:00:01.008Z\t1_\d\n$/);
    expect(await cli(state, 'get counts date')).toMatchObject({ status: 3, stdout: '' });
  });

  test.each([
    ['long', -5, '-5', -5],
    ['bigint', 2n ** 62n, '4611686018427387904', '4611686018427387904'],
    ['double', NaN, 'NaN', 'NaN'],
    ['boolean', false, 'false', false],
    ['json', { id: [1] }, '{"id":[1]}', { id: [1] }],
  ])('the serde %s reads and types keys', async (name, item, typed, shown) => {
    const serde = name === 'json' ? Serdes.json() : Serdes[name];
    const serdes = { key: serde, value: serde };
    const stateDir = await runApp(keeping('words', serdes), [[item, item]], { serdes });
    const { json } = await cli(stateDir, `get rows --json -k ${name} -v ${name} -- ${typed}`);
    expect(json).toMatchObject([{ key: shown, value: shown }]);
  });

  test('a typed JSON key keeps the digits of a large integer', async () => {
    const serdes = { key: Serdes.json(), value: Serdes.string };
    const rows = [0n, 1n].map((step) => [{ id: 2n ** 60n + step }, `row ${step}`]);
    const stateDir = await runApp(keeping('words', serdes), rows, { serdes });
    const { json } = await cli(stateDir, 'get rows --json -k json {"id":1152921504606846977}');
    expect(json).toMatchObject([{ value: 'row 1' }]);
  });

  test('bytes are shown without loss, and never reach the terminal as controls', async () => {
    const texts = ['', ' a', '"a"', 'hex:00', 'a\tb\r\n', '\x1b[2J', '\x9b', '\u202ea', '\ufeffé'];
    const keys = [...texts.map((key) => Buffer.from(key)), Buffer.of(0), Buffer.of(0xff, 0xfe)];
    const records = keys.map((key) => [key, key]);
    const stateDir = await runApp(keeping('words', bytes), records, { serdes: bytes });
    const shown = keysOf(await cli(stateDir, 'dump rows --json'));
    for (const [index, key] of keys.sort(Buffer.compare).entries()) {
      const { json } = await cli(stateDir, ['get', 'rows', shown[index], '--json', '-v', 'hex']);
      expect(json[0].value).toBe(key.toString('hex'));
    }
    for (const options of [
      '',
      ' --json',
      ' -k string -v string',
      ' -k string --json',
      ' -v json',
    ]) {
      const { lines, stdout, stderr } = await cli(stateDir, `dump rows${options}`);
      expect(lines).toHaveLength(keys.length);
      expect(stdout + stderr).not.toMatch(/(?![\t\n])\p{Cc}|\u202e/u);
    }
    const { lines } = await cli(stateDir, 'dump rows -k string -v string');
    // The last key is not UTF-8, so its row also has an error.
    expect(lines.map((line) => line.split('\t').length)).toEqual([
      ...keys.slice(1).map(() => 4),
      5,
    ]);
  });

  test('a row that the serde refuses is shown as bytes, and fails the command', async () => {
    const { status, json, stderr } = await cli(state, 'dump counts -v int --json');
    expect(status).toBe(1);
    expect(json).toHaveLength(SORTED.length);
    expect(json[0]).toMatchObject({ value: 'hex:0000000000000003', error: expect.any(String) });
    expect(stderr).toMatch(/6 rows.*reads 4 bytes, but got 8/);
  });

  test("serdes come from the user's CommonJS or ES module", async () => {
    fs.writeFileSync(
      path.join(project, 'keys.cjs'),
      `setInterval(() => {}, 1000);
       module.exports = { loud: {
         serialize: (word) => Buffer.from(word.toLowerCase()),
         deserialize: (bytes) => String(bytes).toUpperCase() } };`,
    );
    fs.writeFileSync(
      path.join(project, 'values.mjs'),
      `export default { serialize: () => null,
         deserialize: (bytes, { topic }) => ({ topic, n: bytes.readBigInt64BE(), bytes }) };`,
    );
    const get = (key) =>
      streambed(['get', 'counts', 'FIG', '--json', '-k', key, '-v', './values.mjs'], {
        cwd: project,
      });
    expect(JSON.parse((await get('./keys.cjs#loud')).stdout)).toMatchObject({
      key: 'FIG',
      value: { topic: 'shop-counts-changelog', n: '2', bytes: 'hex:0000000000000002' },
    });
    const misspelt = await get('./keys.cjs#lod');
    expect(misspelt).toMatchObject({ status: 2, stderr: expect.stringContaining('"loud"?') });
  });
});

describe('large output', () => {
  let large;
  beforeAll(async () => {
    const records = Array.from({ length: 2000 }, (_, index) => [`k${index}`, 'v'.repeat(1000)]);
    large = await runApp(keeping(), records);
  });

  test('waits for a slow reader', async () => {
    let [mostHeld, total] = [0, 0];
    const stdout = new Writable({
      write(chunk, _encoding, done) {
        setImmediate(() => {
          mostHeld = Math.max(mostHeld, stdout.writableLength);
          total += chunk.length;
          done();
        });
      },
    });
    expect((await cli(large, 'dump rows', { stdout })).status).toBe(0);
    expect(total).toBeGreaterThan(2_000_000);
    expect(mostHeld).toBeLessThan(70_000);
  });

  test.each([
    [['dump', 'rows'], 0],
    [['verify'], 141],
  ])('a closed pipe ends %j quietly with %i', async (args, expected) => {
    const child = spawn(process.execPath, [BIN, ...args, '-d', large]);
    child.stdout.destroy();
    let stderr = '';
    child.stderr.on('data', (chunk) => (stderr += chunk));
    expect(await once(child, 'close')).toEqual([expected, null]);
    expect(stderr.replace(/^streambed: Task 0_0 is as of.*\n/, '')).toBe('');
  });

  test('any other failure to write is an error', async () => {
    const full = Object.assign(new Error('no space left'), { code: 'ENOSPC' });
    const stdout = new Writable({ write: (_chunk, _encoding, done) => done(full) });
    const { status, stderr } = await cli(large, 'dump rows', { stdout });
    expect([status, stderr]).toEqual([1, expect.stringContaining('no space left')]);
  });
});

test('reading changes no file', async () => {
  const before = fingerprint(state);
  for (const args of ['ls', 'stats', 'dump counts', 'get counts fig', 'verify']) {
    expect((await cli(state, args)).status).toBe(0);
  }
  expect(fingerprint(state)).toEqual(before);
});

test('another process reads and verifies beside a running app', async () => {
  const stateDir = temporaryDirectory();
  const options = { stateDir, flushIntervalMs: 20, commitIntervalMs: 10 };
  const app = await helpers.startApp(keeping(), options);
  let isWriting = true;
  const writing = (async () => {
    for (let round = 0; isWriting; round++) await feed(app, [[`k${round % 7}`, `${round}`]]);
  })();
  try {
    await eventually(
      async () => (await streambed(['get', 'rows', 'k6', '-d', stateDir])).status === 0,
    );
    const { status, stdout } = await streambed(['verify', '-d', stateDir]);
    expect([status, stdout]).toEqual([0, expect.stringMatching(/^ok .* 7 rows .* 0 wrong\n$/)]);
  } finally {
    isWriting = false;
    await writing.finally(() => app.close());
  }
});

test.each([
  ['a store', (copy) => editCheckpoint(`${copy}/shop/1_1/counts`, (saved) => (saved.format = 99))],
  ['an app', (copy) => fs.writeFileSync(`${copy}/shop/streambed.json`, '{"format":99}')],
])('every command refuses %s of a newer format', async (_what, upgrade) => {
  const copy = copyOfState();
  await upgrade(copy);
  const before = fingerprint(copy);
  const commands = ['ls', 'stats', 'dump counts', 'get counts a', 'verify', 'compact'];
  for (const args of [...commands, 'reset shop --yes']) {
    const { status, stderr } = await cli(copy, args);
    expect([status, stderr]).toEqual([1, expect.stringContaining('has format 99')]);
  }
  expect(fingerprint(copy)).toEqual(before);
});

describe('mistakes', () => {
  test.each([
    ['dump conts', 3, 'no store "conts". Did you mean "counts"?'],
    ['ls --app shp', 3, 'no app "shp". Did you mean "shop"?'],
    ['ls shop', 3, 'Use --app shop'],
    ['dump counts --task 1-2', 3, 'no task "1-2". Did you mean "1_2"?'],
    ['dmup', 2, 'Did you mean "dump"?'],
    ['dump counts --prefx a', 2, 'Did you mean "--prefix"?'],
    ['dump counts --value lng', 2, 'Did you mean "long"?'],
    ['dump counts --value ./absent.js', 2, 'Cannot load the module'],
    ['dump counts --limit -1', 2, 'whole number'],
    ['dump counts --prefix --reverse', 2, '--prefix needs a value'],
    ['dump counts -t 1_0 -t 1_1', 2, 'given twice'],
    ['get counts', 2, 'Usage: streambed get <store> <key>'],
    ['get counts 6g --key hex', 2, 'not hex'],
    ['get counts fig --key long', 2, 'whole number'],
    ['reset shop --yes=no', 2, 'takes no value'],
    ['reset shop --brokers=', 2, '--brokers needs a value'],
    ['reset ../shop', 2, 'The app must be a name'],
    ['verify --key string', 2, 'give both'],
  ])('%s exits with %i', async (args, expected, message) => {
    const { status, stdout, stderr } = await cli(state, args);
    expect([status, stdout, stderr]).toEqual([expected, '', expect.stringContaining(message)]);
  });

  test('a wrong state directory is named, and not created', async () => {
    const absent = path.join(project, 'absent');
    for (const args of ['ls', 'compact', 'reset shop --yes']) {
      expect((await cli(absent, args)).status).toBe(3);
    }
    expect(fs.existsSync(absent)).toBe(false);
    expect((await cli(path.join(state, 'shop'), 'ls')).stderr).toContain("one app's directory");
  });

  test('a store that two apps have needs --app', async () => {
    const copy = copyOfState();
    fs.cpSync(path.join(copy, 'shop'), path.join(copy, 'mall'), { recursive: true });
    expect((await cli(copy, 'dump counts')).stderr).toContain('"mall", "shop". Choose with --app');
    expect((await cli(copy, 'dump counts --app mall')).lines).toHaveLength(SORTED.length);
  });
});

test('the help has every command, and the manual every option', async () => {
  const manual = fs.readFileSync(path.resolve(__dirname, '../../../docs/cli.md'), 'utf8');
  const { stdout } = await streambed([]);
  const commands = [...stdout.matchAll(/^ {2}(\w+)/gm)].map(([, name]) => name);
  expect(commands).toEqual([
    'ls',
    'dump',
    'get',
    'stats',
    'verify',
    'compact',
    'plan',
    'offsets',
    'reset',
  ]);
  for (const command of commands) {
    const help = await cli(state, `${command} --help`);
    for (const option of help.stdout.match(/--[a-z-]+/g)) expect(manual).toContain(`\`${option}`);
  }
  const { version } = require('../../../package.json');
  expect((await streambed(['--version'])).stdout).toBe(`${version}\n`);
});
