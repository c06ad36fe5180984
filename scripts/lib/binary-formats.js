// Reads what a 64-bit, little-endian ELF, Mach-O or PE library needs and exports.
'use strict';

/**
 * @typedef {object} Binary
 * @property {string} platform
 * @property {string | undefined} arch
 * @property {string[]} libraries
 * @property {string[]} exports
 * @property {string[]} imports
 * @property {string[]} unbound The imports that are tied to no library. For musl, that is all.
 * @property {string[]} versions Those of glibc or macOS that it needs.
 * @property {boolean} stripped
 */

/**
 * @param {Buffer} bytes
 * @param {number} at
 */
const textAt = (bytes, at) => bytes.toString('latin1', at, bytes.indexOf(0, at));

/**
 * @param {number} start
 * @param {number} count
 * @param {number} size
 * @returns {number[]} Where the entries of a table begin.
 */
const table = (start, count, size) =>
  Array.from({ length: count }, (_, index) => start + index * size);

/**
 * @param {Buffer} bytes
 * @returns {Binary}
 */
function readElf(bytes) {
  const [SYMTAB, DYNAMIC, DYNSYM, VERNEED, VERSYM] = [2, 6, 11, 0x6ffffffe, 0x6fffffff];
  const [NEEDED, WEAK] = [1, 2];
  const sections = table(bytes.readUInt32LE(0x28), bytes.readUInt16LE(0x3c), 64).map((at) => ({
    type: bytes.readUInt32LE(at + 4),
    start: bytes.readUInt32LE(at + 24),
    size: bytes.readUInt32LE(at + 32),
    link: bytes.readUInt32LE(at + 40),
  }));
  const section = (/** @type {number} */ type) => sections.find((each) => each.type === type);
  const entries = (/** @type {number} */ type, /** @type {number} */ size) =>
    table(section(type)?.start ?? 0, (section(type)?.size ?? 0) / size, size);
  const names = sections[section(DYNSYM)?.link ?? 0]?.start ?? 0;
  const nameAt = (/** @type {number} */ at) => textAt(bytes, names + bytes.readUInt32LE(at));

  const versions = entries(VERSYM, 2).map((at) => bytes.readUInt16LE(at));
  const symbols = entries(DYNSYM, 24)
    .map((at, index) => ({
      name: nameAt(at),
      defined: bytes.readUInt16LE(at + 6) !== 0,
      bound: (versions[index] ?? 0) > 1 || bytes.readUInt8(at + 4) >> 4 === WEAK,
    }))
    .filter(({ name }) => name !== '');
  const imports = symbols.filter(({ defined }) => !defined);
  return {
    platform: 'linux',
    arch: { 62: 'x64', 183: 'arm64' }[bytes.readUInt16LE(0x12)],
    libraries: entries(DYNAMIC, 16)
      .filter((at) => bytes.readUInt32LE(at) === NEEDED)
      .map((at) => nameAt(at + 8)),
    exports: symbols.filter(({ defined }) => defined).map(({ name }) => name),
    imports: imports.map(({ name }) => name),
    unbound: imports.filter(({ bound }) => !bound).map(({ name }) => name),
    // A library's entry starts with the format's version, 1, and a version's entry with a hash.
    versions: entries(VERNEED, 16)
      .filter((at) => bytes.readUInt16LE(at) !== 1)
      .flatMap((at) => /^GLIBC_([\d.]+)$/.exec(nameAt(at + 8))?.[1] ?? []),
    stripped: section(SYMTAB) === undefined,
  };
}

const [SYMTAB, DYLD_INFO] = [0x2, 0x80000022];

/**
 * @param {Buffer} bytes
 * @param {number} type
 * @returns {number[]} Where the load commands of that type begin.
 */
function machOCommands(bytes, type) {
  /** @type {number[]} */
  const starts = [];
  for (let at = 32; starts.length < bytes.readUInt32LE(16); at += bytes.readUInt32LE(at + 4)) {
    starts.push(at);
  }
  return starts.filter((at) => bytes.readUInt32LE(at) === type);
}

/**
 * @param {Buffer} bytes
 * @returns {Binary}
 */
function readMachO(bytes) {
  const [LOAD_DYLIB, BUILD_VERSION] = [0xc, 0x32];
  const [EXTERNAL, KIND, DYNAMIC_LOOKUP] = [0x01, 0x0e, 0xfe];
  const commands = (/** @type {number} */ type) => machOCommands(bytes, type);
  const symbols = commands(SYMTAB).flatMap((command) =>
    table(bytes.readUInt32LE(command + 8), bytes.readUInt32LE(command + 12), 16).map((at) => ({
      name: textAt(bytes, bytes.readUInt32LE(command + 16) + bytes.readUInt32LE(at)).replace(
        /^_/,
        '',
      ),
      external: (bytes.readUInt8(at + 4) & EXTERNAL) !== 0,
      defined: (bytes.readUInt8(at + 4) & KIND) !== 0,
      bound: ![0, DYNAMIC_LOOKUP].includes(bytes.readUInt8(at + 7)),
    })),
  );
  const imports = symbols.filter(({ external, defined }) => external && !defined);
  return {
    platform: 'darwin',
    arch: { 0x1000007: 'x64', 0x100000c: 'arm64' }[bytes.readUInt32LE(4)],
    libraries: commands(LOAD_DYLIB).map((at) => textAt(bytes, at + bytes.readUInt32LE(at + 8))),
    exports: symbols.filter(({ external, defined }) => external && defined).map(({ name }) => name),
    imports: imports.map(({ name }) => name),
    unbound: [
      ...imports.filter(({ bound }) => !bound).map(({ name }) => name),
      ...(commands(DYLD_INFO).some((at) => bytes.readUInt32LE(at + 28) > 0)
        ? ['weak symbols']
        : []),
    ],
    versions: commands(BUILD_VERSION).map((at) =>
      [bytes.readUInt16LE(at + 14), bytes.readUInt8(at + 13)].join('.'),
    ),
    stripped: symbols.every(({ external }) => external),
  };
}

/**
 * @param {Buffer} bytes
 * @returns {Binary}
 */
function readPe(bytes) {
  const header = bytes.readUInt32LE(0x3c) + 4;
  const optional = header + 20;
  const sections = table(
    optional + bytes.readUInt16LE(header + 16),
    bytes.readUInt16LE(header + 2),
    40,
  );
  /** Where in the file the address that is stored at `at` points. */
  const follow = (/** @type {number} */ at) => {
    const address = bytes.readUInt32LE(at);
    const section = sections.findLast((each) => bytes.readUInt32LE(each + 12) <= address) ?? 0;
    return address - bytes.readUInt32LE(section + 12) + bytes.readUInt32LE(section + 20);
  };
  const libraries = [];
  const imports = [];
  for (let at = follow(optional + 120); bytes.readUInt32LE(at + 12) !== 0; at += 20) {
    libraries.push(textAt(bytes, follow(at + 12)).toLowerCase());
    for (let entry = follow(at); bytes.readUInt32LE(entry) !== 0; entry += 8) {
      imports.push(textAt(bytes, follow(entry) + 2));
    }
  }
  const exported = follow(optional + 112);
  return {
    platform: 'win32',
    arch: { 0x8664: 'x64', 0xaa64: 'arm64' }[bytes.readUInt16LE(header)],
    libraries,
    exports: table(follow(exported + 32), bytes.readUInt32LE(exported + 24), 4).map((at) =>
      textAt(bytes, follow(at)),
    ),
    imports,
    unbound: [],
    versions: [],
    stripped: bytes.readUInt32LE(header + 12) === 0,
  };
}

/**
 * @param {Buffer} bytes
 * @returns {Binary | undefined}
 */
function readBinary(bytes) {
  const start = bytes.toString('latin1', 0, 6);
  if (start === '\x7fELF\x02\x01') return readElf(bytes);
  if (start.startsWith('\xcf\xfa\xed\xfe')) return readMachO(bytes);
  return start.startsWith('MZ') ? readPe(bytes) : undefined;
}

module.exports = { DYLD_INFO, SYMTAB, machOCommands, readBinary, table, textAt };
