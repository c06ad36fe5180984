// The size of transactions, under a backlog and on brokers whose commit times follow a formula.
const { TransactionLimits } = require('../../../dist/runtime/loop/transaction-limits');

const KIB = 1024;

/** The function that it returns fills `count` transactions, and gives their sizes and times. */
function committer() {
  let nowMs = 0;
  const clock = { monotonicMs: () => nowMs };
  const limits = new TransactionLimits({ transactionTimeoutMs: 10_000 }, { clock });
  return (count, timeOf, mostBytes = Infinity, fanOut = 1) =>
    Array.from({ length: count }, () => {
      const bytes = Math.min(limits.room, mostBytes);
      const tookMs = timeOf(bytes * fanOut);
      limits.noteWork(bytes, 1);
      limits.noteCommitStart();
      limits.noteSend(bytes * fanOut);
      nowMs += tookMs;
      limits.noteCommitEnd(tookMs);
      return { bytes, tookMs };
    });
}

test.each([1300, 2000, 4000])(
  'round trips that slow to %i ms do not strangle the app',
  (tookMs) => {
    const commit = committer();
    commit(20, () => 20, 500 * KIB);
    const sizes = commit(200, () => tookMs).map(({ bytes }) => bytes);
    expect(Math.min(...sizes)).toBeGreaterThan(16 * KIB);
    expect(sizes.at(-1)).toBeGreaterThan(128 * KIB);
  },
);

// With a fan-out, the flush of a cache sends that many times what the tasks had written.
test.each([1, 20])('under a quota, commits take a tenth of the timeout (fan-out %i)', (fanOut) => {
  const commit = committer();
  commit(20, () => 20, 2000 * KIB);
  const timeOf = (bytes) => 20 + (1000 * bytes) / (400 * KIB);
  const { tookMs } = commit(200, timeOf, Infinity, fanOut).at(-1);
  expect(tookMs).toBeCloseTo(1020, -2);
});

test('under a very low quota, a commit still takes under half the timeout', () => {
  const commits = committer()(400, (bytes) => 20 + (1000 * bytes) / (10 * KIB));
  expect(Math.max(...commits.slice(50).map(({ tookMs }) => tookMs))).toBeLessThan(5000);
});

test('a huge transaction that times out gets longer, also if its callbacks were slow', () => {
  let nowMs = 0;
  const clock = { monotonicMs: () => nowMs };
  const config = { clock, requestTimeoutMs: 120_000, logger: { warn() {} } };
  const limits = new TransactionLimits({ transactionTimeoutMs: 10_000 }, config);
  for (let attempt = 0; attempt < 2; attempt++) {
    limits.noteCommitStart();
    limits.noteSend(100_000 * KIB);
    nowMs += 15_000;
    limits.noteWork(0, 15_000);
    expect(limits.noteRefusal(new Error('Too late'), false)).toBe(true);
    limits.reset();
  }
  expect(limits.wantedTimeoutMs).toBe(20_000);
});
