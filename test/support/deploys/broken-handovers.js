// Mistakes in the handing over of tasks, which the simulation and the chaos run must catch. Each
// breaks every app of this process, and returns the undoing.
'use strict';
const claims = require('../../../dist/runtime/group/claims');
const { Release } = require('../../../dist/runtime/release/release');

function replace(object, methods) {
  const real = Object.fromEntries(Object.keys(methods).map((name) => [name, object[name]]));
  Object.assign(object, methods);
  return () => Object.assign(object, real);
}

const BROKEN_HANDOVERS = {
  /** An instance takes what the leader assigns to it, though the old owner has not let go. */
  'ignored-claims': () => replace(claims, { rivalsOf: () => [] }),

  /** A release takes over while the repartition topics that it does not read still have records. */
  'skipped-drain'() {
    const { standing } = Release.prototype;
    return replace(Release.prototype, {
      async standing() {
        return { ...(await standing.call(this)), drains: [] };
      },
      findUnreadRecords: async () => undefined,
    });
  },
};

module.exports = { BROKEN_HANDOVERS };
