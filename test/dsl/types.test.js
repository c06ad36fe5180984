'use strict';
const path = require('node:path');
const { run } = require('../support');

test('the published types infer keys and values, and reject misuse', async () => {
  const result = await run(process.execPath, [
    require.resolve('typescript/bin/tsc'),
    ...['--noEmit', '--strict', '--exactOptionalPropertyTypes', '--skipDefaultLibCheck'],
    ...['--target', 'es2022', '--lib', 'es2022', '--module', 'node16', '--types', 'node'],
    path.join(__dirname, 'typed-usage.ts'),
  ]);
  expect(result).toMatchObject({ stdout: '', status: 0 });
});
