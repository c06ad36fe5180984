'use strict';
const fs = require('node:fs');
const { runChaos } = require('./run');

// Fifteen faults hold one of every kind, and one of the broker's. Seed 24's deploy needs a drain.
test.each([
  ['exactly-once', 24],
  ['at-least-once', 2],
])(
  '%s holds through a short chaos run',
  async (guarantee, seed) => {
    const { summary } = await runChaos({ faults: 15, seed, guarantee });
    expect(summary).toMatch(/: 15 faults[^]*PASSED$/);
  },
  600_000,
);

// It ends at the first loss, which takes a few faults.
test('a commit that writes its offsets first is caught by what it loses', async () => {
  const settings = { faults: 100, seed: 3, guarantee: 'exactly-once', brokenCommit: true };
  const { summary } = await runChaos(settings);
  expect(summary).toMatch(/FAILED: (?!.*ended by itself|.*in vain for the start)/);
  fs.rmSync(/data are in (.*)/.exec(summary)[1], { recursive: true });
}, 600_000);

// The first move shows it, which is often among the instances' first starts.
test('a handover that ignores the claims is caught with two owners', async () => {
  const settings = { faults: 100, seed: 4, guarantee: 'exactly-once' };
  const { summary } = await runChaos({ ...settings, brokenHandover: 'ignored-claims' });
  expect(summary).toMatch(/FAILED: \S+ has two owners in generation/);
  fs.rmSync(/data are in (.*)/.exec(summary)[1], { recursive: true });
}, 600_000);
