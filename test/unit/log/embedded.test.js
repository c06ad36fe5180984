const fs = require('node:fs');
const path = require('node:path');
const { openEmbeddedLog } = require('../../../dist/log/embedded');
const { RocksDB, StreambedError } = require('../../../dist/rocksdb');
const { aliasOf, run, temporaryDirectory } = require('../../support');
const { pack } = require('../../support/records');
const { logContract } = require('./contract');
const { batchOf, joined, recordingListener, valuesOf } = require('./helpers');

describe('the contract', () => {
  const directory = temporaryDirectory();
  logContract((applicationId) => openEmbeddedLog({ directory, applicationId, logger: console }));
});

describe('the embedded log', () => {
  const first = { topic: 't', partition: 0 };
  let directory, opened;

  async function open(options) {
    const log = await openEmbeddedLog({
      directory,
      applicationId: 'app',
      logger: console,
      ...options,
    });
    opened.push(log);
    return log;
  }

  async function openWithTopic(options) {
    const log = await open(options);
    await log.createTopics([{ name: 't', config: {} }]);
    return log;
  }

  /** Runs `body` in another process, which has the log open as `log`. */
  function runWithLog(body) {
    const script = `require('./dist/log/embedded')
      .openEmbeddedLog({ directory: process.argv[1], applicationId: 'app', logger: console })
      .then(async (log) => { ${body} }, (error) => console.log(error.code))`;
    return run(process.execPath, ['-e', script, directory]);
  }

  beforeEach(() => {
    directory = path.join(temporaryDirectory(), 'missing', 'log');
    opened = [];
  });

  afterEach(async () => {
    jest.restoreAllMocks();
    await Promise.all(opened.map((log) => log.close()));
  });

  test('keeps topics, records and offsets when reopened, and drops what was only sent', async () => {
    const before = await openWithTopic();
    const described = await before.describeTopics(['t']);
    expect(described.get('t').partitions).toBe(1);
    await before.append('t', batchOf(['gone', 'appended']));
    await before.deleteRecordsBefore([{ ...first, offset: 1 }]);
    const member = await joined(before, { electionTopic: 't' });
    member.send('t', batchOf(['committed']));
    const offset = { ...first, offset: 2, metadata: 'm' };
    const unawaited = [member.commit([offset]), before.append('t', batchOf(['last']))];
    await before.close();
    await Promise.all(unawaited);

    const between = await open();
    (await joined(between, { electionTopic: 't' })).send('t', batchOf(['only sent']));
    await between.createTopics([{ name: 'u', config: {} }]);
    await between.append('u', batchOf(['other']));
    await between.close();

    const after = await open();
    expect(await after.describeTopics(['t'])).toEqual(described);
    expect(await after.committed([first])).toEqual([offset]);
    expect(await after.offsetRanges([first])).toEqual([{ start: 1, end: 4 }]);
    expect(await valuesOf(after, 't', { offset: 1 })).toEqual(['appended', 'committed', 'last']);
  });

  test('syncs waiting appends together, and a commit in one write', async () => {
    const log = await openWithTopic();
    const member = await joined(log, { electionTopic: 't' });
    const writes = jest.spyOn(RocksDB.prototype, 'writeAsync');
    await Promise.all([...'abc'].map((value) => log.append('t', batchOf([value]))));
    member.send('t', batchOf(['d']));
    await member.commit([{ ...first, offset: 3, metadata: '' }]);
    expect(writes.mock.calls.map(([, options]) => options.sync)).toEqual([true, true]);
  });

  test('writes nothing after a write of unknown outcome, until it is reopened', async () => {
    const log = await openWithTopic({ cleaner: { idleMs: Infinity } });
    const { writeAsync } = RocksDB.prototype;
    jest.spyOn(RocksDB.prototype, 'writeAsync').mockImplementationOnce(async function (...args) {
      await writeAsync.apply(this, args);
      throw new StreambedError('DISK_FULL', 'No space left');
    });
    for (const value of 'abc') {
      await expect(log.append('t', batchOf([value]))).rejects.toMatchObject({ code: 'DISK_FULL' });
    }
    await log.close();
    const reopened = await open();
    await reopened.append('t', batchOf(['d']));
    expect(await valuesOf(reopened, 't')).toEqual(['a', 'd']);
  });

  test('is shared within a process under any path, until the last app closes', async () => {
    const one = await openWithTopic();
    const two = await open({ directory: aliasOf(directory), applicationId: 'two' });
    await one.append('t', batchOf(['a']));
    await one.close();
    expect(await valuesOf(two, 't')).toEqual(['a']);
    expect((await runWithLog('console.log("opened")')).stdout).toBe('STATE_LOCKED\n');
    const [, three, four] = await Promise.all([two.close(), open(), open()]);
    expect(await valuesOf(four, 't')).toEqual(['a']);
    await Promise.all([three.close(), four.close()]);
    expect((await runWithLog('console.log("opened")')).stdout).toBe('opened\n');
  });

  test('has one member per application id', async () => {
    const log = await openWithTopic();
    const join = (connection) => connection.join({ electionTopic: 't' }, recordingListener());
    const member = await join(log);
    await expect(join(await open())).rejects.toMatchObject({ code: 'STATE_LOCKED' });
    await join(await open({ applicationId: 'other' }));
    await member.close();
    await join(await open());
  });

  test.each([
    ['nothing', '', ''],
    ['a member', 'await log.join({ electionTopic: "t" }, { joined() {} })', 'alive\n'],
    [
      'an open partition',
      '(await log.openReader()).open({ topic: "t", partition: 0, offset: 0 }, () => {})',
      'alive\n',
    ],
  ])('with %s open, holds the process as a Kafka client would', async (_name, body, stdout) => {
    await (await openWithTopic()).close();
    const later = 'setTimeout(() => log.close().then(() => console.log("alive")), ms).unref()';
    const ms = stdout ? 200 : 20_000;
    expect(await runWithLog(`${body}; const ms = ${ms}; ${later}`)).toMatchObject({
      status: 0,
      stdout,
    });
  });

  test.each([
    ['2\n', 'NEWER_FORMAT'],
    ['nonsense', 'CORRUPTION'],
  ])('refuses the format %j and leaves it untouched', async (version, code) => {
    await (await openWithTopic()).close();
    fs.writeFileSync(path.join(directory, 'FORMAT'), version);
    const listing = () =>
      fs.readdirSync(directory, { recursive: true }).map((name) => {
        const { size, mtimeMs } = fs.statSync(path.join(directory, name));
        return [name, size, mtimeMs];
      });
    const before = listing();
    await expect(open()).rejects.toMatchObject({ code });
    expect(listing()).toEqual(before);
  });

  test('names the directory when it cannot be made', async () => {
    const file = path.join(temporaryDirectory(), 'file');
    fs.writeFileSync(file, '');
    await expect(open({ directory: file })).rejects.toMatchObject({
      code: 'IO_ERROR',
      message: expect.stringContaining(JSON.stringify(file)),
    });
  });

  test.each([
    { name: '../up' },
    { partitions: 0 },
    { partitions: 10_001 },
    { config: { 'cleanup.policy': 'compacted' } },
    { config: { 'retention.ms': '-2' } },
    { config: { 'retention.ms': '' } },
    { config: { 'delete.retention.ms': '1d' } },
    { config: { 'min.compaction.lag.ms': '1.5' } },
    { config: { 'max.message.bytes': '-1' } },
  ])('refuses the topic %j, and creates none of those with it', async (fields) => {
    const log = await open();
    const good = { name: 'good', config: {} };
    await expect(
      log.createTopics([good, { ...good, name: 'bad', ...fields }]),
    ).rejects.toMatchObject({ code: 'INVALID_OPTION' });
    expect((await log.describeTopics(['good', 'bad'])).size).toBe(0);
  });

  test('takes nothing of a bad batch, and all of its neighbours', async () => {
    const log = await openWithTopic();
    const results = await Promise.allSettled([
      log.append('t', batchOf(['a'])),
      log.append('t', pack([{ value: 'fine' }, { value: 'astray', partition: 1 }])),
      log.append('t', batchOf(['cut short']).subarray(0, -1)),
      log.append('absent', batchOf(['nowhere'])),
      log.append('t', batchOf(['b'])),
    ]);
    expect(results.map(({ reason }) => reason?.code)).toEqual([
      undefined,
      'DELIVERY_FAILED',
      'CORRUPT_BATCH',
      'DELIVERY_FAILED',
      undefined,
    ]);
    expect(await valuesOf(log, 't')).toEqual(['a', 'b']);
  });

  test('deletes no records past the end, or from a topic that is only compacted', async () => {
    const log = await openWithTopic();
    await log.createTopics([{ name: 'c', config: { 'cleanup.policy': 'compact' } }]);
    await log.append('c', batchOf(['a']));
    const refusal = (topic) =>
      expect(log.deleteRecordsBefore([{ topic, partition: 0, offset: 1 }]));
    await refusal('t').rejects.toMatchObject({ code: 'OFFSET_OUT_OF_RANGE' });
    await refusal('c').rejects.toMatchObject({ code: 'INVALID_ARGUMENT' });
  });

  test('answers CLOSED after close', async () => {
    const log = await openWithTopic();
    const member = await joined(log, { electionTopic: 't' });
    const reader = await log.openReader();
    await log.close();
    const calls = [
      () => log.append('t', batchOf(['a'])),
      () => log.offsetRanges([first]),
      () => log.openReader(),
      () => member.send('t', batchOf(['a'])),
      () => member.commit([]),
      () => reader.open({ ...first, offset: 0 }, () => undefined),
    ];
    for (const call of calls)
      await expect(async () => call()).rejects.toMatchObject({ code: 'CLOSED' });
  });
});
