// `npm run lint -- [--only CHECK]... [--except CHECK]... [PATH...]`: every static check, or those
// that apply to the given files.
'use strict';
const path = require('node:path');
const { reportApi } = require('./lib/api-report');
const { PROGRAMS, compileTypeScript } = require('./lib/build');
const { clangTidy } = require('./lib/clang-tidy');
const { installPackages } = require('./lib/dependencies');
const {
  ScriptError,
  filesUnder,
  main,
  packageFile,
  parseArguments,
  requireTools,
  root,
  runInForeground,
  say,
} = require('./lib/system');

/**
 * @param {string} script
 * @param {string[]} args
 */
function passes(script, args) {
  return runInForeground(process.execPath, [packageFile(script), ...args]) === 0;
}

/**
 * @param {string} given
 * @returns {string[]}
 */
function filesNamedBy(given) {
  const relative = path.relative(root, path.resolve(process.env.INIT_CWD ?? '', given));
  const files = filesUnder(relative.split(path.sep).join('/'));
  if (files.length === 0) throw new ScriptError(`there is no file at ${given}`);
  return files;
}

main(async () => {
  const { values, positionals } = parseArguments({
    options: {
      only: { type: 'string', multiple: true },
      except: { type: 'string', multiple: true },
    },
    allowPositionals: true,
  });
  const named = positionals.flatMap(filesNamedBy);
  const everything = named.length === 0;
  const scripts = everything ? ['.'] : named.filter((file) => /\.[cm]?[jt]s$/.test(file));
  const cpp = (everything ? filesUnder('native') : named).filter((file) => /\.(cc|h)$/.test(file));
  if (cpp.length > 0) {
    requireTools('Checking C++', { 'clang-format': 'clang-format', 'clang-tidy': 'clang-tidy' });
  }
  await installPackages();
  if (scripts.length > 0) await compileTypeScript();

  /** @type {[name: string, applies: boolean, check: () => boolean | Promise<boolean>][]} */
  const checks = [
    [
      'prettier',
      true,
      () =>
        passes('prettier/bin/prettier.cjs', [
          '--check',
          '--ignore-unknown',
          '--log-level=warn',
          ...(everything ? ['.'] : named),
        ]),
    ],
    [
      'clang-format',
      cpp.length > 0,
      () => runInForeground('clang-format', ['--dry-run', '--Werror', ...cpp]) === 0,
    ],
    [
      'tsc',
      everything,
      () => passes('typescript/bin/tsc', ['--build', '--force', 'scripts', ...PROGRAMS]),
    ],
    [
      'ESLint',
      scripts.length > 0,
      () => passes('eslint/bin/eslint.js', ['--max-warnings=0', ...scripts]),
    ],
    ['API report', everything, () => reportApi({ update: false })],
    ['clang-tidy', cpp.length > 0, () => clangTidy(cpp)],
  ];
  const names = checks.map(([name]) => name);
  const { only = names, except = [] } = values;
  const unknown = [...only, ...except].find((name) => !names.includes(name));
  if (unknown !== undefined)
    throw new ScriptError(`there is no check "${unknown}". The checks are ${names.join(', ')}`);
  const failed = [];
  for (const [name, applies, check] of checks) {
    if (!applies || !only.includes(name) || except.includes(name)) continue;
    say(`checking: ${name}`);
    if (!(await check())) failed.push(name);
  }
  if (failed.length > 0) throw new ScriptError(`failed: ${failed.join(', ')}`);
});
