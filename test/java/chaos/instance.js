// One process of the app under test. It closes on SIGTERM, and cannot outlive its parent.
'use strict';
const { KafkaStreams } = require('streambed');
const { openLog } = require('../../../dist/app/resources');
const { BROKEN_HANDOVERS } = require('../../support/deploys/broken-handovers');
const { Release } = require('../../support/deploys/releases');
const { giveEvidence } = require('./evidence');
const { LeaderTrap } = require('./leader-trap');
const { STORES, buildTopology } = require('./topology');

const REPORT_INTERVAL_MS = 100;

/** Commits the input offsets first, and the commit's outputs and changelogs after them. */
function breakCommitOrder() {
  const compiled = require('../../../dist/runtime/loop/commit');
  const { commit } = compiled;
  compiled.commit = (tasks, outputs, target, onFrozen) => {
    const heldBack = [];
    const broken = {
      send: (topic, batch) => heldBack.push([topic, Buffer.from(batch)]),
      flush: () => undefined,
      async commit(offsets) {
        await target.commit(offsets);
        for (const [topic, batch] of heldBack) target.send(topic, batch);
        return target.commit(offsets);
      },
    };
    return commit(tasks, outputs, broken, onFrozen);
  };
}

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
if (brokenCommit) breakCommitOrder();
if (brokenHandover) BROKEN_HANDOVERS[brokenHandover]();

let reportedAt = -Infinity;
const topology = buildTopology(new Release(release), () => {
  if (performance.now() - reportedAt < REPORT_INTERVAL_MS) return;
  reportedAt = performance.now();
  process.send({ processing: true });
});
const owner = giveEvidence(evidenceFile, name);
const leaderTrap = new LeaderTrap();
const { stateChanges } = release;
const app = new KafkaStreams(topology, { ...options, stateChanges }, async (config) =>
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
