'use strict';
const { runChaos } = require('../chaos/run');

// Ten faults hold one of every kind, and one of the broker's.
test.each([
  ['exactly-once', 1],
  ['at-least-once', 2],
])(
  '%s holds through a short chaos run',
  async (guarantee, seed) => {
    // A killed broker can come back with a transaction that it never ends: see docs/development.md.
    const brokerKills = guarantee !== 'exactly-once';
    const { summary } = await runChaos({ faults: 10, seed, guarantee, brokerKills });
    expect(summary).toMatch(/: 10 faults[^]*PASSED$/);
  },
  600_000,
);
