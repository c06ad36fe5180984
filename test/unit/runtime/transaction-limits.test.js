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

const secondsOf = (commits) => commits.reduce((sum, { tookMs }) => sum + tookMs, 0) / 1000;

/** How long it takes to commit a backlog of 100 MiB. */
function secondsToCatchUp(commit, timeOf) {
  const commits = [];
  for (let left = 100 * KIB * KIB; left > 0; left -= commits.at(-1).bytes)
    commits.push(...commit(1, timeOf));
  return secondsOf(commits);
}

// The limit grows by a quarter with each commit at best, which makes 21 commits from 256 KiB on.
test.each([600, 950, 1050, 1300, 2000])(
  'a backlog takes few commits, when round trips have slowed to %i ms',
  (tookMs) => {
    const commit = committer();
    commit(20, () => 20, 10 * KIB);
    expect(secondsToCatchUp(commit, () => tookMs)).toBeLessThanOrEqual((30 * tookMs) / 1000);
  },
);

test('slow round trips do not prolong the caution that follows a delay', () => {
  const commit = committer();
  commit(5, () => 1000, 10 * KIB);
  commit(1, () => 4000);
  expect(secondsToCatchUp(commit, () => 1000)).toBeLessThan(30);
});

/** A quota that lets ten seconds' worth through at once, and makes the next commit pay for more. */
function quotaOf(bytesPerMs, roundTripsMs) {
  let creditMs = 10_000;
  return (bytes) => {
    const tookMs = roundTripsMs + Math.max(0, -creditMs);
    creditMs = Math.min(10_000, creditMs + tookMs) - bytes / bytesPerMs;
    return tookMs;
  };
}

test.each([20, 300, 1000])('a quota is used up, with round trips of %i ms', (roundTripsMs) => {
  const commits = committer()(300, quotaOf(400, roundTripsMs));
  const times = commits.map(({ tookMs }) => tookMs);
  // The longest is the one in which the first ten seconds' worth runs out.
  expect(Math.max(...times)).toBeLessThan(7000);
  expect(Math.max(...times.slice(20))).toBeLessThan(4000);
  const bytes = commits.reduce((sum, commit) => sum + commit.bytes, 0);
  expect(bytes / secondsOf(commits)).toBeGreaterThan(0.95 * 400_000);
});

// With a fan-out, the flush of a cache sends that many times what the tasks had written.
test.each([1, 20])('under a quota, commits take a tenth of the timeout (fan-out %i)', (fanOut) => {
  const commit = committer();
  commit(20, () => 20, 2000 * KIB);
  const timeOf = (bytes) => 20 + (1000 * bytes) / (400 * KIB);
  // The small commits of a probe come in between.
  const times = commit(200, timeOf, Infinity, fanOut).map(({ tookMs }) => tookMs);
  const [median, longest] = [25, 49].map((rank) => times.slice(-50).sort((a, b) => a - b)[rank]);
  expect(median).toBeCloseTo(1020, -2);
  expect(longest).toBeCloseTo(1020, -2);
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
