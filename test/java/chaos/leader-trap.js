// Holds the process as it writes an assignment, so that a fault strikes the leader just then.
'use strict';
const { unpack } = require('../../support/records');
const { tampered } = require('../../support/tampering');

/** The run kills, stops or cuts off the process well within this time. */
const HOLD_MS = 300;

class LeaderTrap {
  #trap;

  /** It springs before or after a write, having let `skip` of them pass, and not after `untilMs`. */
  set({ skip, isAfter, needsHandover, untilMs }) {
    this.#trap = { skip, isAfter, needsHandover, untilMs };
  }

  watch(log) {
    return tampered(log, {
      append: async (proceed, _topic, batch) => {
        const trap = this.#trap;
        const record = unpack(batch).find(({ key }) => String(key) === 'assignment');
        if (!record || !(Date.now() < trap?.untilMs)) return proceed();
        const { handover } = JSON.parse(record.value);
        if ((trap.needsHandover && !handover) || trap.skip-- !== 0) return proceed();
        if (trap.isAfter) await proceed();
        process.send({ sprung: handover ? 'in a handover' : 'in a move' });
        Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, HOLD_MS);
        return trap.isAfter ? undefined : proceed();
      },
    });
  }
}

module.exports = { LeaderTrap };
