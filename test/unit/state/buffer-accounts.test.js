// How the accounts of several loops divide the buffers' part of the memory budget.
'use strict';
const { storeAddon } = require('../../../dist/state/native/addon');
const { run } = require('../../support');

/** Accounts are counted for the whole process, so each scenario has a process of its own. */
async function resultOf(scenario) {
  const script = require.resolve('./account-scenarios');
  const { status, stdout, stderr } = await run(process.execPath, ['--expose-gc', script, scenario]);
  expect({ status, stderr }).toEqual({ status: 0, stderr: '' });
  return JSON.parse(stdout);
}

const near = (number) => expect.closeTo(number, 1);

test('accounts have equal shares for as long as they have open stores', async () => {
  expect(await resultOf('shares')).toEqual([near(0.5), near(0.5), near(1)]);
});

test('an account learns the growth of flushes from its own only', async () => {
  expect(await resultOf('growth')).toEqual([near(1 / 8), near(1)]);
});

test('newcomers make progress, and fit beside accounts that filled a larger share', async () => {
  const { counts, held } = await resultOf('newcomers');
  expect(Math.min(...counts)).toBeGreaterThan(20);
  expect(held).toBeLessThan(1.2);
});

test('a terminated worker and a collected handle give their shares back', async () => {
  expect(await resultOf('lifetimes')).toEqual(near(1));
});

test.each(['buffersNeedCommit', 'openBytes', 'noteFlush'])('%s takes only an account', (name) => {
  for (const other of [undefined, null, 1, {}])
    expect(() => storeAddon()[name](other, 1)).toThrow(/The account must be a native handle/);
});
