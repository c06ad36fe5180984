'use strict';
const { databases, fill } = require('../../unit/rocksdb/helpers');
const { runJava } = require('../../support');

const open = databases();

test('stock rocksdbjni reads and writes our directories', async () => {
  const directories = [];
  const lines = [];
  for (const [compression, mergeOperator] of [
    ['lz4', 'add'],
    ['snappy', 'append'],
    ['zstd', 'add'],
    ['none', 'append'],
  ]) {
    const db = await open({ compression, mergeOperator, wal: false, columnFamilies: ['other'] });
    fill(db, 200);
    db.merge('merged', 1n);
    await db.flush();
    db.merge('merged', 2n);
    db.deleteRange('00000050', '00000150');
    db.columnFamily('other').put(compression, '');
    for (const family of db.columnFamilies()) {
      for (const [key, value] of db.columnFamily(family).range()) {
        lines.push(`${family} ${key.toString('hex')} ${value.toString('hex')}`);
      }
    }
    await db.close();
    directories.push(db.directory);
  }
  expect(lines).toHaveLength(4 * 102);

  const output = await runJava('test/java/stock-rocksdb', 'StockRocksDb', directories);
  expect(output.split(/\r?\n/).slice(0, -1)).toEqual(lines);
  for (const directory of directories) {
    expect((await open({}, directory)).get('java')).toEqual(Buffer.of(1));
  }
});
