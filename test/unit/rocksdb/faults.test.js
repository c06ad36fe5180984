'use strict';
const fs = require('node:fs');
const path = require('node:path');
const { run, temporaryDirectory } = require('../../support');
const {
  CLEAN_EXIT,
  KILLED,
  coded,
  databases,
  filesIn,
  fill,
  keyOf,
  keysOf,
  runScenario,
} = require('./helpers');

const open = databases();

function flipByte(file, at = Math.floor(fs.statSync(file).size / 3)) {
  const bytes = fs.readFileSync(file);
  bytes[at] ^= 0xff;
  fs.writeFileSync(file, bytes);
}

/** The files as a crash would leave them: 1,000 keys in a table, and 20 batches in the log. */
async function crashedDirectory() {
  const db = await open({ compression: 'none' });
  fill(db, 1000);
  await db.flush();
  for (let batch = 0; batch < 20; batch++) fill(db, 1, { from: 1000 + batch });
  const copy = temporaryDirectory();
  // Windows lets nobody read a held lock.
  fs.cpSync(db.directory, copy, { recursive: true, filter: (file) => !file.endsWith('LOCK') });
  return copy;
}

const truncate = (file) => fs.truncateSync(file, fs.statSync(file).size - 10);

describe('damaged files', () => {
  test.each([
    ['a missing table', /\.sst$/, fs.rmSync],
    ['a short table', /\.sst$/, truncate],
    ['a missing manifest', /^MANIFEST/, fs.rmSync],
    ['a damaged manifest', /^MANIFEST/, flipByte],
    ['an empty manifest', /^MANIFEST/, fs.truncateSync],
    ['a missing CURRENT', /^CURRENT/, fs.rmSync],
    ['an empty CURRENT', /^CURRENT/, fs.truncateSync],
    ['a garbled CURRENT', /^CURRENT/, flipByte],
    ['a damaged log', /\.log$/, flipByte],
  ])('%s is CORRUPTION at open, and no table is deleted', async (_name, pattern, damage) => {
    const directory = await crashedDirectory();
    damage(filesIn(directory, pattern).at(-1));
    const tables = filesIn(directory, /\.sst$/);
    for (const readOnly of [true, false, false]) {
      await expect(open({ readOnly }, directory)).rejects.toEqual(coded('CORRUPTION', directory));
    }
    expect(filesIn(directory, /\.sst$/)).toEqual(expect.arrayContaining(tables));
  });

  test('a log that was cut short loses only its last batch', async () => {
    const directory = await crashedDirectory();
    truncate(filesIn(directory, /\.log$/).at(-1));
    expect([...(await open({}, directory)).range()]).toHaveLength(1019);
  });

  test('a damaged block is CORRUPTION for whatever reads it, never a miss', async () => {
    const directory = await crashedDirectory();
    flipByte(filesIn(directory, /\.sst$/)[0]);
    const db = await open({}, directory);
    const keys = Array.from({ length: 1000 }, (_, index) => keyOf(index));
    expect(() => keys.map((key) => db.get(key))).toThrow(coded('CORRUPTION'));
    expect(() => db.getMany(keys)).toThrow(coded('CORRUPTION'));
    expect(() => [...db.range()]).toThrow(coded('CORRUPTION'));
    expect(() => [...db.range({ reverse: true })]).toThrow(coded('CORRUPTION'));
    await expect(db.verifyChecksums()).rejects.toEqual(coded('CORRUPTION', '.sst'));
    expect([db.get(keys[0]).length, db.statistics().openIterators]).toEqual([100, 0]);
  });

  test('a file in the place of the directory is an IO_ERROR', async () => {
    const file = path.join(temporaryDirectory(), 'file');
    fs.writeFileSync(file, '');
    for (const directory of [file, path.join(file, 'below')]) {
      await expect(open({}, directory)).rejects.toEqual(coded('IO_ERROR', directory));
    }
  });
});

// Only Linux has LD_PRELOAD and prlimit.
if (process.platform === 'linux') {
  describe('a full disk', () => {
    const preload = path.join(temporaryDirectory(), 'full_disk.so');

    beforeAll(async () => {
      const compile = ['-shared', '-fPIC', '-o', preload, 'test/native/full_disk.c'];
      expect(await run('cc', compile)).toMatchObject(CLEAN_EXIT);
    });

    test.each([
      ['resumeUnasked', ['1', '2', '3'], CLEAN_EXIT],
      ['closeWithRoom', ['1', '2'], CLEAN_EXIT],
      ['closeWithoutRoom', ['1'], CLEAN_EXIT],
      ['exitWithoutRoom', ['1'], CLEAN_EXIT],
      ['failLog', ['1', '2'], KILLED],
      ['failEmptyLog', ['1', '2'], KILLED],
      ['failCompaction', ['1', '2'], CLEAN_EXIT],
      ['failOpen', ['1'], CLEAN_EXIT],
    ])('in %s leaves %j, with the families in agreement', async (name, keys, ending) => {
      const directory = temporaryDirectory();
      const env = {
        LD_PRELOAD: `${process.env.LD_PRELOAD ?? ''} ${preload}`,
        FULL_DISK_MARKER: path.join(temporaryDirectory(), 'full'),
      };
      const script = path.join(__dirname, 'full-disk.js');
      expect(await run(process.execPath, [script, name, directory], { env })).toMatchObject(ending);
      const db = await open({}, directory);
      expect(keysOf(db.range())).toEqual(keys);
      expect(String(db.columnFamily('meta').get('last'))).toBe(keys.at(-1));
    });
  });

  test('a write past the limit on file sizes loses nothing that was acknowledged', async () => {
    const directory = temporaryDirectory();
    const result = await runScenario('outgrowFileLimit', directory);
    expect(result).toMatchObject(CLEAN_EXIT);
    expect(Number(result.stdout)).toBeGreaterThan(0);
    expect([...(await open({}, directory)).range()]).toHaveLength(Number(result.stdout));
  });
}
