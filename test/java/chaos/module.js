// The app's topology as a module. On a worker thread it also gives that thread's evidence, and breaks
// what the run wants broken there.
'use strict';
const { isMainThread } = require('node:worker_threads');
const { StreamThread } = require('../../../dist/runtime/group/stream-thread');
const { Release } = require('../../support/deploys/releases');
const { extendWorkerLogs, replaceCommit } = require('../../support/tampering');
const { giveEvidence } = require('./evidence');
const { buildTopology } = require('./topology');

/** Commits the input offsets first, and the commit's outputs and changelogs after them. */
function breakCommitOrder() {
  replaceCommit((commit) => (tasks, outputs, target, onFrozen) => {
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
  });
}

function watchWorker(owner) {
  extendWorkerLogs(() => ({ owner }));
  const { start } = StreamThread.prototype;
  StreamThread.prototype.start = function (writer) {
    start.call(this, owner.watch(writer));
  };
}

/** `processed[0]` is shared by the threads, and is set to 1 for each record. */
exports.topology = ({ name, release, evidenceFile, brokenCommit, processed }) => {
  if (brokenCommit) breakCommitOrder();
  if (!isMainThread) watchWorker(giveEvidence(evidenceFile, name));
  return buildTopology(new Release(release), () => void Atomics.store(processed, 0, 1));
};
