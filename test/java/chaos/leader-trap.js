// Holds the process at one of the leader's writes to the control topic, so that a fault strikes there.
'use strict';
const { unpack } = require('../../support/records');
const { tampered } = require('../../support/tampering');

/** The run kills, stops or cuts off the process well within this time. */
const HOLD_MS = 300;

class LeaderTrap {
  #trap;

  /** It springs before or after the write of an assignment, having let `skip` of them pass. */
  set({ skip, isAfter, untilMs }) {
    this.#trap = { skip, isAfter, untilMs };
  }

  watch(log) {
    return tampered(log, {
      append: async (proceed, _topic, batch) => {
        const trap = this.#trap;
        const keys = unpack(batch).map(({ key }) => String(key));
        const springs =
          Date.now() < trap?.untilMs && keys.includes('assignment') && trap.skip-- === 0;
        if (springs && !trap.isAfter) hold(keys);
        await proceed();
        if (springs && trap.isAfter) hold(keys);
      },
    });
  }
}

function hold(keys) {
  process.send({ sprung: keys.join() });
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, HOLD_MS);
}

module.exports = { LeaderTrap };
