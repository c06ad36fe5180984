'use strict';
const path = require('node:path');
const { run, temporaryDirectory } = require('../../support');

const EXAMPLE = path.resolve(__dirname, '../../../out/examples/slow-service.js');

test('the service ends with the newest prices, after fewer requests than changes', async () => {
  const { status, stdout } = await run(process.execPath, [EXAMPLE], { cwd: temporaryDirectory() });
  const [prices, requests] = stdout.split('1001 changes took ');
  expect([status, prices]).toEqual([0, 'apples\t200\nbread\t1200\ncheese\t2200\neggs\t4200\n']);
  expect(parseInt(requests)).toBeLessThan(500);
});
