// One process of the app under test. It closes on SIGTERM, and cannot outlive its parent.
'use strict';
const { KafkaStreams } = require('streambed');
const { openLog } = require('../../../dist/app/resources');
const { BROKEN_HANDOVERS } = require('../../support/deploys/broken-handovers');
const { giveEvidence } = require('./evidence');
const { LeaderTrap } = require('./leader-trap');
const { topology } = require('./module');
const { STORES } = require('./topology');

const REPORT_INTERVAL_MS = 100;

function fail(error) {
  console.error(error);
  process.send({ failure: { code: error.code, message: error.message } }, () => process.exit(1));
}

function contents(app) {
  try {
    return { stores: Object.fromEntries(STORES.map((name) => [name, [...app.store(name).all()]])) };
  } catch (error) {
    return { refusal: error.message };
  }
}

const { name, options, release, evidenceFile, brokenCommit, brokenHandover } = JSON.parse(
  process.argv[2],
);
if (brokenHandover) BROKEN_HANDOVERS[brokenHandover]();

const processed = new Int32Array(new SharedArrayBuffer(4));
setInterval(() => {
  if (Atomics.exchange(processed, 0, 0) === 1) process.send({ processing: true });
}, REPORT_INTERVAL_MS).unref();
const data = { name, release, evidenceFile, brokenCommit, processed };
const source = options.threads ? { module: require.resolve('./module'), data } : topology(data);
const owner = giveEvidence(evidenceFile, name);
const leaderTrap = new LeaderTrap();
const { stateChanges } = release;
const app = new KafkaStreams(source, { ...options, stateChanges }, async (config) =>
  leaderTrap.watch(owner.watch(await openLog(config))),
);
app.on('error', fail).on('state', (state) => {
  console.error(state);
  process.send({ state });
});
app.start().catch((error) => error.code === 'CLOSED' || fail(error));

process.on('message', ({ trap }) =>
  trap ? leaderTrap.set(trap) : process.send({ contents: contents(app) }),
);
process.on('disconnect', () => process.kill(process.pid, 'SIGKILL'));
process.on('SIGTERM', () => app.close().catch(fail));
// The process must end by itself once the app has closed.
process.channel.unref();
