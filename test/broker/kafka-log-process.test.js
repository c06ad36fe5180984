// What only a process of its own can show: exits, pauses and a blocked event loop.
const { spawn } = require('node:child_process');
const { once } = require('node:events');
const { setTimeout: sleep } = require('node:timers/promises');
const { batchOf, joined, until, valuesOf } = require('../unit/log/helpers');
const { brokers, uniqueName } = require('../support');
const { logOpener, newTopic } = require('./kafka-log');

const open = logOpener(brokers);
let applicationId, log, topic, child;

beforeEach(async () => {
  applicationId = uniqueName('app');
  log = await open({ applicationId });
  topic = await newTopic(log);
});

afterEach(() => child.kill('SIGKILL'));

/** `ended` gives the exit code and all that the process wrote. */
function start(scenario) {
  const script = require.resolve('./kafka-log-child');
  child = spawn(process.execPath, [script, scenario, brokers().join(), applicationId, topic]);
  let output = '';
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (text) => (output += text));
  return {
    said: (text) => until(() => output.includes(text)),
    ended: once(child, 'close').then(([code]) => [code, ...output.split('\n').filter(Boolean)]),
  };
}

test('members that close during their joins let the process exit', async () => {
  expect(await start('closes').ended).toEqual([0, 'closed']);
});

test('process.exit() with everything open neither crashes nor hangs', async () => {
  expect(await start('exits').ended).toEqual([7]);
});

test('an open partition keeps the process alive', async () => {
  const { said, ended } = start('waits');
  await said('idle');
  await log.append(topic, batchOf(['a']));
  expect(await ended).toEqual([0, 'idle', 'woken']);
});

test('a blocked event loop neither ejects the member nor holds a rebalance up', async () => {
  const { said, ended } = start('blocks');
  await said('blocking');
  const other = await joined(log, { electionTopic: topic });
  // This is longer than the child's session timeout and its max.poll.interval.ms.
  await sleep(3500);
  expect(await other.listMembers()).toHaveLength(2);
  child.stdin.end();
  expect(await ended).toEqual([0, 'blocking', 'joined']);
});

test.each([
  ['plainZombie', ['zombie']],
  ['transactionalZombie', []],
])('a %s loses its place, and commits only after an abort', async (scenario, written) => {
  const { said, ended } = start(scenario);
  await said('stopping');
  // With the group empty again, the broker would take a commit that names no member.
  await (await joined(log, { electionTopic: topic })).close();
  child.kill('SIGCONT');
  expect(await ended).toEqual([
    0,
    'stopping',
    'lost',
    'COMMIT_REFUSED',
    'COMMIT_REFUSED',
    'committed',
  ]);
  expect(await valuesOf(log, topic)).toEqual(written);
});
