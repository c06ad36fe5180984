// The commands that write: compact and reset.
'use strict';
const fs = require('node:fs');
const path = require('node:path');
const { ruleOn } = require('../../../dist/cli/topic-ownership');
const { temporaryDirectory } = require('../../support');
const helpers = require('./helpers');

const { cli, contentsOf, counting, fingerprint, keeping, rulingsOf, runApp, startApp } = helpers;
const WORDS = ['a', 'b', 'a'].map((word) => ['k', word]);

test('compact and reset refuse while the app runs', async () => {
  const stateDir = await runApp(counting(), WORDS);
  await runApp(counting(), [], { stateDir, applicationId: 'other' });
  const app = await startApp(counting(), { stateDir });
  try {
    // The last is stopped, but shares the embedded log with one that is not.
    for (const args of [
      'compact',
      'reset shop -y',
      'reset shop -y --local-only',
      'reset other -y',
    ]) {
      const { status, stdout, stderr } = await cli(stateDir, args);
      expect([status, stdout, stderr]).toEqual([4, '', expect.stringContaining('running')]);
    }
    expect((await cli(stateDir, 'compact --app other')).status).toBe(0);
    expect((await cli(stateDir, 'reset shop --dry-run')).status).toBe(0);
    expect(app.store('counts').get('a')).toBe(2);
  } finally {
    await app.close();
  }
});

test.each([true, false])(
  'compact keeps rows, checkpoint and tuning, logging %p',
  async (logging) => {
    const define = keeping('words', { store: { logging } });
    const setConfig = (_store, options) => {
      options.compression = 'none';
      options.optionString = 'num_levels=9';
    };
    const options = { stateDir: temporaryDirectory(), rocksdbConfigSetter: { setConfig } };
    const value = 'v'.repeat(500);
    const rows = Array.from({ length: 400 }, (_, index) => [`k${index}`, value]);
    await runApp(define, rows, options);
    await runApp(
      define,
      rows.slice(200).map(([key]) => [key, null]),
      options,
    );
    const { stateDir } = options;
    const view = async () => {
      const [{ offset, inputs }] = (await cli(stateDir, 'ls --json')).json;
      return { offset, inputs, rows: (await cli(stateDir, 'dump rows')).lines };
    };
    const before = await view();

    const { status, json } = await cli(stateDir, 'compact --json');
    expect(status).toBe(0);
    expect(json[0].bytesAfter).toBeLessThan(json[0].bytesBefore);
    expect(await view()).toEqual(before);
    const [stats] = (await cli(stateDir, 'stats --json')).json;
    expect(stats).toMatchObject({ entries: 200, deletions: 0 });
    expect(stats.tableBytes).toBeGreaterThan(200 * value.length);

    const logger = { info: jest.fn(), warn: jest.fn() };
    const app = await startApp(define, { ...options, logger });
    const { length } = [...app.store('rows').all()];
    await app.close();
    expect([length, logger.warn.mock.calls]).toEqual([200, []]);
  },
);

/** Makes it an app that Java or a release without a control topic has run. */
async function dropManifest(stateDir) {
  await helpers.withLog(stateDir, (log) => log.deleteTopics(['shop-streambed-control']));
  return stateDir;
}

describe('reset', () => {
  test('makes the app process its input anew, and spares an app with a longer id', async () => {
    const stateDir = await runApp(counting(), WORDS);
    await runApp(counting(), [], { stateDir, applicationId: 'shop-eu' });
    // The log alone must tell whose topics those are.
    fs.rmSync(path.join(stateDir, 'shop-eu'), { recursive: true });
    const result = await cli(stateDir, 'reset shop --yes --json');
    expect(result.status).toBe(0);
    const spared = ['shop-eu-bywords-repartition', 'shop-eu-counts-changelog'];
    expect(rulingsOf(result)).toEqual({
      'shop-bywords-repartition': 'delete',
      'shop-counts-changelog': 'delete',
      'shop-streambed-control': 'delete',
      ...Object.fromEntries(spared.map((name) => [name, 'keep'])),
    });
    const { topics, groups } = await contentsOf(stateDir);
    expect([topics, groups]).toEqual([
      [...spared, 'shop-eu-streambed-control', 'words'],
      ['shop-eu'],
    ]);
    expect(fs.readdirSync(path.join(stateDir, 'shop')).sort()).toEqual(['.lock', 'streambed.json']);
    expect((await cli(stateDir, 'reset shop --yes')).stderr).toContain('Nothing to delete');

    for (const applicationId of ['shop', 'shop-eu']) {
      await runApp(counting(), [], { stateDir, applicationId });
      const { json } = await cli(stateDir, `get counts a -v long --json --app ${applicationId}`);
      expect(json[0].value).toBe(2);
    }
    expect((await cli(stateDir, 'verify')).status).toBe(0);
  });

  describe('knows the topics of every join', () => {
    const { text } = helpers;
    const joining = (named) => (builder) => {
      const left = (value) => value;
      const options = (name) => ({ value: text.value, ...(named && { name, store: name }) });
      const words = builder.stream('words', text);
      const rows = words.toTable(options('rows'));
      const window = { beforeMs: 5, afterMs: 5 };
      for (const op of ['join', 'leftJoin', 'outerJoin'])
        words[op](words.peek(left), left, { ...options(op), window });
      if (named) words.join(words, left, { window, leftStore: 'l', rightStore: 'r' });
      const versions = words.toTable({ store: { historyRetentionMs: 10 } });
      words.join(versions, left, { ...options('grace'), graceMs: 5 });
      rows.join(words.toTable(), left, { ...options('fk'), foreignKey: left });
      words
        .groupByKey()
        .cogroup(left)
        .aggregate(() => '', options('cogroup'));
    };

    test.each([
      ['named, by the manifest alone', { named: true, hasManifest: true }],
      ['named, by their local stores', { named: true, hasFiles: true }],
      ['unnamed, by their names alone', {}],
    ])('%s', async (_title, { named, hasManifest, hasFiles }) => {
      const stateDir = await runApp(joining(named), WORDS);
      if (!hasManifest) await dropManifest(stateDir);
      const { topics } = await contentsOf(stateDir);
      expect(topics.filter((topic) => topic.endsWith('-topic'))).toHaveLength(2);
      if (!hasFiles) await cli(stateDir, 'reset shop --local-only --yes');
      const result = await cli(stateDir, 'reset shop --yes --json');
      expect(rulingsOf(result)).toEqual(
        Object.fromEntries(topics.slice(0, -1).map((topic) => [topic, 'delete'])),
      );
      expect(await contentsOf(stateDir)).toEqual({ topics: ['words'], groups: [] });
    });

    test("and spares a user's source with such a name", async () => {
      const topic = 'shop-news-subscription-response-topic';
      const stateDir = await runApp(counting(topic), WORDS, { topic });
      expect(rulingsOf(await cli(stateDir, 'reset shop --dry-run --json'))[topic]).toBe('keep');
      const result = await cli(await dropManifest(stateDir), 'reset shop --yes --json');
      expect([result.status, rulingsOf(result)[topic]]).toEqual([6, 'doubt']);
    });
  });

  test("a new topic inherits nothing from a deleted one's place in the embedded log", async () => {
    const stateDir = await runApp(keeping(), [['a', '1']]);
    await cli(stateDir, 'reset shop --yes');
    await runApp(keeping('shop-rows-changelog', { store: { name: 'copy' } }), [], {
      stateDir,
      topic: 'shop-rows-changelog',
    });
    expect((await cli(stateDir, 'ls --json')).json).toMatchObject([{ store: 'copy', offset: 0 }]);
  });

  test('deletes nothing on a dry run, without a terminal, or without the right answer', async () => {
    const stateDir = await runApp(counting(), WORDS);
    const files = fingerprint(stateDir);
    const dry = await cli(stateDir, 'reset shop --dry-run --yes');
    expect(dry.status).toBe(0);
    expect(dry.stdout).toMatch(
      /^delete +offsets +shop +2 partitions of shop-bywords-r\w+, words$/m,
    );
    expect(fingerprint(stateDir)).toEqual(files);

    const before = [await contentsOf(stateDir), fingerprint(path.join(stateDir, 'shop'))];
    expect(await cli(stateDir, 'reset shop')).toMatchObject({ status: 2, stdout: dry.stdout });
    for (const answers of [[], ['y'], ['']]) {
      expect((await cli(stateDir, 'reset shop', { answers })).status).toBe(1);
    }
    expect(await cli(stateDir, 'reset shp --yes')).toMatchObject({
      status: 3,
      stderr: expect.stringContaining('Did you mean "shop"?'),
    });
    expect([await contentsOf(stateDir), fingerprint(path.join(stateDir, 'shop'))]).toEqual(before);
    expect((await cli(stateDir, 'reset shop', { answers: ['shop'] })).status).toBe(0);
    expect(await contentsOf(stateDir)).toEqual({ topics: ['words'], groups: [] });
  });

  test('never deletes a source topic that is named like a changelog', async () => {
    const topic = 'shop-prices-changelog';
    const stateDir = await runApp(counting(topic), WORDS, { topic });
    const forced = await cli(stateDir, `reset shop --yes --delete-topic ${topic}`);
    expect([forced.status, forced.stderr]).toEqual([2, expect.stringContaining('never deleted')]);
    expect((await cli(stateDir, 'reset shop --yes')).status).toBe(0);
    // With the offsets gone, nothing says any more that it is a source.
    expect((await cli(stateDir, 'reset shop --yes')).status).toBe(6);
    expect((await contentsOf(stateDir)).topics).toEqual([topic]);
  });

  test("never deletes a global store's source, even under its store's changelog name", async () => {
    const topic = 'shop-rates-changelog';
    const define = (builder) => {
      counting()(builder);
      builder.globalTable(topic, { ...helpers.text, store: 'rates' });
    };
    const stateDir = await runApp(define, WORDS);
    await runApp(define, [['euro', '1.1']], { stateDir, topic });
    const { json } = await cli(stateDir, 'dump rates --json');
    expect(json).toMatchObject([{ key: 'euro', value: '1.1', task: 'global/0' }]);
    expect((await cli(stateDir, 'verify')).status).toBe(0);
    const result = await cli(stateDir, 'reset shop --yes --json');
    expect([result.status, rulingsOf(result)[topic]]).toEqual([0, 'keep']);
    expect((await contentsOf(stateDir)).topics).toEqual([topic, 'words']);
    expect((await cli(stateDir, 'ls')).lines).toEqual([]);
  });

  test.each([
    ['--yes --keep-topic shop-eu-sums-changelog', undefined, true],
    ['--yes --delete-topic shop-eu-sums-changelog', undefined, false],
    ['--json', ['keep', 'shop'], true],
    ['--json', ['delete', 'shop'], false],
  ])('a topic in doubt waits for a decision: %s %j', async (options, answers, isKept) => {
    const stateDir = await runApp(counting('words', { name: 'eu-sums', persistent: false }), WORDS);
    const before = await contentsOf(await dropManifest(stateDir));
    const refused = await cli(stateDir, 'reset shop --yes --json');
    expect([refused.status, rulingsOf(refused)['shop-eu-sums-changelog']]).toEqual([6, 'doubt']);
    expect(await contentsOf(stateDir)).toEqual(before);
    expect((await cli(stateDir, `reset shop ${options}`, { answers })).status).toBe(0);
    const kept = isKept ? ['shop-eu-sums-changelog'] : [];
    expect((await contentsOf(stateDir)).topics).toEqual([...kept, 'words']);
  });

  test('says which directories are the only copy, and can delete local state alone', async () => {
    const stateDir = await runApp(counting('words', { logging: false }), WORDS);
    const app = path.join(stateDir, 'shop');
    fs.cpSync(`${app}/1_0/counts`, `${app}/set-aside/1_0-counts-1`, { recursive: true });
    fs.writeFileSync(`${app}/notes.txt`, 'mine');
    const before = await contentsOf(stateDir);
    expect((await cli(stateDir, 'ls')).stderr).toContain('no other copy');
    expect((await cli(stateDir, 'reset shop --local-only --yes')).lines).toEqual([
      expect.stringMatching(/counts .*THE ONLY COPY.*logging is off/),
      expect.stringMatching(/set-aside .*THE ONLY COPY of 1 old store/),
    ]);
    expect(fs.readdirSync(app).sort()).toEqual(['.lock', 'notes.txt', 'streambed.json']);
    expect(await contentsOf(stateDir)).toEqual(before);
  });

  test('does not take the embedded log for the log of an app that ran on Kafka', async () => {
    const stateDir = await runApp(keeping(), WORDS);
    await helpers.editCheckpoint(`${stateDir}/shop/0_0/rows`, ({ changelog }) => {
      changelog.topicId = 'q1Sh+9/BRQ2uTd0cL0vXqg';
    });
    const { status, stderr } = await cli(stateDir, 'reset shop --yes');
    expect([status, stderr]).toEqual([2, expect.stringContaining('needs --brokers')]);
  });
});

describe("whose a topic is, for the app 'a-b'", () => {
  const config = { 'cleanup.policy': 'compact', 'segment.bytes': '52428800', 'retention.ms': '-1' };
  test.each([
    ['x-changelog', { ids: ['id'] }, 'delete'],
    ['KSTREAM-AGGREGATE-STATE-STORE-0000000003-changelog', {}, 'delete'],
    ['streambed-instances', { idle: true }, 'delete'],
    ['c-x-changelog', { ids: ['id'], apps: ['a-b-c'] }, 'delete'],
    ['c-x-changelog', { ids: [] }, 'delete'],
    ['c-x-repartition', { read: true, apps: ['a'] }, 'delete'],
    ['x-changelog', { read: true }, 'keep'],
    ['x-repartition', { read: true, source: true }, 'keep'],
    ['c-x-changelog', { apps: ['a-b-c'] }, 'keep'],
    ['c-x-changelog', {}, 'doubt'],
    ['c-KSTREAM-AGGREGATE-STATE-STORE-0000000003-changelog', {}, 'doubt'],
    ['c-x-repartition', { read: true, apps: ['a-b-c'] }, 'doubt'],
    ['x-changelog', { ids: ['other'] }, 'doubt'],
    ['x-changelog', { ids: [], apps: ['a'] }, 'doubt'],
    ['x-changelog', { ids: ['id'], idle: true }, 'doubt'],
    ['x-changelog', {}, 'doubt'],
    ['x-changelog', { ids: [], plain: true }, 'doubt'],
    ['x-repartition', { read: true, plain: true }, 'doubt'],
  ])('a-b-%s with %j: %s', (name, { apps = [], ids, read, source, idle, plain }, action) => {
    const topic = `a-b-${name}`;
    const evidence = {
      app: 'a-b',
      apps: ['a-b', ...apps],
      consumed: new Set(idle ? [] : [read ? topic : 'input']),
      sources: new Set(source ? [topic] : []),
      changelogs: new Map(ids ? [[topic, new Set(ids)]] : []),
    };
    expect(ruleOn(topic, { id: 'id', config: plain ? {} : config }, evidence).action).toBe(action);
  });
});
