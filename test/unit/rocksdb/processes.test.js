'use strict';
const { spawn } = require('node:child_process');
const { once } = require('node:events');
const fs = require('node:fs');
const path = require('node:path');
const { lockFile } = require('../../../dist/rocksdb/lock');
const { aliasOf, temporaryDirectory } = require('../../support');
const {
  CLEAN_EXIT,
  KILLED,
  SCENARIOS,
  coded,
  databases,
  keysOf,
  runScenario,
} = require('./helpers');
const { checkSteps } = require('./scenarios');

const open = databases();

/** Runs `body` beside a scenario that has said it is ready, and then kills the scenario. */
async function beside(name, directory, body) {
  const child = spawn(process.execPath, ['--expose-gc', SCENARIOS, name, directory], {
    stdio: ['pipe', 'pipe', 'inherit'],
  });
  const exited = once(child, 'exit');
  try {
    await Promise.race([once(child.stdout, 'data'), exited]);
    await body(child);
  } finally {
    child.kill('SIGKILL');
  }
  expect(await exited).toEqual([null, 'SIGKILL']);
}

test.each([
  'endWithHandlesOpen',
  'exitWithWorkInFlight',
  'exitWhileCloseWaits',
  'exitDuringCompactions',
  'endWorkerWithHandlesOpen',
  'terminateWorkers',
  'exitBesideWorker',
  'collectEverything',
  'endDuringLongScans',
  'reopenOften',
  'closeUnderReaders',
])('%s ends cleanly, and loses nothing even without the log', async (name) => {
  const directory = temporaryDirectory();
  expect(await runScenario(name, directory)).toMatchObject(CLEAN_EXIT);
  expect([...(await open({}, directory)).range()]).toHaveLength(2000);
});

test('worker threads read consistent state while the main thread writes and closes', async () => {
  expect(await runScenario('shareWithWorkers')).toMatchObject(CLEAN_EXIT);
});

test('a killed store keeps what was flushed or logged, with its metadata', async () => {
  const directory = temporaryDirectory();
  expect(await runScenario('killStore', directory)).toMatchObject(KILLED);
  const db = await open({}, directory);
  expect(keysOf(db.range())).toEqual(['flushed', 'synced']);
  expect(String(db.columnFamily('streambed').get('last'))).toBe('synced');
});

test("another process's database is locked, but can be read as it is written", async () => {
  const directory = temporaryDirectory();
  let last = 0;
  await beside('writeOnRequest', directory, async (writer) => {
    await expect(open({}, directory)).rejects.toEqual(coded('STATE_LOCKED', directory));
    expect(fs.readdirSync(directory).filter((name) => name.startsWith('LOG.old'))).toEqual([]);
    for (let views = 0; views < 40 || last < 100; views++) {
      await new Promise((resolve) => writer.stdin.write('more', resolve));
      const view = await open({ readOnly: true }, directory);
      const step = checkSteps(view);
      expect(step).toBeGreaterThanOrEqual(last);
      last = step;
      await view.close();
    }
  });
  expect(checkSteps(await open({}, directory))).toBeGreaterThanOrEqual(last);
});

test('a lock excludes other processes, and dies with its own', async () => {
  const directory = temporaryDirectory();
  const file = path.join(directory, 'lock');
  await beside('holdLock', directory, () => {
    expect(() => lockFile(file)).toThrow(coded('STATE_LOCKED', file));
  });
  lockFile(file).release();
});

test('a lock and a database exclude this process too, by any path', async () => {
  const db = await open();
  const alias = aliasOf(db.directory);
  await expect(open({}, alias)).rejects.toEqual(coded('STATE_LOCKED'));

  const first = lockFile(path.join(db.directory, 'other'));
  const again = () => lockFile(path.join(alias, 'other'));
  expect(again).toThrow(coded('STATE_LOCKED'));
  expect(again).toThrow(coded('STATE_LOCKED'));
  first.release();
  const second = again();
  first.release();
  expect(again).toThrow(coded('STATE_LOCKED'));
  second.release();
  expect(() => lockFile(path.join(alias, 'missing', 'lock'))).toThrow(coded('IO_ERROR'));
});
