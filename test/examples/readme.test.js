const fs = require('node:fs');
const path = require('node:path');
const { run, temporaryDirectory } = require('../support');

const root = path.join(__dirname, '..', '..');

test("the README's program compiles in strict mode, and runs on the embedded log", async () => {
  const [, program] = /```ts\n([^]*?)```/.exec(
    fs.readFileSync(path.join(root, 'README.md'), 'utf8'),
  );
  const cwd = temporaryDirectory();
  fs.mkdirSync(path.join(cwd, 'node_modules'));
  fs.symlinkSync(root, path.join(cwd, 'node_modules', 'streambed'));
  fs.writeFileSync(path.join(cwd, 'app.mts'), program.replace(/^ *brokers:.*\n/m, ''));
  const tsc = [
    require.resolve('typescript/bin/tsc'),
    ...[
      '--strict',
      '--skipLibCheck',
      '--target',
      'es2022',
      '--lib',
      'es2022',
      '--module',
      'node16',
    ],
    ...['--typeRoots', path.join(root, 'node_modules', '@types'), '--types', 'node', 'app.mts'],
  ];
  expect(await run(process.execPath, tsc, { cwd })).toMatchObject({ stdout: '', status: 0 });
  expect(await run(process.execPath, ['app.mjs'], { cwd })).toMatchObject({
    stdout: '2\n',
    status: 0,
  });
});
