// The step in which a commit writes its stores.
const { setImmediate: nextTurn } = require('node:timers/promises');
const { runSteps, runStepsSync, sideBySide } = require('../../../dist/runtime/loop/steps');

/** Each job logs its start and its end, and lasts as many turns of the event loop as it is given. */
function jobsOf(log, turns, failing) {
  return turns.map((count, index) => async () => {
    log.push(`+${index}`);
    for (let turn = 0; turn < count; turn++) await nextTurn();
    log.push(`-${index}`);
    if (index === failing) throw new Error(`job ${index}`);
  });
}

test('a job starts as soon as fewer than the limit are running', async () => {
  const log = [];
  await runSteps(sideBySide(jobsOf(log, [9, 1, 1, 1]), 2));
  expect(log.join(' ')).toBe('+0 +1 -1 +2 -2 +3 -3 -0');
});

test('a failure starts no more jobs, and waits for the running ones', async () => {
  const log = [];
  await expect(runSteps(sideBySide(jobsOf(log, [9, 1, 1], 1), 2))).rejects.toThrow('job 1');
  expect(log.join(' ')).toBe('+0 +1 -1 -0');
});

test('so does a job that throws at once', async () => {
  const log = [];
  const jobs = jobsOf(log, [9, 1]).toSpliced(1, 0, () => {
    throw new Error('at once');
  });
  await expect(runSteps(sideBySide(jobs, 3))).rejects.toThrow('at once');
  expect(log.join(' ')).toBe('+0 -0');
});

test('jobs that end at once need no waiting', () => {
  const log = [];
  const jobs = [0, 1, 2].map((index) => () => void log.push(index));
  runStepsSync(sideBySide(jobs, 1));
  expect(log).toEqual([0, 1, 2]);
});
