'use strict';
const fs = require('node:fs');
const path = require('node:path');
const { pathToFileURL } = require('node:url');
const { hashOf } = require('../../../dist/runtime/release/manifest');
const { run, temporaryDirectory } = require('../../support');
const helpers = require('./helpers');

const { BIN, counting, fingerprint, releaseSource, runApp, withLog } = helpers;
const WORDS = [['k', 'a']];
const FIXTURE = path.join(__dirname, '../formats/manifest-file-v1.json');
const SUMS = "counting('words', { name: 'sums' })";

function fileWith(name, content) {
  const file = path.join(temporaryDirectory(), name);
  fs.writeFileSync(file, content);
  return file;
}

const release = (define, options) => fileWith('release.js', releaseSource(define, options));

/** The module is imported by Node itself, so the command needs a process of its own. */
async function plan(...args) {
  const result = await run(process.execPath, [BIN, 'plan', ...args]);
  const json = args.includes('--json') && result.stdout.trim().split('\n').map(JSON.parse);
  return { ...result, json };
}

const actionsOf = ({ json }) =>
  json.flatMap(({ type, name, action, kind }) =>
    action ? `${action} ${type} ${name}` : (kind ?? []),
  );

test('on the log, it says what a start then does, and changes no file', async () => {
  const stateDir = await runApp(counting(), WORDS);
  const files = fingerprint(stateDir);
  const actions = async (define, stateChanges) =>
    actionsOf(await plan(release(define, { stateDir, stateChanges }), '--json'));
  expect(await actions('counting()')).toEqual([
    'kept store counts',
    'kept topic shop-bywords-repartition',
    'current',
  ]);
  expect(await actions(SUMS, { renamed: { counts: 'sums' } })).toContain('renamed store sums');
  expect(await actions('counting()', { afresh: ['counts'] })).toContain('afresh store counts');
  const ungrouped =
    "(builder) => builder.stream('words', text).groupByKey().count({ store: 'keys' })";
  expect(await actions(ungrouped, { dropped: ['counts'] })).toEqual([
    'new store keys',
    'dropped store counts',
    'drained topic shop-bywords-repartition',
    'successor',
  ]);

  const refused = await plan(release(SUMS), '--state-dir', stateDir);
  expect([refused.status, refused.stdout]).toEqual([
    7,
    expect.stringMatching(/^refused +store +counts$/m),
  ]);
  expect(fingerprint(stateDir)).toEqual(files);
  const error = await runApp(counting('words', { name: 'sums' }), [], { stateDir }).catch(
    (it) => it,
  );
  expect(refused.stdout).toContain(error.message);
});

test('an app without a manifest is checked against its topics and files', async () => {
  const unlogged = "counting('words', { logging: false })";
  const stateDir = await runApp(counting('words', { logging: false }), WORDS);
  await withLog(stateDir, (log) => log.deleteTopics(['shop-streambed-control']));
  expect(actionsOf(await plan(release(unlogged, { stateDir }), '--json')).at(-1)).toBe('adoption');
  expect(actionsOf(await plan(release(SUMS, { stateDir }), '--json'))).toContain(
    'refused store counts',
  );
});

test('a file is begun, refuses, and follows releases and a rollback', async () => {
  const file = path.join(temporaryDirectory(), 'manifest.json');
  const update = (module) => plan(module, '--manifest', file, '--write', file, '--json');
  const first = release('counting()');
  expect((await plan(first, '--manifest', file)).status).toBe(3);
  expect(actionsOf(await update(first))).toEqual([
    'new store counts',
    'new topic shop-bywords-repartition',
    'first',
  ]);
  const written = fs.readFileSync(file, 'utf8');
  const refused = await update(release(SUMS));
  expect([refused.status, refused.json.at(-1)]).toMatchObject([
    7,
    { kind: 'refused', suggested: { renamed: { counts: 'sums' } } },
  ]);
  expect(fs.readFileSync(file, 'utf8')).toBe(written);
  const second = release(SUMS, { stateChanges: refused.json.at(-1).suggested });
  const kinds = [];
  for (const module of [second, second, first]) kinds.push(actionsOf(await update(module)).at(-1));
  expect(kinds).toEqual(['successor', 'current', 'rollback']);
});

test('a file that is written from the log knows the names that stores are stored under', async () => {
  const stateChanges = { renamed: { counts: 'sums' } };
  const stateDir = await runApp(counting(), WORDS);
  await runApp(counting('words', { name: 'sums' }), [], { stateDir, stateChanges });
  const file = path.join(temporaryDirectory(), 'manifest.json');
  expect((await plan(release(SUMS, { stateDir }), '--write', file)).status).toBe(0);
  const { status, stdout, stderr } = await plan(release(SUMS), '--manifest', file);
  expect([status, stdout]).toEqual([
    0,
    expect.stringMatching(/^kept +store +sums +stored as counts$/m),
  ]);
  expect(stderr).toContain('Partition counts were not compared');
});

describe('the file of format 1', () => {
  const text = fs.readFileSync(FIXTURE, 'utf8');
  const reversed = (_name, value) =>
    value?.constructor === Object ? Object.fromEntries(Object.entries(value).reverse()) : value;

  test.each([
    ['as it was written', text],
    ['with a BOM and CRLF', `\uFEFF${text.replaceAll('\n', '\r\n')}`],
    ['on one line, in another order', JSON.stringify(JSON.parse(text), reversed)],
  ])('is read and left alone %s', async (_title, content) => {
    const file = fileWith('manifest.json', content);
    const result = await plan(release('counting()'), '--manifest', file, '--write', file, '--json');
    expect([result.status, actionsOf(result).at(-1)]).toEqual([0, 'current']);
    expect(fs.readFileSync(file, 'utf8')).toBe(content);
  });

  test.each([
    ['cut short', text.slice(0, 200), 5, 'is not JSON'],
    ['of another kind', '{ "name": "shop" }', 5, 'was not written by'],
    ['edited', text.replace('"counts"', '"sums"'), 5, 'does not match its checksum'],
    [
      'of the wrong shape',
      JSON.stringify({ format: 1, checksum: hashOf([{}]), manifests: [{}] }),
      5,
      'is not a manifest',
    ],
    ['newer', text.replace('"format": 1', '"format": 2'), 1, 'Upgrade Streambed'],
  ])('is refused and left alone if it is %s', async (_title, content, status, message) => {
    const file = fileWith('manifest.json', content);
    const result = await plan(release('counting()'), '--manifest', file, '--write', file);
    expect([result.status, result.stderr]).toEqual([status, expect.stringContaining(message)]);
    expect(fs.readFileSync(file, 'utf8')).toBe(content);
  });
});

test('an ES module may export functions, and brokers that are not set', async () => {
  const source = `import built from '${pathToFileURL(release('counting()'))}';
    export const topology = async () => built.topology;
    export const options = () => ({ ...built.options, brokers: process.env.NO_SUCH_VARIABLE });`;
  expect((await plan(fileWith('release.mjs', source), '--manifest', FIXTURE)).status).toBe(0);
});

test.each([
  ['exports.options = {};', 'has no export "topology"'],
  ['exports.topology = {};', 'must be a topology'],
  ['throw new Error("boom");', 'boom'],
  [releaseSource('counting()', { stateChange: {} }), 'stateChanges'],
])('a module that cannot be used is bad usage: case %#', async (source, message) => {
  const result = await plan(fileWith('release.js', source), '--manifest', FIXTURE);
  expect([result.status, result.stderr]).toEqual([2, expect.stringContaining(message)]);
});

test('with no log to ask, it creates none, and does not pass the release', async () => {
  const stateDir = temporaryDirectory();
  const { status, stderr } = await plan(release('counting()', { stateDir }));
  expect([status, stderr]).toEqual([3, expect.stringContaining('--brokers')]);
  expect(fs.readdirSync(stateDir)).toEqual([]);
});
