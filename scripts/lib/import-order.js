// An ESLint rule that keeps the imports of lib/ pointing one way. It counts imports of types too,
// which the usual plugins leave out of their search for cycles.
'use strict';
const fs = require('node:fs');
const path = require('node:path');
const { preProcessFile } = require('typescript');
const { root } = require('./system');

const LIB = path.join(root, 'lib');

/**
 * @typedef {object} Options
 * @property {Record<string, string[][]>} layers For a folder of lib/, its subfolders from the top.
 *   A subfolder imports only from the rows below its own. `.` stands for the folder's own files.
 * @property {string[]} mayFormCycles The files that may import each other.
 */

/**
 * @param {string} file A path under lib/, with forward slashes and no extension.
 * @returns {{ target: string, at: number }[]} The files of lib/ that it imports, and where.
 */
function importsOf(file, text = fs.readFileSync(path.join(LIB, `${file}.ts`), 'utf8')) {
  return preProcessFile(text).importedFiles.flatMap(({ fileName, pos }) => {
    if (fileName === 'streambed') return { target: 'index', at: pos };
    if (!fileName.startsWith('.')) return [];
    const base = path.posix.join(file, '..', fileName);
    const target = [base, path.posix.join(base, 'index')].find((each) =>
      fs.existsSync(path.join(LIB, `${each}.ts`)),
    );
    return target === undefined ? [] : { target, at: pos };
  });
}

/**
 * @param {string} file
 * @param {string} target
 * @param {Options['layers']} layers
 * @returns {string | undefined} Why the file must not import the target.
 */
function layerFault(file, target, layers) {
  const [from = [], to = []] = [file, target].map((each) => [...each.split('/').slice(0, -1), '.']);
  const depth = from.findIndex((name, index) => name !== to[index]);
  const rows = depth < 0 ? undefined : layers[['lib', ...from.slice(0, depth)].join('/')];
  if (!rows) return undefined;
  const [upper = -1, lower = -1] = [from, to].map((names) =>
    rows.findIndex((row) => row.includes(names[depth] ?? '')),
  );
  if (upper >= 0 && upper < lower) return undefined;
  return `Imports point down: ${rows.map((row) => row.join(', ')).join(' > ')}.`;
}

/** @type {Map<string, string[]>} */
const targetsByFile = new Map();

/**
 * @param {string} start
 * @param {string} goal
 * @returns {string[] | undefined} The shortest chain of imports between the two files.
 */
function chainOf(start, goal) {
  const chains = new Map([[start, [start]]]);
  for (const [file, chain] of chains) {
    if (file === goal) return chain;
    const targets = targetsByFile.get(file) ?? importsOf(file).map(({ target }) => target);
    targetsByFile.set(file, targets);
    for (const target of targets) if (!chains.has(target)) chains.set(target, [...chain, target]);
  }
  return undefined;
}

/**
 * @param {Options} options
 * @returns {import('eslint').Rule.RuleModule}
 */
function importOrder({ layers, mayFormCycles }) {
  return {
    create: (context) => ({
      Program() {
        const { filename, sourceCode } = context;
        const file = path.relative(LIB, filename).replaceAll(path.sep, '/').slice(0, -'.ts'.length);
        for (const { target, at } of importsOf(file, sourceCode.text)) {
          const isAllowed = [file, target].every((each) => mayFormCycles.includes(each));
          const cycle = isAllowed ? undefined : chainOf(target, file);
          const message =
            layerFault(file, target, layers) ??
            (cycle && `These files import each other: ${[file, ...cycle].join(' > ')}.`);
          if (message) context.report({ loc: sourceCode.getLocFromIndex(at), message });
        }
      },
    }),
  };
}

module.exports = { importOrder };
