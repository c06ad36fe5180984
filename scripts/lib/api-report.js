// Describes each entry point's exports in a file under api/, so that a change to them shows in a diff.
'use strict';
const fs = require('node:fs');
const path = require('node:path');
const manifest = require('../../package.json');
const { ScriptError, root, say } = require('./system');

/**
 * @param {string} name
 * @param {string} declarations
 * @returns {string}
 */
function extractReport(name, declarations) {
  const { Extractor, ExtractorConfig, ExtractorLogLevel } = require('@microsoft/api-extractor');
  const folder = path.join(root, 'out', 'api');
  const ignored = { default: { logLevel: ExtractorLogLevel.None, addToApiReportFile: false } };
  const config = ExtractorConfig.prepare({
    configObjectFullPath: undefined,
    packageJsonFullPath: path.join(root, 'package.json'),
    configObject: {
      projectFolder: root,
      newlineKind: 'lf',
      mainEntryPointFilePath: path.join(root, declarations),
      compiler: { tsconfigFilePath: path.join(root, 'tsconfig.json') },
      apiReport: {
        enabled: true,
        reportFileName: name,
        reportFolder: folder,
        reportTempFolder: folder,
        includeForgottenExports: true,
      },
      messages: {
        compilerMessageReporting: { default: { logLevel: ExtractorLogLevel.Error } },
        extractorMessageReporting: ignored,
        tsdocMessageReporting: ignored,
      },
    },
  });
  const result = Extractor.invoke(config, {
    localBuild: true,
    messageCallback(message) {
      if (message.logLevel === ExtractorLogLevel.Error)
        say(message.formatMessageWithLocation(root));
      message.handled = true;
    },
  });
  if (!result.succeeded) throw new ScriptError(`the declarations of ${name} do not compile`);
  return fs.readFileSync(path.join(folder, `${name}.api.md`), 'utf8');
}

/**
 * Classes and interfaces that users meet in a signature but cannot import from any entry point. Three
 * kinds need no export: a type alias can be spelled out, a base class is used through its
 * subclasses, and an `options` argument is written as a literal.
 * @param {string} reports
 * @returns {string[]}
 */
function unnameableTypes(reports) {
  const namesAfter = (/** @type {string} */ prefix) =>
    reports.match(new RegExp(`(?<=^${prefix}(abstract )?(class|interface|enum) )\\w+`, 'gm')) ?? [];
  const exported = new Set(namesAfter('export '));
  const signatures = (reports.match(/^export .*(\n+[ }].*)*/gm) ?? [])
    .join('\n')
    .replace(/^export (abstract )?(class|interface|enum) .*/gm, '')
    .replace(/(?<=[(,] ?)options\??: [^)]*/g, '');
  return [...new Set(namesAfter(''))].filter(
    (name) => !exported.has(name) && new RegExp(`\\b${name}\\b`).test(signatures),
  );
}

/**
 * Compares the reports with dist/, or rewrites them.
 * @param {{ update: boolean }} mode
 * @returns {boolean} Whether all is well.
 */
function reportApi({ update }) {
  const problems = [];
  let reports = '';
  for (const [subpath, target] of Object.entries(manifest.exports)) {
    if (typeof target === 'string') continue;
    const name = path.posix.join(manifest.name, subpath).replace('/', '-');
    const report = extractReport(name, target.types);
    const file = path.join(root, 'api', `${name}.api.md`);
    if (update) {
      fs.mkdirSync(path.dirname(file), { recursive: true });
      fs.writeFileSync(file, report);
    } else if (!fs.existsSync(file) || fs.readFileSync(file, 'utf8') !== report) {
      problems.push(`api/${name}.api.md is out of date. Run "npm run api" and review the diff.`);
    }
    reports += report;
  }
  for (const name of unnameableTypes(reports)) {
    problems.push(`the public API mentions ${name}. Export it, or mark the member @internal.`);
  }
  problems.forEach(say);
  return problems.length === 0;
}

module.exports = { reportApi };
