// Asks LLVM's tools what an ELF, Mach-O or PE library needs and exports.
'use strict';
const { ScriptError, capture } = require('./system');

/**
 * @typedef {object} Binary
 * @property {string[]} libraries
 * @property {string[]} exports
 * @property {string[]} imports
 * @property {string[]} unbound The imports that are tied to no library. For musl, that is all.
 * @property {string[]} versions The versions of glibc or macOS that it needs.
 * @property {boolean} stripped
 * @property {string[]} [replaceable] Weak symbols, which macOS may bind to another library's.
 * @property {boolean} [signed]
 */

/** The tools, each with its Debian package. */
const LLVM_TOOLS = { 'llvm-readobj': 'llvm', 'llvm-nm': 'llvm', 'llvm-objdump': 'llvm' };

/** The platform and architecture, by LLVM's name for the file format. */
const FORMATS = new Map([
  ['elf64-x86-64', 'linux-x64'],
  ['elf64-littleaarch64', 'linux-arm64'],
  ['Mach-O 64-bit x86-64', 'darwin-x64'],
  ['Mach-O arm64', 'darwin-arm64'],
  ['COFF-x86-64', 'win32-x64'],
]);

/**
 * @param {keyof typeof LLVM_TOOLS} tool
 * @param {...string} args
 */
function outputOf(tool, ...args) {
  const output = capture(tool, args);
  if (output === undefined) throw new ScriptError(`${tool} ${args.join(' ')} failed`);
  return output;
}

/**
 * @param {string} text
 * @param {RegExp} pattern
 * @returns {string[]} The first group of each match.
 */
const findAll = (text, pattern) => [...text.matchAll(pattern)].flatMap(([, group]) => group ?? []);

/** @type {(file: string) => Binary} */
function inspectElf(file) {
  const headers = outputOf('llvm-objdump', '--private-headers', '--section-headers', file);
  // A line is "name[@version] type address size". Type U is an import, and w or v a weak one.
  const symbols = outputOf('llvm-nm', '--dynamic', '--portability', file);
  return {
    libraries: findAll(headers, /^ +NEEDED +(.+)$/gm),
    exports: findAll(symbols, /^([^@\s]+)\S* [^Uwv] /gm),
    imports: findAll(symbols, /^([^@\s]+)\S* [Uwv] /gm),
    unbound: findAll(symbols, /^([^@\s]+) U /gm),
    versions: findAll(headers, / GLIBC_([\d.]+)$/gm),
    stripped: !headers.includes(' .symtab '),
  };
}

/** @type {(file: string) => Binary} */
function inspectMachO(file) {
  const dump = (/** @type {string} */ option) => outputOf('llvm-objdump', '--macho', option, file);
  const headers = dump('--private-headers');
  // A line is "[address] (section) scope name [(library)]". C names have a leading underscore.
  const symbols = outputOf('llvm-nm', '--format=darwin', file);
  return {
    libraries: findAll(headers, /cmd LC_(?!ID_)\w+_DYLIB\n.*\n +name (.+) \(offset/g),
    exports: findAll(dump('--exports-trie'), /^(?:0x\w+|\[re-export\]) +_?(\S+)/gm),
    imports: findAll(symbols, /\(undefined\).* external _?(\S+)/g),
    unbound: findAll(symbols, /\(undefined\).* external _?(\S+)(?: \((?!from ).*)?$/gm),
    versions: findAll(headers, /^ +minos (.+)$/gm),
    stripped: !symbols.includes(' non-external '),
    replaceable: [
      ...findAll(headers, /\b(WEAK_DEFINES|BINDS_TO_WEAK)\b/g),
      ...findAll(dump('--weak-bind'), / (?:0x\w+|strong) .* _?(\S+)$/gm),
    ],
    signed: headers.includes('cmd LC_CODE_SIGNATURE'),
  };
}

/** @type {(file: string) => Binary} */
function inspectPe(file) {
  const imports = outputOf('llvm-readobj', '--coff-imports', file);
  return {
    libraries: findAll(imports, /^ +Name: (.+)$/gm).map((name) => name.toLowerCase()),
    exports: findAll(outputOf('llvm-readobj', '--coff-exports', file), /^ +Name: (.+)$/gm),
    imports: findAll(imports, /^ +Symbol: (\S+)/gm),
    unbound: [],
    versions: [],
    stripped: /^ +SymbolCount: 0$/m.test(outputOf('llvm-readobj', '--file-headers', file)),
  };
}

/**
 * @param {string} file
 * @param {import('./targets').Target} target
 * @returns {Binary | undefined} Undefined unless the file has the target's format and architecture.
 */
function inspectBinary(file, { platform, arch }) {
  const format = /^Format: (.+)$/m.exec(capture('llvm-readobj', ['--file-headers', file]) ?? '');
  if (FORMATS.get(format?.[1] ?? '') !== `${platform}-${arch}`) return undefined;
  return { linux: inspectElf, darwin: inspectMachO, win32: inspectPe }[platform](file);
}

module.exports = { LLVM_TOOLS, inspectBinary };
