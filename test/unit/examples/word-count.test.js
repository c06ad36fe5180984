'use strict';
const fs = require('node:fs');
const path = require('node:path');
const { gzipSync } = require('node:zlib');
const { run, temporaryDirectory } = require('../../support');

const EXAMPLE = path.resolve(__dirname, '../../../out/examples/word-count.js');

/** Runs the example in a new directory that holds these files, or in the `cwd` of an earlier run. */
async function wordCount(files, args = Object.keys(files), cwd = temporaryDirectory()) {
  for (const [name, content] of Object.entries(files))
    fs.writeFileSync(path.join(cwd, name), content);
  return { cwd, ...(await run(process.execPath, [EXAMPLE, ...args], { cwd })) };
}

const printed = (counts) => ({
  status: 0,
  stdout: Object.entries(counts)
    .map(([word, count]) => `${word}\t${count}\n`)
    .join(''),
});

test('prints the top ten, with equal counts in code point order', async () => {
  const result = await wordCount({ 'a.txt': 'k j i h g f e d c b a 𝐚 ｚ Z z, z9z; 𝐚 ｚ' });
  expect(result).toMatchObject(
    printed({ z: 4, ｚ: 2, 𝐚: 2, a: 1, b: 1, c: 1, d: 1, e: 1, f: 1, g: 1 }),
  );
});

test('a second run adds to the counts of its own state directory', async () => {
  const args = ['--state-dir', 'my state', 'a.txt'];
  const { cwd } = await wordCount({ 'a.txt': 'one two two' }, args);
  expect(await wordCount({}, args, cwd)).toMatchObject(printed({ two: 4, one: 2 }));
  expect(await wordCount({}, ['a.txt'], cwd)).toMatchObject(printed({ two: 2, one: 1 }));
});

test('reads the README when given no file', async () => {
  const named = await wordCount({}, [path.resolve(__dirname, '../../../README.md')]);
  expect(named.stdout).toMatch(/^(\p{L}+\t\d+\n){10}$/u);
  expect(await wordCount({})).toMatchObject({ status: 0, stdout: named.stdout });
});

test('byte order marks, line ends and the spelling of accents make no difference', async () => {
  const text = 'Café CAFÉ\nहिन्दी 𐐀\n\nend';
  const result = await wordCount({
    plain: text,
    marked: `\uFEFF${text}\r\n`,
    decomposed: text.normalize('NFD').replaceAll('\n', '\r'),
    windows: `\uFEFF${text.replaceAll('\n', '\r\n')}`,
    empty: '',
  });
  expect(result).toMatchObject(printed({ café: 8, end: 4, हिन्दी: 4, 𐐨: 4 }));
  expect(result.stderr).not.toContain('word-count:');
});

test('soft hyphens and joiners do not split a word', async () => {
  const result = await wordCount({ 'a.txt': 'cooperate co\u00ADoper\u2060ate می\u200Cروم' });
  expect(result).toMatchObject(printed({ cooperate: 2, میروم: 1 }));
});

test('a line longer than a Kafka record is split between words, never inside one', async () => {
  const result = await wordCount({ 'a.txt': 'e\u0301𐐨語x, '.repeat(100_000) });
  expect(result).toMatchObject(printed({ é𐐨語x: 100_000 }));
});

test('a word longer than a Kafka record counts by its start, with a warning', async () => {
  const result = await wordCount({ 'a.txt': `b ${'a'.repeat(2e6)} b ${'a'.repeat(10_001)}` });
  expect(result).toMatchObject(printed({ ['a'.repeat(10_000)]: 2, b: 2 }));
  expect(result.stderr).toContain('"a.txt" has a word of over 10000 letters');
});

// Windows has no /dev/stdin.
if (process.platform !== 'win32') {
  test('reads a pipe', async () => {
    const script = 'printf "one two two" | "$0" "$1" /dev/stdin';
    const cwd = temporaryDirectory();
    const result = await run('sh', ['-c', script, process.execPath, EXAMPLE], { cwd });
    expect(result).toMatchObject(printed({ two: 2, one: 1 }));
  });
}

test.each([
  ['a missing file', ['absent.txt'], 'cannot read "absent.txt": no such file'],
  ['a directory', ['.'], 'cannot read ".": illegal operation on a directory'],
  ['UTF-16 with no mark', ['wide.txt'], '"wide.txt": it has NUL bytes, so it is not UTF-8'],
  ['UTF-16 with a mark', ['marked.txt'], 'cannot read "marked.txt": it is not UTF-8'],
  ['Latin-1 far into a file', ['latin.txt'], 'cannot read "latin.txt": it is not UTF-8'],
  ['a file that ends inside a character', ['cut.txt'], 'cannot read "cut.txt": it is not UTF-8'],
  ['a compressed file', ['a.gz'], 'cannot read "a.gz": it is not UTF-8'],
  ['an unknown flag', ['--broker', 'x'], "Unknown option '--broker'"],
  ['a flag with no value', ['--state-dir'], "'--state-dir <value>' argument missing"],
  ['an empty list of brokers', ['--brokers='], 'brokers'],
])('%s is refused before anything is counted', async (_name, args, message) => {
  const files = {
    'a.txt': 'one',
    'wide.txt': Buffer.from('one two', 'utf16le'),
    'marked.txt': Buffer.from('\uFEFFone two', 'utf16le'),
    'latin.txt': Buffer.from(`${'one\n'.repeat(50_000)}façade`, 'latin1'),
    'cut.txt': Buffer.from('café').subarray(0, -1),
    'a.gz': gzipSync('one two'),
  };
  const { status, stdout, stderr, cwd } = await wordCount(files, ['a.txt', ...args]);
  expect({ status, stdout }).toEqual({ status: 1, stdout: '' });
  expect(stderr).toContain(message);
  expect(stderr).not.toMatch(/^ +at /m);
  expect(fs.readdirSync(cwd).sort()).toEqual(Object.keys(files).sort());
});
