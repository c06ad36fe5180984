// Does for a macOS library what a list of exports would, which Zig's linker does not take.
//
// That linker also lets the loader replace our libc++'s weak symbols by those of the system's, which
// would mix two versions of it. Each of those slots already points at our own definition.
'use strict';
const { createHash } = require('node:crypto');
const { DYLD_INFO, SYMTAB, machOCommands, table, textAt } = require('./binary-formats');
const { ScriptError } = require('./system');

const [DYSYMTAB, CODE_SIGNATURE] = [0xb, 0x1d];
const HAS_OR_BINDS_WEAK_SYMBOLS = 0x18000;
const LOCAL_SYMBOL = 0x80000000;
const SYMBOL_SIZE = 16;

/**
 * The bytes that an offset and a count of items at `at` describe.
 * @param {Buffer} bytes
 * @param {number} at
 */
function regionAt(bytes, at, itemSize = 1) {
  const start = bytes.readUInt32LE(at);
  return bytes.subarray(start, start + bytes.readUInt32LE(at + 4) * itemSize);
}

/**
 * Cuts the edges of the export trie that lead to none of the names. No node moves.
 * @param {Buffer} trie
 * @param {string[]} names What is left of them at this node.
 */
function pruneExports(trie, names, node = 0) {
  // A node's own export takes under 128 bytes, so its size takes one.
  const countAt = node + 1 + trie.readUInt8(node);
  const kept = [];
  let at = countAt + 1;
  for (let left = trie.readUInt8(countAt); left > 0; left--) {
    const [start, label] = [at, textAt(trie, at)];
    at += label.length + 1;
    let child = 0;
    for (let shift = 0, byte = 0x80; byte >= 0x80; shift += 7) {
      byte = trie.readUInt8(at++);
      child |= (byte & 0x7f) << shift;
    }
    const below = names.flatMap((name) => (name.startsWith(label) ? name.slice(label.length) : []));
    if (below.length === 0) continue;
    kept.push(trie.subarray(start, at));
    pruneExports(trie, below, child);
  }
  Buffer.concat([Buffer.of(kept.length), ...kept], at - countAt).copy(trie, countAt);
}

/**
 * Leaves the symbol tables with the names, and with the imports that the loader binds.
 * @param {Buffer} bytes
 * @param {{ symtab: number, dysymtab: number, info: number }} commands
 * @param {string[]} names
 */
function pruneSymbols(bytes, { symtab, dysymtab, info }, names) {
  const symbols = regionAt(bytes, symtab + 8, SYMBOL_SIZE);
  const strings = regionAt(bytes, symtab + 16);
  const binds = Buffer.concat([regionAt(bytes, info + 16), regionAt(bytes, info + 32)]);
  const firstImport = bytes.readUInt32LE(dysymtab + 24);
  const kept = table(0, symbols.length / SYMBOL_SIZE, SYMBOL_SIZE)
    .map((at, index) => ({
      index,
      name: textAt(strings, symbols.readUInt32LE(at)),
      entry: Buffer.from(symbols.subarray(at, at + SYMBOL_SIZE)),
    }))
    .filter(({ index, name }) =>
      index < firstImport ? names.includes(name) : binds.includes(`${name}\0`),
    );

  symbols.fill(0);
  strings.fill(0);
  let nameAt = 1;
  for (const [place, { name, entry }] of kept.entries()) {
    entry.writeUInt32LE(nameAt);
    entry.copy(symbols, place * SYMBOL_SIZE);
    nameAt += strings.write(name, nameAt, 'latin1') + 1;
  }
  bytes.writeUInt32LE(kept.length, symtab + 12);

  // The first index and the count of local symbols, of exports and of imports.
  const exported = kept.filter(({ index }) => index < firstImport).length;
  for (const [field, value] of [0, 0, 0, exported, exported, kept.length - exported].entries()) {
    bytes.writeUInt32LE(value, dysymtab + 8 + field * 4);
  }
  const indirect = regionAt(bytes, dysymtab + 56, 4);
  for (const at of table(0, indirect.length / 4, 4)) {
    const place = kept.findIndex(({ index }) => index === indirect.readUInt32LE(at));
    indirect.writeUInt32LE(place < 0 ? LOCAL_SYMBOL : place, at);
  }
}

/**
 * Renews the page hashes of the linker's ad hoc signature, without which Arm Macs load nothing.
 * @param {Buffer} bytes
 * @param {number} command
 * @returns {boolean} Whether any changed.
 */
function sign(bytes, command) {
  const signature = regionAt(bytes, command + 8);
  const directory = signature.subarray(signature.readUInt32BE(16));
  const signed = bytes.subarray(0, directory.readUInt32BE(32));
  const pageSize = 2 ** directory.readUInt8(39);
  const hashes = Buffer.concat(
    table(0, directory.readUInt32BE(28), pageSize).map((at) =>
      createHash('sha256')
        .update(signed.subarray(at, at + pageSize))
        .digest(),
    ),
  );
  const stored = directory.subarray(directory.readUInt32BE(16)).subarray(0, hashes.length);
  const changed = !stored.equals(hashes);
  hashes.copy(stored);
  return changed;
}

/**
 * Edits the library in place.
 * @param {Buffer} bytes
 * @param {string[]} exports
 */
function keepOnlyExports(bytes, exports) {
  const [info, symtab, dysymtab, signature] = [DYLD_INFO, SYMTAB, DYSYMTAB, CODE_SIGNATURE].map(
    (type) => machOCommands(bytes, type)[0],
  );
  if (!info || !symtab || !dysymtab || (signature && sign(bytes, signature))) {
    throw new ScriptError("the macOS library is not laid out and signed as Zig's linker does it");
  }
  const names = exports.map((name) => `_${name}`);
  regionAt(bytes, info + 24).fill(0);
  bytes.fill(0, info + 24, info + 32);
  bytes.writeUInt32LE(bytes.readUInt32LE(24) & ~HAS_OR_BINDS_WEAK_SYMBOLS, 24);
  pruneExports(regionAt(bytes, info + 40), names);
  pruneSymbols(bytes, { symtab, dysymtab, info }, names);
  if (signature) sign(bytes, signature);
}

module.exports = { keepOnlyExports };
