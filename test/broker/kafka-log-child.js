// Run as a process: `node kafka-log-child.js SCENARIO BROKERS APPLICATION TOPIC`.
const { readFileSync } = require('node:fs');
const { setTimeout: sleep } = require('node:timers/promises');
const { openKafkaLog } = require('../../dist/log/kafka');
const { batchOf, joined, kindsOf, recordingListener, until } = require('../unit/log/helpers');
const { uniqueName } = require('../support');
const { logOptions } = require('./kafka-log');

const [scenario, brokers, applicationId, topic] = process.argv.slice(2);
const open = (options) =>
  openKafkaLog(logOptions(brokers.split(','), { applicationId, ...options }));
const say = (text) => process.stdout.write(`${text}\n`);
const SHORT_SESSION = { consumer: { 'session.timeout.ms': 1500, 'max.poll.interval.ms': 1500 } };
const offset = { topic, partition: 0, offset: 1, metadata: '' };

async function zombie(transactionalId) {
  const log = await open(SHORT_SESSION);
  const listener = recordingListener();
  const commit = () =>
    member.commit([offset]).then(
      () => say('committed'),
      (error) => say(error.code),
    );
  const { lost } = listener;
  let commitAtLoss;
  listener.lost = () => {
    say('lost');
    lost.call(listener);
    member.send(topic, batchOf(['sent after the loss']));
    commitAtLoss = commit();
  };
  const member = await joined(log, { electionTopic: topic, transactionalId }, listener);
  member.send(topic, batchOf(['zombie']));
  await member.flush();
  say('stopping');
  process.kill(process.pid, 'SIGSTOP');
  await until(() => commitAtLoss && listener.membership);
  await commitAtLoss;
  await commit();
  await member.abort();
  await commit();
  await log.close();
}

const scenarios = {
  /** Three members at a time, closed at ever later moments of their joins. */
  async closes() {
    for (let round = 0; round < 12; round++) {
      const members = [0, 1, 2].map(async (index) => {
        const log = await open({ applicationId: `${applicationId}-${round}` });
        const transactionalId = index === 0 ? uniqueName() : undefined;
        const joining = log.join({ electionTopic: topic, transactionalId }, recordingListener());
        const settled = joining.catch((error) => error.code === 'CLOSED' || say(error.message));
        (await log.openReader()).open({ ...offset, offset: 0 }, () => undefined);
        await sleep(round * round);
        await Promise.all([log.close(), log.close(), settled]);
      });
      await Promise.all(members);
    }
    say('closed');
  },

  async exits() {
    const log = await open();
    const member = await joined(log, { electionTopic: topic, transactionalId: uniqueName() });
    const partition = (await log.openReader()).open({ ...offset, offset: 0 }, () => undefined);
    await until(() => partition.read());
    member.send(topic, batchOf(Array.from({ length: 20_000 }, String)));
    void member.commit([offset]);
    void log.committed([offset]);
    process.exit(7);
  },

  /** Has nothing but the log to keep it alive. */
  async waits() {
    const log = await open();
    const partition = (await log.openReader()).open({ ...offset, offset: 0 }, () => {
      for (let fetched; (fetched = partition.read());) {
        if (fetched.batch.length === 0) say('idle');
        else void log.close().then(() => say('woken'));
        if (fetched.batch.length > 0) return;
      }
    });
  },

  async blocks() {
    const log = await open(SHORT_SESSION);
    const listener = recordingListener();
    const member = await joined(log, { electionTopic: topic }, listener);
    say('blocking');
    // Only the end of the standard input lets the event loop go on.
    readFileSync(0);
    await until(() => listener.events.length > 1);
    await member.commit([offset]);
    say([...new Set(kindsOf(listener))]);
    await log.close();
  },

  plainZombie: () => zombie(undefined),
  transactionalZombie: () => zombie(uniqueName()),
};

void scenarios[scenario]();
