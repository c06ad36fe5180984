'use strict';
const { once } = require('node:events');
const fs = require('node:fs');
const net = require('node:net');
const path = require('node:path');
const { native } = require('../../dist/log/kafka/native');
const { openKafkaAdmin } = require('../../dist/log/kafka/log-admin');
const { partitionForKey } = require('../../dist/log/partitioner');
const helpers = require('../unit/cli/helpers');
const { joined } = require('../unit/log/helpers');
const { commitAsOutsider } = require('../unit/runtime/outside-clients');
const { brokers, eventually, run, temporaryDirectory, uniqueName } = require('../support');
const { pack } = require('../support/records');
const { logOpener, logOptions, newTopic } = require('./kafka-log');

const { BIN, cli, counting, differencesOf, keeping, rulingsOf, runApp, stamped, tamper } = helpers;
const openLog = logOpener(brokers);
const onKafka = (stateDir, args) => cli(stateDir, `${args} --json --brokers ${brokers()}`);

function names() {
  return { applicationId: uniqueName('cli'), topic: uniqueName('words'), brokers: brokers() };
}

test('verify skips aborted records, allows for a timestamp of 0, and finds real faults', async () => {
  const options = { ...names(), guarantee: 'exactly-once', stateDir: temporaryDirectory() };
  const { applicationId, topic, stateDir } = options;
  const define = keeping(topic, { timestamp: (_key, value) => Number(value) });
  await runApp(
    define,
    [
      ['a', '0'],
      ['b', '20'],
      ['c', '30'],
    ],
    options,
  );

  const changelog = `${applicationId}-rows-changelog`;
  const log = await openLog();
  const member = await joined(log, { electionTopic: topic, transactionalId: uniqueName('writer') });
  const at = [{ topic: changelog, partition: 0 }];
  const [before] = await log.offsetRanges(at);
  member.send(
    changelog,
    pack([
      { key: 'b', value: 'aborted' },
      { key: 'x', value: 'aborted' },
    ]),
  );
  await eventually(async () => (await log.offsetRanges(at))[0].end >= before.end + 2);
  await member.abort();
  await runApp(define, [['d', '40']], options);

  const sound = await onKafka(stateDir, 'verify');
  expect(sound).toMatchObject({ status: 0, json: [{ rows: 4, records: 4 }] });
  expect(sound.json[0].offset).toBeGreaterThan(before.end + 2);
  expect((await cli(stateDir, 'get rows a --json')).json[0].timestamp).toBe(0);
  expect((await cli(stateDir, 'verify')).status).toBe(6);

  // The search for later records must not wait for this transaction, which stays open.
  const [closed] = await log.offsetRanges(at);
  member.send(changelog, pack([{ key: 'c', value: 'open' }]));
  await eventually(async () => (await log.offsetRanges(at))[0].end > closed.end);
  await tamper(path.join(stateDir, applicationId, '0_0/rows'), (db) => {
    db.put('b', stamped('aborted', 20));
    db.delete('c');
    db.put('x', stamped('aborted', 20));
  });
  const damaged = await onKafka(stateDir, 'verify');
  expect([damaged.status, differencesOf(damaged)]).toEqual([
    5,
    ['b value', 'c missing', 'x extra'],
  ]);
});

test('a topic that goes while it is described is absent', async () => {
  const admin = await openKafkaAdmin(logOptions(brokers(), { requestTimeoutMs: 30_000 }));
  const { describeConfigs } = native();
  const spy = jest.spyOn(native(), 'describeConfigs');
  try {
    const topic = await newTopic(await openLog());
    spy.mockImplementationOnce(async (...args) => {
      await admin.deleteTopics([topic]);
      return describeConfigs(...args);
    });
    expect((await admin.describeTopics([topic])).size).toBe(0);
  } finally {
    spy.mockRestore();
    await admin.close();
  }
});

test('reset waits for the group to empty, and deletes only its own topics', async () => {
  const options = names();
  const { applicationId, topic } = options;
  const words = ['a', 'b', 'a'].map((word) => ['k', word]);
  const stateDir = await runApp(counting(topic), words, options);
  const longer = `${applicationId}-eu`;
  await runApp(counting(topic), [], { ...options, applicationId: longer });
  const reset = `reset ${applicationId} --yes`;
  expect((await cli(stateDir, reset)).status).toBe(2);

  const elsewhere = { applicationId, brokers: brokers(), stateDir: temporaryDirectory() };
  const app = await helpers.startApp(counting(topic), elsewhere);
  const refused = await onKafka(stateDir, reset).finally(() => app.close());
  expect([refused.status, refused.stderr]).toEqual([4, expect.stringContaining('has 1 member')]);

  const ours = [
    `${applicationId}-bywords-repartition`,
    `${applicationId}-counts-changelog`,
    `${applicationId}-streambed-control`,
  ];
  const theirs = [`${longer}-bywords-repartition`, `${longer}-counts-changelog`];
  const rulings = Object.fromEntries([
    ...ours.map((name) => [name, 'delete']),
    ...theirs.map((name) => [name, 'keep']),
  ]);
  const withoutState = await onKafka(temporaryDirectory(), `${reset} --dry-run`);
  expect(rulingsOf(withoutState)).toEqual(rulings);
  const result = await onKafka(temporaryDirectory(), reset);
  expect([result.status, rulingsOf(result)]).toMatchObject([0, rulings]);

  const admin = await openKafkaAdmin(logOptions(brokers(), { applicationId }));
  try {
    const left = await admin.describeTopics([topic, ...ours, ...theirs]);
    expect([...left.keys()]).toEqual([topic, ...theirs]);
    expect([await admin.groupOffsets(), await admin.countMembers()]).toEqual([[], 0]);
    expect(await admin.listGroups()).toContain(longer);
    await admin.deleteTopics(ours);
    await admin.deleteGroup();
  } finally {
    await admin.close();
  }

  await runApp(counting(topic), [], { ...options, stateDir });
  expect((await cli(stateDir, 'get counts a -v long --json')).json[0].value).toBe(2);
  const args = [BIN, 'verify', '-d', stateDir, '-b', String(brokers())];
  expect(await run(process.execPath, args)).toMatchObject({ status: 0, stderr: '' });
});

test("an outside client's move back is refused, and a reset to a time reprocesses", async () => {
  const options = names();
  const { applicationId, topic } = options;
  const now = Date.now();
  const words = ['a', 'a', 'a', 'a'].map((word, index) => ['k', word, now - 4000 + index * 1000]);
  const stateDir = await runApp(counting(topic), words, { ...options, partitions: 2 });
  const countAfterRun = async () => {
    await runApp(counting(topic), [], { ...options, stateDir });
    return (await cli(stateDir, 'get counts a -v long --json')).json[0].value;
  };
  const partition = partitionForKey(Buffer.from('k'), 0, 1, 2);

  await commitAsOutsider(applicationId, { topic, partition, offset: 1 });
  await expect(runApp(counting(topic), [], options)).rejects.toMatchObject({
    code: 'INCOMPATIBLE_STATE',
    message: expect.stringContaining('back to 1, from 4,'),
  });
  expect((await onKafka(stateDir, `offsets ${applicationId} --accept`)).json).toEqual([
    { topic, partition, offset: 1, reached: 4, exact: true, direction: 'back' },
  ]);
  expect(await countAfterRun()).toBe(7);

  const module = path.join(temporaryDirectory(), 'release.js');
  fs.writeFileSync(
    module,
    helpers.releaseSource(`counting('${topic}', { name: 'sums' })`, {
      applicationId,
      brokers: brokers(),
    }),
  );
  const planned = await run(process.execPath, [BIN, 'plan', module]);
  expect([planned.status, planned.stdout]).toEqual([
    7,
    expect.stringMatching(/refused +store +counts/),
  ]);

  const reset = `reset ${applicationId} --yes --to-datetime ${now - 2500}`;
  const { status, json } = await onKafka(temporaryDirectory(), reset);
  const starts = json.filter(({ action }) => action === 'start').map(({ offset }) => offset);
  expect([status, starts[partition], starts[1 - partition]]).toEqual([0, 2, 0]);
  expect(await countAfterRun()).toBe(2);
});

test.each([
  ['# ours\r\nsasl.password = hunter2\r\nno.such.setting=1\r\n', 'no.such.setting'],
  ['{ "sasl.password": "hunter2", "no.such.setting": 1 }', 'no.such.setting'],
  ['isolation.level=read_uncommitted', 'cannot be set'],
  ['client.id=a\nhunter2', 'Line 2 of'],
  ['{ "sasl.password": hunter2 }', 'not valid JSON'],
])('the settings %j reach librdkafka or are refused, and stay secret', async (content, message) => {
  const file = path.join(temporaryDirectory(), 'client.properties');
  fs.writeFileSync(file, content);
  const args = `reset ${uniqueName()} --dry-run --kafka-config ${file}`;
  const { status, stderr } = await onKafka(temporaryDirectory(), args);
  expect([status, stderr]).toEqual([2, expect.stringContaining(message)]);
  expect(stderr).not.toContain('hunter2');
});

test('an app that the cluster has never heard of is not found', async () => {
  expect((await onKafka(temporaryDirectory(), `reset ${uniqueName()} --yes`)).status).toBe(3);
});

test('brokers that never answer fail a reset before it deletes anything', async () => {
  const options = names();
  const stateDir = await runApp(keeping(options.topic), [['a', '1']], options);
  const silent = net.createServer((socket) => socket.on('error', () => undefined).resume());
  await once(silent.listen(0, '127.0.0.1'), 'listening');
  const address = `127.0.0.1:${silent.address().port}`;
  const args = `reset ${options.applicationId} --yes --timeout 1 --brokers ${address}`;
  const { status, stderr } = await cli(stateDir, args).finally(() => silent.close());
  expect([status, stderr]).toEqual([1, expect.stringContaining(address)]);
  expect((await cli(stateDir, 'get rows a')).status).toBe(0);
});
