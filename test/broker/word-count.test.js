'use strict';
const fs = require('node:fs');
const path = require('node:path');
const { gunzipSync } = require('node:zlib');
const { DICTIONARY } = require('../../scripts/lib/prerequisites');
const { brokers, run, runJava, temporaryDirectory, uniqueName } = require('../support');

/** The dictionary's only letters are ASCII, so this needs no decoder and no Unicode tables. */
function countWords(bytes) {
  const counts = new Map();
  for (const [word] of bytes
    .toString('latin1')
    .toLowerCase()
    .matchAll(/[a-z]+/g)) {
    counts.set(word, (counts.get(word) ?? 0) + 1);
  }
  return counts;
}

/** The first few, since a diff of two whole dictionaries would help no one. */
function differences(expected, countByWord) {
  const actual = new Map(Object.entries(countByWord));
  return [...new Set([...expected.keys(), ...actual.keys()])]
    .filter((word) => expected.get(word) !== actual.get(word))
    .slice(0, 10)
    .map((word) => ({ word, expected: expected.get(word), actual: actual.get(word) }));
}

test('a dictionary gives the counts of an independent count and of Java Kafka Streams', async () => {
  // The dictionary has three stray bytes that are not UTF-8, which the example would refuse.
  const text = gunzipSync(fs.readFileSync(DICTIONARY)).map((byte) => (byte < 0x80 ? byte : 0x20));
  expect(text.length).toBeGreaterThan(30e6);
  const file = path.join(temporaryDirectory(), 'dictionary.txt');
  fs.writeFileSync(file, text);
  const expected = countWords(text);
  const topTen = [...expected].sort((a, b) => b[1] - a[1]).slice(0, 10);

  const id = uniqueName('words');
  const example = await run(process.execPath, [
    'out/examples/word-count.js',
    ...['--brokers', brokers().join(), '--application-id', id],
    ...['--state-dir', temporaryDirectory(), file],
  ]);
  expect(example).toMatchObject({
    status: 0,
    stdout: topTen.map(([word, count]) => `${word}\t${count}\n`).join(''),
  });

  const args = [brokers().join(), id, uniqueName('java'), temporaryDirectory()];
  const jvmFlags = ['-XX:+UseSerialGC', '-Xmx1g'];
  const read = JSON.parse(
    await runJava('test/broker/java-interop', 'WordCount', args, { jvmFlags }),
  );
  expect(differences(expected, read.output)).toEqual([]);
  expect(differences(expected, read.changelog)).toEqual([]);
  expect(differences(expected, read.java)).toEqual([]);
}, 900_000);
