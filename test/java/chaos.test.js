'use strict';
const { runChaos } = require('../chaos/run');

// Ten faults hold one of every kind, and one of the broker's.
test.each([
  ['exactly-once', 1],
  ['at-least-once', 2],
])(
  '%s holds through a short chaos run',
  async (guarantee, seed) => {
    const { summary } = await runChaos({ faults: 10, seed, guarantee });
    expect(summary).toMatch(/: 10 faults[^]*PASSED$/);
  },
  600_000,
);
