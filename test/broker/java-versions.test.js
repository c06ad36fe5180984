// Java, and our own command, read a versioned store's changelog after its start has been deleted.
'use strict';
const fs = require('node:fs');
const { cli } = require('../unit/cli/helpers');
const { testOnKafka } = require('../support/rig');
const { HISTORY_MS, churn, versionedTable, versionsIn } = require('../unit/state/versioned-table');
const { brokers, runJava, temporaryDirectory } = require('../support');

testOnKafka('a trimmed changelog of versions gives Java the same values', async (rig) => {
  await rig.createTopics({ in: { config: { 'retention.ms': '-1' } } });
  const options = { guarantee: 'exactly-once', internalTopics: { extraRetentionMs: 0 } };
  const now = churn(3).at(-1).timestamp;
  const put = (key, value, agoMs) => ({ key, value, timestamp: now - agoMs });
  const app = await rig.start(versionedTable(rig.id), options);
  for (const records of [
    [put('cold', 'old', now - 1), put('woken', 'asleep', now - 2), put('gone', 'was', now - 3)],
    [put('gone', null, now - 4), ...churn(0)],
    ...[1, 2, 3].map(churn),
    [put('woken', 'latest', 10), put('woken', 'between', 20), put('cold', 'rejected', now - 5)],
  ]) {
    await rig.append('in', records);
    await app.drain();
  }
  const keys = ['cold', 'woken', 'gone', 'hot'];
  const live = versionsIn(app, keys);
  await app.close();
  expect((await rig.range('versions-changelog')).start).toBeGreaterThan(10_000);

  const verified = await cli(rig.stateDir, ['verify', '--json', '--brokers', brokers().join()]);
  expect(verified).toMatchObject({ status: 0, stdout: expect.stringContaining('"ok"') });

  const answers = {
    [`cold@${now}`]: 'old',
    [`gone@${now}`]: 'none',
    [`woken@${now - HISTORY_MS}`]: 'asleep',
    [`woken@${now - 15}`]: 'between',
    [`woken@${now}`]: 'latest',
    [`hot@${now - 150}`]: '3.5997',
  };
  const args = [brokers().join(), rig.id, temporaryDirectory(), String(HISTORY_MS)];
  const output = await runJava('test/broker/java-interop', 'Versions', [
    ...args,
    ...Object.keys(answers),
  ]);
  expect(output.trim().split('\n')).toEqual(Object.values(answers));

  fs.rmSync(rig.path(), { recursive: true });
  const back = await rig.start(versionedTable(rig.id), { ...options, connectTimeoutMs: 60_000 });
  await back.drain();
  expect(versionsIn(back, keys)).toEqual(live);
});
