'use strict';
const { deferred } = require('../../../../dist/support/waiting');
const { eventually } = require('../../../support');

/** A callback of foreachAsync whose calls the test ends by hand. */
function heldCalls() {
  const calls = [];
  const callback = (key, value, context) => {
    const { promise, resolve, reject } = deferred();
    calls.push({ key, value, context, resolve, reject });
    return promise;
  };
  return {
    calls,
    callback,
    /** The same for mapValuesAsync. */
    mapper: (value, key, context) => callback(key, value, context),
    values: () => calls.map(({ value }) => value),
    until: (count) => eventually(() => calls.length >= count, { intervalMs: 2 }),
  };
}

module.exports = { heldCalls };
