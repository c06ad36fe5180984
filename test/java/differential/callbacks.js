// The callbacks of a scenario's step: pure functions of its salt, the same as in Callbacks.java.
'use strict';

const KEYS = [null, '', 'a', 'ab', 'b', 'c'];

function callbacks(salt) {
  const roll = (sides, key, value) => {
    const text = Buffer.from(`${salt}|${key}|${value}`);
    const hash = text.reduce((sum, code) => (Math.imul(sum, 31) + code) | 0, 0);
    return ((hash & 0x7fffffff) % 1009) % sides;
  };
  const valueFor = (key, value) => {
    const rolled = roll(13, key, value);
    return rolled < 3 ? [null, '', 'x'.repeat(70)][rolled] : `v${rolled}`;
  };
  return {
    roll,
    test: (key, value) => roll(3, key, value) > 0,
    key: (key, value) => KEYS[roll(KEYS.length, key, value)],
    value: valueFor,
    values: (key, value) =>
      Array.from({ length: roll(4, key, value) }, (_, index) => valueFor(key, `${index}${value}`)),
    fold(sign, total, value) {
      const rolled = roll(11, sign + total, value);
      if (rolled === 0) return null;
      return typeof total === 'number' ? rolled : sign + roll(1000, sign + total, value);
    },
    timestamp(key, value, record) {
      const rolled = roll(7, key, value);
      return rolled === 0 ? -1 : record.timestamp + rolled;
    },
  };
}

module.exports = { KEYS, callbacks };
